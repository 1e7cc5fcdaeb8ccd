//! Objects that sakeeper creates and owns whole, such as RoleBindings, copies and NetworkPolicies.
//!
//! A new kind implements [`Content`]. It needs no planner and no writer of its own.

mod content;
mod expiry;
mod object;
mod plan;
mod prune;

pub use content::{Content, Removal, UnderFinalizer, WantedObject};
pub use object::{Claim, Owned};
pub(crate) use plan::plan;
