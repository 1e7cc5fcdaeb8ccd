//! The small types that every other module uses. No I/O happens here.

mod body;
mod boundary;
mod decision;
mod grants;
mod inputs;
pub(crate) mod limits;
mod lists;
pub mod managers;
pub mod names;
mod narrowing;
mod note;
mod objects;
mod own_metadata;
mod owner;
pub mod ownership;
mod patterns;
mod protected;
mod rbac;
mod resource_grant;
pub mod shared;
mod size;
mod string_map;
pub mod text;
mod time;
pub mod tool_marks;
mod wanted;
mod well_known;
pub mod wire;

pub use body::{Body, BodyDigest, OUTSIDE_BODY};
pub use boundary::{Boundary, BoundaryNamespaces, CopyPattern, Spelt};
pub use decision::{RuleResult, Wanted};
pub use grants::{CopyGrant, Grants, Setting};
pub use inputs::{AccountInput, Existing, Inputs, Keys};
pub(crate) use lists::{NameSet, distinct};
pub use note::{Note, Reason};
pub use objects::{Meta, Namespace, ObjectId};
pub use own_metadata::OwnMetadata;
pub use owner::{Origin, Owner, PolicyName};
pub use protected::{Batch, KeptBinding, Protected};
pub use rbac::{Role, Subject};
pub use resource_grant::{ResourceGrant, ResourceName};
pub use size::Size;
pub use string_map::StringMap;
pub use text::{
    counted, digest, hash, naming_invisible, printable, quoted, short_hash, with_causes,
};
pub use time::parse_time;
pub use wanted::{ManifestKey, WantedAccount, WantedBinding, WantedCopy, WantedManifest};
pub use well_known::{DEFAULT_ACCOUNT, LAST_APPLIED, NAME_LABEL};
pub use wire::{Metadata, Trimmed};
