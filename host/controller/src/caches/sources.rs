//! The Secrets or the ConfigMaps that may be copied. Each is watched by its name.

use crate::cluster::{ApiError, Store, Subscription, WatchTarget, Watches};
use kube::Resource;
use sakeeper_engine::model::{CopyGrant, Trimmed};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Sources<S> {
    /// By `NAMESPACE/NAME`.
    stores: BTreeMap<String, Arc<Store<S>>>,
}

impl<S> Default for Sources<S> {
    fn default() -> Self {
        Self { stores: BTreeMap::new() }
    }
}

impl<S: Trimmed> Sources<S> {
    pub(super) async fn watch<K: Resource<DynamicType = ()>>(
        watches: &Watches,
        grants: &[CopyGrant],
    ) -> Result<Self, ApiError> {
        let mut stores = BTreeMap::new();
        for grant in grants {
            if !stores.contains_key(&grant.source) {
                let (namespace, name) = grant.place();
                let target = WatchTarget::named::<K>(Some(namespace), name);
                stores.insert(grant.source.clone(), watches.start(vec![target]).await?);
            }
        }
        Ok(Self { stores })
    }

    /// For a store that the caller fills.
    #[cfg(test)]
    pub fn of(source: &str, store: Arc<Store<S>>) -> Self {
        Self { stores: [(source.to_owned(), store)].into() }
    }

    pub(super) fn get(&self, source: &str) -> Option<Arc<S>> {
        self.stores.get(source)?.only()
    }

    pub(super) fn all(&self) -> Vec<(String, Option<Arc<S>>)> {
        self.stores.iter().map(|(name, store)| (name.clone(), store.only())).collect()
    }

    /// For the log, as in `infra/registry@4711`. A source that is missing is at 0.
    pub fn versions(&self) -> Option<String> {
        let versions = self.stores.iter().map(|(name, store)| {
            format!("{name}@{}", store.only().map_or(0, |source| source.meta().version))
        });
        versions.reduce(|all, next| format!("{all},{next}"))
    }

    pub fn subscribe(&self, listener: impl Fn() + Clone + Send + Sync + 'static) -> Subscription {
        let mut all = Vec::new();
        for store in self.stores.values() {
            let listener = listener.clone();
            all.push(store.subscribe(move |_, _| listener()));
        }
        Box::new(all)
    }
}
