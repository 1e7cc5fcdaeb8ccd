//! The small types that every other module uses. No I/O happens here.

mod decision;
mod grants;
mod inputs;
pub(crate) mod limits;
mod lists;
pub mod managers;
pub mod names;
mod note;
mod objects;
mod owner;
pub mod ownership;
mod patterns;
mod protected;
mod rbac;
pub mod shared;
mod size;
mod string_map;
pub mod text;
mod wanted;
mod well_known;
pub mod wire;

pub use decision::{RuleResult, Wanted};
pub use grants::{Grants, SecretGrant};
pub use inputs::{AccountInput, Existing, Inputs, Keys};
pub(crate) use lists::{NameSet, distinct};
pub use note::{Note, Reason};
pub use objects::{Meta, Namespace, ObjectId};
pub use owner::{Origin, Owner, PolicyName};
pub use protected::{Batch, KeptBinding, Protected};
pub use rbac::{Role, Subject};
pub use size::Size;
pub use string_map::StringMap;
pub use text::{
    counted, digest, hash, naming_invisible, printable, quoted, short_hash, with_causes,
};
pub use wanted::{WantedAccount, WantedBinding, WantedSecret};
pub use well_known::{DEFAULT_ACCOUNT, LAST_APPLIED, NAME_LABEL};
pub use wire::{Metadata, Trimmed};
