//! The Secrets that may be copied. Each is watched by its name.

use crate::cluster::{ApiError, Store, Subscription, WatchTarget, Watches};
use k8s_openapi::api::core::v1::Secret;
use sakeeper_engine::model::Grants;
use sakeeper_engine::objects::SourceSecret;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Sources {
    /// By `NAMESPACE/NAME`.
    stores: BTreeMap<String, Arc<Store<SourceSecret>>>,
}

impl Sources {
    pub(super) async fn watch(watches: &Watches, grants: &Grants) -> Result<Self, ApiError> {
        let mut stores = BTreeMap::new();
        for grant in &grants.secrets {
            if !stores.contains_key(&grant.source) {
                let (namespace, name) = grant.place();
                let target = WatchTarget::named::<Secret>(Some(namespace), name);
                stores.insert(grant.source.clone(), watches.start(vec![target]).await?);
            }
        }
        Ok(Self { stores })
    }

    pub(super) fn get(&self, source: &str) -> Option<Arc<SourceSecret>> {
        self.stores.get(source)?.only()
    }

    pub(super) fn all(&self) -> Vec<(String, Option<Arc<SourceSecret>>)> {
        self.stores.iter().map(|(name, store)| (name.clone(), store.only())).collect()
    }

    /// For the log, as in `infra/registry@4711`. A source that is missing is at 0.
    pub fn versions(&self) -> Option<String> {
        let versions = self.stores.iter().map(|(name, store)| {
            format!("{name}@{}", store.only().map_or(0, |source| source.meta.version))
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
