use super::{Managed, SourceConfigMap, SourceSecret, UnavailableResource, WatchedKind};
use crate::model::Namespace;
use jiff::Timestamp;
use std::any::Any;
use std::sync::Arc;

/// One namespace and its objects, as they were at one moment.
#[derive(Clone)]
pub struct Snapshot {
    pub namespace: Arc<Namespace>,
    /// The time at which it was taken. Unless a caller sets it, it is 1970, and nothing has expired.
    pub now: Timestamp,
    /// For each kind that is known, a `Vec<Arc<K>>` sorted by name.
    lists: Vec<Arc<dyn Any + Send + Sync>>,
    /// The Secrets that may be copied, by `NAMESPACE/NAME`. `None`: it does not exist.
    pub sources: Vec<(String, Option<Arc<SourceSecret>>)>,
    /// The same for ConfigMaps.
    pub config_map_sources: Vec<(String, Option<Arc<SourceConfigMap>>)>,
    /// Objects of all these kinds share one list.
    pub kinds: Vec<WatchedKind>,
    pub unavailable: Vec<UnavailableResource>,
    has_anything_to_lose: bool,
    size: usize,
}

impl Snapshot {
    pub fn new(namespace: Arc<Namespace>) -> Self {
        Self {
            namespace,
            now: Timestamp::UNIX_EPOCH,
            lists: Vec::new(),
            sources: Vec::new(),
            config_map_sources: Vec::new(),
            kinds: Vec::new(),
            unavailable: Vec::new(),
            has_anything_to_lose: false,
            size: 0,
        }
    }

    /// With these as its objects of their kind.
    pub fn with<K: Managed>(mut self, mut objects: Vec<Arc<K>>) -> Self {
        objects.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
        self.has_anything_to_lose |= objects.iter().any(|object| object.has_anything_to_lose());
        self.size = self.size.max(objects.len());
        self.lists.retain(|list| !list.is::<Vec<Arc<K>>>());
        self.lists.push(Arc::new(objects));
        self
    }

    /// Whether any policy could remove or overwrite anything here.
    pub fn has_anything_to_lose(&self) -> bool {
        self.has_anything_to_lose
    }

    /// How many objects it has of its most numerous kind.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn name(&self) -> &str {
        &self.namespace.meta.name
    }

    pub fn all<K: Managed>(&self) -> &[Arc<K>] {
        match self.lists.iter().find_map(|list| list.downcast_ref::<Vec<Arc<K>>>()) {
            Some(objects) => objects,
            None => &[],
        }
    }

    pub fn get<K: Managed>(&self, name: &str) -> Option<&K> {
        let objects = self.all::<K>();
        let index = objects.binary_search_by(|object| object.meta().name.as_str().cmp(name));
        Some(&objects[index.ok()?])
    }
}
