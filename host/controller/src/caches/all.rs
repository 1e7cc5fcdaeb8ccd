//! The caches of all the managed kinds.

use super::kind_cache::{covering, watch_if_any_are_ours};
use super::{Cache, KindCache, ObjectCaches, Sources, Written};
use crate::cluster::{ApiError, Client, OnNamespace, Store, Subscription, WatchTarget, Watches};
use k8s_openapi::api::core::v1 as core;
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Grants, Namespace, WantedCopy};
use sakeeper_engine::objects::{Change, Kind, Snapshot, SourceConfigMap, SourceSecret};
use std::sync::Arc;

/// The caches that all controllers share.
pub struct Caches {
    pub namespaces: Arc<Store<Namespace>>,
    pub accounts: Arc<Store<ServiceAccount>>,
    pub copies: Arc<KindCache<SecretCopy>>,
    pub sources: Sources<SourceSecret>,
    pub config_map_sources: Sources<SourceConfigMap>,
    pub objects: ObjectCaches,
    /// Accounts, bindings and copies of Secrets, as far as they are watched.
    pub managed: Vec<Arc<dyn Cache>>,
}

impl Caches {
    /// With `peek` it also looks for our bindings where none is granted, if it has the right.
    pub async fn fill(watches: &Watches, grants: &Grants, peek: bool) -> Result<Self, ApiError> {
        let namespaces = watches.start(namespace_targets(grants)).await?;
        Self::fill_in(namespaces, watches, grants, peek).await
    }

    /// The same for namespaces that the caller has read.
    pub async fn fill_in(
        namespaces: Arc<Store<Namespace>>,
        watches: &Watches,
        grants: &Grants,
        peek: bool,
    ) -> Result<Self, ApiError> {
        let targets = |kind| covering(kind, grants, &namespaces);
        let bindings = async {
            if grants.has_bindings() {
                watches.start(targets(&RoleBinding::KIND)).await.map(Some)
            } else if peek {
                watch_if_any_are_ours(watches, targets(&RoleBinding::KIND)).await
            } else {
                Ok(None)
            }
        };
        // A command ends soon, so only a controller saves memory at the cost of reading again.
        let accounts = Arc::new(if watches.only_lists() {
            Store::default()
        } else {
            Store::completing(ServiceAccount::leave_out_long_annotations)
        });
        let names = grants.names_of_copies();
        let ((), bindings, copies, sources, config_map_sources, objects) = tokio::try_join!(
            watches.fill(&accounts, targets(&ServiceAccount::KIND)),
            bindings,
            KindCache::watch_names(SecretCopy::KIND, watches, targets(&SecretCopy::KIND), names),
            Sources::watch::<core::Secret>(watches, &grants.secrets),
            Sources::watch::<core::ConfigMap>(watches, &grants.config_maps),
            async { Ok(ObjectCaches::watch(watches, grants, &namespaces).await) },
        )?;
        let caches = Self::new(namespaces, accounts, bindings, copies, objects);
        Ok(Self { sources, config_map_sources, ..caches })
    }

    /// With no sources.
    pub fn new(
        namespaces: Arc<Store<Namespace>>,
        accounts: Arc<Store<ServiceAccount>>,
        bindings: Option<Arc<Store<RoleBinding>>>,
        copies: KindCache<SecretCopy>,
        objects: ObjectCaches,
    ) -> Self {
        let copies = Arc::new(copies);
        let mut managed: Vec<Arc<dyn Cache>> =
            vec![Arc::new(KindCache::of(ServiceAccount::KIND, accounts.clone()))];
        if let Some(bindings) = bindings {
            managed.push(Arc::new(KindCache::of(RoleBinding::KIND, bindings)));
        }
        managed.push(copies.clone());
        Self {
            namespaces,
            accounts,
            copies,
            sources: Sources::default(),
            config_map_sources: Sources::default(),
            objects,
            managed,
        }
    }

    /// `None` for a namespace that is unknown, unreadable, being deleted, or not listed yet.
    pub fn snapshot(&self, name: &str) -> Option<Snapshot> {
        if self.namespaces.is_unreadable(name, name) {
            return None;
        }
        self.snapshot_of(self.live_namespace(name)?)
    }

    /// For a namespace that need not be in the cluster. `None` if its objects are not listed.
    pub fn snapshot_of(&self, namespace: Arc<Namespace>) -> Option<Snapshot> {
        let mut snapshot = Snapshot::new(namespace);
        snapshot.now = jiff::Timestamp::now();
        snapshot.sources = self.sources.all();
        snapshot.config_map_sources = self.config_map_sources.all();
        snapshot = self.objects.add_to(snapshot);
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
    pub fn of_kind(&self, kind: &Kind) -> Option<&dyn Cache> {
        self.managed.iter().map(|cache| &**cache).find(|cache| cache.kind().is(kind))
    }

    /// Makes the call, and files the reply.
    pub async fn write(
        &self,
        client: &Client,
        namespace: &str,
        change: &Change,
    ) -> Result<Written, ApiError> {
        if let Some(cache) =
            self.managed.iter().find(|cache| cache.kind().is_kind_of(&change.object))
        {
            return cache.write(client, namespace, change).await;
        }
        match self.objects.of_kind(&change.object) {
            // Its future is large, and most writes are not of this sort.
            Some(served) => Box::pin(served.write(client, namespace, change)).await,
            None => Ok(Written::Needless),
        }
    }

    /// Whether a copy can be made, and no Secret of its name is there yet.
    pub fn is_awaited(&self, namespace: &str, copy: &WantedCopy) -> bool {
        let is_copied = |key: &String| copy.keys.as_ref().is_none_or(|keys| keys.contains(key));
        let can_be_made =
            self.sources.get(&copy.source).is_some_and(|source| source.keys().any(is_copied));
        can_be_made && self.copies.lacks(namespace, &copy.name)
    }

    /// Hears the name of each namespace in which anything changes.
    pub fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription {
        let mut all: Vec<Subscription> =
            self.managed.iter().map(|cache| cache.subscribe(listener.clone())).collect();
        all.push(self.objects.subscribe(listener.clone()));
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
