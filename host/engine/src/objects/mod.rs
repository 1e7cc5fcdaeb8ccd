//! What all managed kinds have in common: a namespace's objects, and a write to one of them.

mod body_diff;
mod body_write;
mod change;
mod config_map_data;
mod diff;
mod managed;
mod metadata_patch;
mod quoted_value;
mod secret_data;
mod snapshot;
mod watched_kind;

pub use body_diff::body_edits;
pub use body_write::{BodyWrite, StoredForms};
pub use change::{AccessChange, Action, Change, DeletionState, LimitedDeletion};
pub use config_map_data::SourceConfigMap;
pub use diff::{Diff, Edit, Field};
pub use managed::{Kind, Managed, Reference};
pub(crate) use metadata_patch::{changed_keys, metadata_patch};
pub use secret_data::{Digest, Outline, SecretWire, SourceSecret};
pub use snapshot::Snapshot;
pub use watched_kind::{IsTaken, UnavailableResource, WatchedKind};
