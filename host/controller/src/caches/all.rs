//! The caches of all the managed kinds.

use super::kind_cache::{covering, watch_if_any_are_ours};
use super::{Cache, KindCache, Sources};
use crate::cluster::{ApiError, OnNamespace, Store, Subscription, WatchTarget, Watches};
use k8s_openapi::api::core::v1 as core;
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Grants, Namespace, WantedSecret};
use sakeeper_engine::objects::Snapshot;
use std::sync::Arc;

/// The caches that all controllers share.
pub struct Caches {
    pub namespaces: Arc<Store<Namespace>>,
    pub accounts: Arc<Store<ServiceAccount>>,
    pub copies: Arc<KindCache<SecretCopy>>,
    pub sources: Sources,
    /// Every managed kind that is watched.
    pub managed: Vec<Arc<dyn Cache>>,
}

impl Caches {
    /// With `peek` it also looks for our bindings where none is granted, if it has the right.
    pub async fn fill(watches: &Watches, grants: &Grants, peek: bool) -> Result<Self, ApiError> {
        let namespaces = watches.start(namespace_targets(grants)).await?;
        let bindings = async {
            if grants.has_bindings() {
                watches.start(covering::<RoleBinding>(grants, &namespaces)).await.map(Some)
            } else if peek {
                watch_if_any_are_ours(watches, grants, &namespaces).await
            } else {
                Ok(None)
            }
        };
        let (accounts, bindings, copies, sources) = tokio::try_join!(
            watches.start(covering::<ServiceAccount>(grants, &namespaces)),
            bindings,
            KindCache::watch_names(watches, grants, &namespaces, grants.names_of_copies()),
            Sources::watch(watches, grants),
        )?;
        Ok(Self::new(namespaces, accounts, bindings, copies, sources))
    }

    pub fn new(
        namespaces: Arc<Store<Namespace>>,
        accounts: Arc<Store<ServiceAccount>>,
        bindings: Option<Arc<Store<RoleBinding>>>,
        copies: KindCache<SecretCopy>,
        sources: Sources,
    ) -> Self {
        let copies = Arc::new(copies);
        let mut managed: Vec<Arc<dyn Cache>> = vec![Arc::new(KindCache::of(accounts.clone()))];
        if let Some(bindings) = bindings {
            managed.push(Arc::new(KindCache::of(bindings)));
        }
        managed.push(copies.clone());
        Self { namespaces, accounts, copies, sources, managed }
    }

    /// `None` for a namespace that is unknown, unreadable, being deleted, or not listed yet.
    pub fn snapshot(&self, name: &str) -> Option<Snapshot> {
        if self.namespaces.is_unreadable(name, name) {
            return None;
        }
        let mut snapshot = Snapshot::new(self.live_namespace(name)?);
        snapshot.sources = self.sources.all();
        for cache in &self.managed {
            snapshot = cache.add_to(snapshot)?;
        }
        Some(snapshot)
    }

    /// `None` for one that is unknown or being deleted.
    pub fn live_namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.get(name, name).filter(|namespace| !namespace.meta.terminating)
    }

    /// `None` for a kind that is not watched.
    pub fn of_kind(&self, kind: &str) -> Option<&dyn Cache> {
        self.managed.iter().map(|cache| &**cache).find(|cache| cache.kind() == kind)
    }

    /// Whether a copy can be made, and no Secret of its name is there yet.
    pub fn is_awaited(&self, namespace: &str, copy: &WantedSecret) -> bool {
        let can_be_made =
            self.sources.get(&copy.source).is_some_and(|source| source.fault().is_none());
        can_be_made && self.copies.lacks(namespace, &copy.name)
    }

    /// Hears the name of each namespace in which anything changes.
    pub fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription {
        let mut all: Vec<Subscription> =
            self.managed.iter().map(|cache| cache.subscribe(listener.clone())).collect();
        all.push(self.namespaces.subscribe(move |name, _| listener(name)));
        Box::new(all)
    }
}

fn namespace_targets(grants: &Grants) -> Vec<WatchTarget> {
    if grants.namespaces.is_empty() {
        return vec![WatchTarget::all::<core::Namespace>()];
    }
    grants.namespaces.iter().map(|name| WatchTarget::named::<core::Namespace>(None, name)).collect()
}
