//! Entries: the items of a rule's `accounts`, `bindings` and `secrets`.

mod account;
mod any_kind;
mod binding;
mod fields;
mod pull_secret;
mod secret;

pub use account::AccountEntry;
pub use any_kind::{Entry, EntryKind, WantedObject};
pub use binding::BindingEntry;
pub use secret::SecretEntry;
