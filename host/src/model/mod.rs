//! The small types that every other module speaks in. No I/O happens here.

mod decision;
pub mod names;
mod objects;
pub mod ownership;
mod string_map;
pub mod text;
pub mod wire;

pub use decision::{Decision, ExistingAccount, Role, WantedAccount};
pub use objects::{Account, Binding, Fields, Meta, Namespace, Observed, Subject};
pub use string_map::StringMap;

/// The label in which Kubernetes repeats a namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// kubectl's copy of a whole manifest: too large to cache, and no policy's business.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The one account that is never deleted, and never marked as created by us.
pub const DEFAULT_ACCOUNT: &str = "default";
