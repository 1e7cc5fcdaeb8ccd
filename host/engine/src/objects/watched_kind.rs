//! What a snapshot knows of the resources in `--allow-resource`.

use super::{Kind, StoredForms};
use crate::model::ResourceName;
use std::sync::Arc;

/// Takes a namespace and a name.
pub type IsTaken = dyn Fn(&str, &str) -> bool + Send + Sync;

/// A kind whose objects in the namespace are known.
#[derive(Clone)]
pub struct WatchedKind {
    pub kind: &'static Kind,
    /// Whether someone else's object has a name. Nothing more is kept of those.
    pub is_taken: Arc<IsTaken>,
    pub stored_forms: Arc<StoredForms>,
}

/// A resource that cannot be watched now, as when its CustomResourceDefinition is missing.
#[derive(Clone)]
pub struct UnavailableResource {
    pub resource: ResourceName,
    pub why: String,
}
