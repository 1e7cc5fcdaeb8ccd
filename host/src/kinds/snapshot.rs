use super::account::Fields;
use super::{Managed, ServiceAccount, Source};
use crate::model::{Existing, Namespace};
use std::any::Any;
use std::sync::Arc;

/// One namespace and its objects, as they were at one moment.
#[derive(Clone)]
pub struct Snapshot {
    pub namespace: Arc<Namespace>,
    /// For each kind that is known, a `Vec<Arc<K>>` sorted by name.
    lists: Vec<Arc<dyn Any + Send + Sync>>,
    /// The Secrets that may be copied, by `NAMESPACE/NAME`. `None`: it does not exist.
    pub sources: Vec<(String, Option<Arc<Source>>)>,
    has_anything_of_ours: bool,
}

impl Snapshot {
    pub fn new(namespace: Arc<Namespace>) -> Self {
        Self { namespace, lists: Vec::new(), sources: Vec::new(), has_anything_of_ours: false }
    }

    /// With accounts that someone else created.
    pub fn of_existing(
        namespace: Arc<Namespace>,
        existing: impl Iterator<Item = Existing>,
    ) -> Self {
        let account = |Existing { name, labels, annotations }| {
            Arc::new(ServiceAccount::named(
                &name,
                Fields { labels, annotations, ..Fields::default() },
            ))
        };
        Self::new(namespace).with(existing.map(account).collect())
    }

    /// With these as its objects of their kind.
    pub fn with<K: Managed>(mut self, mut objects: Vec<Arc<K>>) -> Self {
        objects.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
        self.has_anything_of_ours |= objects.iter().any(|object| object.is_marked());
        self.lists.retain(|list| !list.is::<Vec<Arc<K>>>());
        self.lists.push(Arc::new(objects));
        self
    }

    /// Whether any policy could remove or overwrite anything here.
    pub fn has_anything_to_lose(&self) -> bool {
        let has_values = |account: &Arc<ServiceAccount>| {
            let Fields { labels, annotations, automount, .. } = &account.fields;
            !labels.pairs().is_empty() || !annotations.pairs().is_empty() || automount.is_some()
        };
        self.has_anything_of_ours || self.all().iter().any(has_values)
    }

    pub fn name(&self) -> &str {
        &self.namespace.meta.name
    }

    pub fn all<K: Managed>(&self) -> &[Arc<K>] {
        self.lists.iter().find_map(|list| list.downcast_ref::<Vec<_>>()).map_or(&[], |all| all)
    }

    pub fn get<K: Managed>(&self, name: &str) -> Option<&K> {
        let all = self.all::<K>();
        Some(&all[all.binary_search_by(|object| object.meta().name.as_str().cmp(name)).ok()?])
    }
}
