//! The small types that every other module speaks in. No I/O happens here.

mod decision;
mod grants;
mod inputs;
pub mod managers;
pub mod names;
mod note;
mod objects;
mod owner;
pub mod ownership;
mod protected;
mod rbac;
pub mod shared;
mod size;
mod string_map;
pub mod text;
pub mod wire;

pub(crate) use decision::distinct;
pub use decision::{RuleResult, WantedBinding, WantedSecret};
pub use decision::{Wanted, WantedAccount};
pub use grants::{Grants, SecretGrant};
pub use inputs::{AccountInput, Existing, Inputs, Keys};
pub use note::{Note, Reason};
pub use objects::{Meta, Namespace, ObjectId};
pub use owner::{Origin, Owner};
pub use protected::{Batch, KeptBinding, Protected};
pub use rbac::{Role, Subject};
pub use size::Size;
pub use string_map::StringMap;
pub use text::{
    counted, digest, hash, naming_invisible, printable, quoted, short_hash, with_causes,
};
pub use wire::{Metadata, Trimmed};

/// The label in which Kubernetes repeats a namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// kubectl's copy of a whole manifest: too large to cache, and no policy's business.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The one account that is never deleted, and never marked as created by us.
pub const DEFAULT_ACCOUNT: &str = "default";

/// A policy's `metadata.name`. A document that is alone may have none, and is then called "".
pub type PolicyName = std::sync::Arc<str>;
