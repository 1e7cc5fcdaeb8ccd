//! Names that Kubernetes itself gives a meaning.

/// The label in which Kubernetes repeats a namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// kubectl's copy of a whole manifest: too large to cache, and no policy's business.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The one account that is never deleted, and never marked as created by us.
pub const DEFAULT_ACCOUNT: &str = "default";
