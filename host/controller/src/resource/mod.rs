//! The ServiceAccountPolicy resource: its types, its CRD, and reading it from the cluster.

pub mod crd;
mod policy;
mod read;
mod schema;
pub mod status;
mod stored_spec;

pub use crd::{definition, upgrade, yaml};
pub use policy::{RawSpec, ServiceAccountPolicy, StoredStatus};
pub use read::{get, list};
pub use status::{
    BINDINGS_REMAIN, Condition, HELD, NamespaceNote, RELEASE_ANNOTATION, Release, Removals,
    Revision, Status,
};
pub use stored_spec::StoredSpec;
