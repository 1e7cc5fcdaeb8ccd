//! Entries: the items of a rule's `accounts`, `bindings`, `secrets`, `configMaps` and `objects`.

mod account;
mod any_kind;
mod binding;
mod copy;
mod fields;
mod manifest_field;
mod object;
mod pull_secret;

pub use account::AccountEntry;
pub use any_kind::{Entry, EntryKind, WantedObject};
pub use binding::BindingEntry;
pub use copy::CopyEntry;
pub use object::ObjectEntry;
