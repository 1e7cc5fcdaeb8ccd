//! A pattern is what a rule renders to when nothing is known of its trigger but the namespace.
//!
//! Each variable that depends on anything else becomes `*`. For example, a rule that generates the
//! account `ci-{{ request.object.metadata.labels.team }}` has the pattern `ci-*`.
//!
//! Patterns let a rule be checked before any namespace is seen. They also say which grants the rule
//! needs, and what must stay in a namespace where it fails.

use crate::expression;
use crate::kind::Kind;
use crate::object::NAME_LABEL;
use jmespath::ast::Ast;

/// Stands for a value of any type that is not known.
pub const ANY: &str = "*";

/// Stands for the namespace, when there is no real one. No namespace can have this name.
pub const SOME_NAMESPACE: &str = "<namespace>";

/// All that is known of the trigger when a pattern is rendered.
#[derive(Clone)]
pub struct PatternTrigger {
    pub kind: Kind,
    pub namespace: String,
}

impl PatternTrigger {
    /// Whether some JMESPath gives the name of the trigger's namespace, whatever that is.
    ///
    /// Trying it on one name would not tell: `replace_all(request.name, '-dev', '')` passes most.
    pub fn gives_namespace(&self, written: &str) -> bool {
        expression::parse(written).is_ok_and(|ast| self.is_namespace(&ast, false))
    }

    /// `after_namespace` says that `@` is the namespace's name, and not the variables.
    fn is_namespace(&self, ast: &Ast, after_namespace: bool) -> bool {
        match ast {
            Ast::Identity { .. } => after_namespace,
            Ast::Or { lhs, rhs, .. } => {
                let first = if self.is_always_missing(lhs) { rhs } else { lhs };
                self.is_namespace(first, after_namespace)
            }
            Ast::Function { name, args, .. } => {
                matches!(name.as_str(), "not_null" | "to_lower" | "to_string")
                    && args.first().is_some_and(|first| self.is_namespace(first, after_namespace))
            }
            Ast::Subexpr { lhs, rhs, .. } if self.is_namespace(lhs, after_namespace) => {
                self.is_namespace(rhs, true)
            }
            _ => !after_namespace && keys_of(ast).is_some_and(|keys| self.is_namespace_path(&keys)),
        }
    }

    fn is_namespace_path(&self, keys: &[&str]) -> bool {
        match keys {
            ["request", "namespace"] => true,
            ["request", "object", "metadata", "namespace"] => self.kind == Kind::ServiceAccount,
            ["request", "name"]
            | ["request", "object", "metadata", "name"]
            | ["request", "object", "metadata", "labels", NAME_LABEL] => {
                self.kind == Kind::Namespace
            }
            _ => false,
        }
    }

    fn is_always_missing(&self, ast: &Ast) -> bool {
        self.kind == Kind::Namespace
            && keys_of(ast)
                .is_some_and(|keys| keys == ["request", "object", "metadata", "namespace"])
    }
}

/// The keys of `a.b.c`. `None` for any other expression.
fn keys_of(ast: &Ast) -> Option<Vec<&str>> {
    match ast {
        Ast::Field { name, .. } => Some(vec![name]),
        Ast::Subexpr { lhs, rhs, .. } => Some([keys_of(lhs)?, keys_of(rhs)?].concat()),
        _ => None,
    }
}
