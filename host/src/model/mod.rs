//! The small types that every other module speaks in. No I/O happens here.

mod decision;
mod grants;
mod hold;
mod inputs;
pub(crate) mod managers;
pub mod names;
mod note;
mod objects;
mod owner;
pub mod ownership;
mod protected;
mod rbac;
pub(crate) mod shared;
mod string_map;
pub mod text;
pub mod wire;

pub(crate) use decision::{RuleResult, WantedBinding, WantedSecret};
pub use decision::{Wanted, WantedAccount};
pub(crate) use grants::{Grants, SecretGrant};
pub(crate) use hold::{Hold, HoldKind};
pub(crate) use inputs::{AccountInput, Existing, Inputs, Keys};
pub(crate) use note::{Note, Reason};
pub use objects::{Meta, Namespace};
pub(crate) use owner::{Origin, Owner};
pub(crate) use protected::{Batch, KeptBinding, Protected};
pub use rbac::{Role, Subject};
pub use string_map::StringMap;
pub(crate) use text::{
    counted, digest, hash, naming_invisible, printable, quoted, short_hash, with_causes,
};
pub(crate) use wire::{Metadata, Trimmed, Whole};

/// The label in which Kubernetes repeats a namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// kubectl's copy of a whole manifest: too large to cache, and no policy's business.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The one account that is never deleted, and never marked as created by us.
pub const DEFAULT_ACCOUNT: &str = "default";

/// A policy's `metadata.name`. A document that is alone may have none, and is then called "".
pub(crate) type PolicyName = std::sync::Arc<str>;
