//! RoleBindings: those that a policy names, and one for each of an account's own roles.

mod access;
mod checks;
mod content;
mod omitted;
mod plan;
mod wanted;

pub use access::reason_in;
pub(crate) use checks::authorize;
pub use content::{Binding, BindingWire, RoleBinding, name_for};
pub(crate) use plan::plan;
