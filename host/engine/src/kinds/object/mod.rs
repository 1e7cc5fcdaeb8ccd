//! Objects of any kind that `--allow-resource` grants, and copies of ConfigMaps.
//!
//! All of an object is ours but its status, and the labels and annotations that others add. Its
//! record has the body that we last wanted, so a change of the policy is told by the record alone.
//! Whether someone has changed the object since is told by `objects/body_write.rs`.

mod checks;
mod content;
mod guardrails;
mod known;
mod read;
mod state;
mod wanted;

pub(crate) use checks::authorize;
pub use content::{Manifest, Object};
pub(crate) use known::ROLE;
pub use known::{CONFIG_MAP, REPLACEABLE};
pub use read::ObjectWire;
pub(crate) use wanted::plan;
