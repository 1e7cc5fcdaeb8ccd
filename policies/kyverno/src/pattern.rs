//! A pattern is what a rule renders to when nothing is known of its trigger but the namespace.
//!
//! Each variable that depends on anything else becomes `*`. For example, a rule that generates the
//! account `ci-{{ request.object.metadata.labels.team }}` has the pattern `ci-*`.
//!
//! Patterns let a rule be checked before any namespace is seen. They also say which grants the rule
//! needs, and what must stay in a namespace where it fails.

/// Stands for a value of any type that is not known.
pub const ANY: &str = "*";

/// Stands for the namespace, when there is no real one. No namespace can have this name.
pub const SOME_NAMESPACE: &str = "<namespace>";
