//! Objects that sakeeper creates and owns whole, such as RoleBindings and copies of Secrets.
//!
//! A new kind implements [`Content`]. It needs no planner and no writer of its own.

mod content;
mod object;
mod plan;

pub use content::{Content, UnderFinalizer, WantedObject};
pub use object::{Claim, Owned};
pub(crate) use plan::plan;
