//! RoleBindings: those that a policy names, and one for each of an account's own roles.

mod checks;
mod content;
mod omitted;
mod wanted;

pub(crate) use checks::authorize;
pub use content::{Binding, BindingWire, RoleBinding, name_for};
pub(crate) use wanted::wanted;
