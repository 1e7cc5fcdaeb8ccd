//! The kinds that sakeeper manages. There are two ways to own something:
//!
//! - An account is amended: a few fields are ours, on an object that others write too.
//! - Anything else is owned whole. `owned` plans for all such kinds, and `binding`, `secret` and
//!   `object` have only what is particular to each.

pub mod account;
pub mod binding;
mod copies;
pub mod object;
pub mod owned;
pub mod secret;

pub use account::{AccountWire, ServiceAccount};
pub use binding::RoleBinding;
pub use object::Object;
pub use secret::SecretCopy;
