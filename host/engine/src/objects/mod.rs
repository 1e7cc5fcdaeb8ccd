//! What all managed kinds have in common: a namespace's objects, and a write to one of them.

mod change;
mod diff;
mod managed;
mod secret_data;
mod snapshot;

pub use change::{AccountDeletion, Action, Change, DeletionState};
pub use diff::{Diff, Edit, Field};
pub use managed::{Kind, Managed, Reference};
pub use secret_data::{Digest, Outline, SecretWire, SourceSecret};
pub use snapshot::Snapshot;
