//! Copies of Secrets.

mod checks;
mod content;
mod wanted;

pub(crate) use checks::authorize;
pub use content::{CopiedSecret, SecretCopy};
pub(crate) use wanted::wanted;
