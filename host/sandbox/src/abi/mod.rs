//! The WIT interface, and the conversions between its types and the host's.

mod adapter;
mod bindings;
mod decision;
mod description;
mod others;

pub use adapter::{Adapter, Request, imports};
pub use description::Description;
