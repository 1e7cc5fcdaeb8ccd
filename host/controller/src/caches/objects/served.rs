//! The cache of one resource, for as long as the cluster serves it.

use super::body_writer::BodyWriter;
use crate::caches::Written;
use crate::caches::kind_cache::{Cache, KindCache, Scope, covering};
use crate::cluster::{ApiError, Client, Failure, Store, WatchTarget, Watches};
use sakeeper_engine::kinds::Object;
use sakeeper_engine::model::ownership::CREATED_LABEL;
use sakeeper_engine::model::{Grants, Namespace, ResourceGrant, WantedManifest};
use sakeeper_engine::objects::{Change, Kind, Managed, WatchedKind};
use std::sync::Arc;

pub struct Served {
    pub kind: &'static Kind,
    pub watched_kind: WatchedKind,
    pub(super) cache: Arc<KindCache<Object>>,
    /// `None` for a cache that is filled by hand.
    client: Option<Client>,
}

impl Served {
    pub(super) async fn watch(
        kind: &'static Kind,
        scopes: &[Scope],
        watches: &Watches,
        grants: &Grants,
        namespaces: &Arc<Store<Namespace>>,
    ) -> Result<Self, ApiError> {
        let mut cache = KindCache::new(*kind);
        for scope in scopes {
            let targets = scope.narrow(covering(kind, grants, namespaces));
            let store = Self::new_store(kind);
            let started = async {
                // Watching everyone's objects has a cost, so without a grant it has to be worth it.
                if scope.is_optional && !has_any_of_ours(watches, targets.clone()).await? {
                    store.set_listed();
                    return Ok(());
                }
                watches.fill(&store, targets).await
            };
            match started.await {
                Err(ApiError { failure: Failure::Forbidden(..), .. }) if scope.is_optional => {}
                Err(error) => return Err(error),
                Ok(()) => cache.add(scope.clone(), store),
            }
        }
        Ok(Self::new(kind, cache, Some(watches.client().clone())))
    }

    /// For a store of the whole kind that the caller fills.
    pub fn of(kind: &'static Kind, store: Arc<Store<Object>>) -> Self {
        Self::new(kind, KindCache::of(*kind, store), None)
    }

    pub fn new_store(kind: &'static Kind) -> Arc<Store<Object>> {
        Arc::new(Store::completing(move |object: &mut Object| object.set_kind(kind)))
    }

    fn new(kind: &'static Kind, cache: KindCache<Object>, client: Option<Client>) -> Self {
        let cache = Arc::new(cache);
        let names = cache.clone();
        let watched_kind = WatchedKind {
            kind,
            is_taken: Arc::new(move |namespace, name| names.is_taken(namespace, name)),
            stored_forms: Arc::default(),
        };
        Self { kind, watched_kind, cache, client }
    }

    pub(super) fn list(&self, namespace: &str) -> Option<Vec<Arc<Object>>> {
        self.cache.list(namespace)
    }

    pub(super) fn counts(&self, policy: Option<&str>) -> Vec<(ResourceGrant, usize)> {
        let grant = |name: Option<&String>| ResourceGrant {
            resource: self.kind.resource(),
            name: name.cloned(),
        };
        self.cache.counts(policy).map(|(name, count)| (grant(name), count)).collect()
    }

    /// Makes the call, and files the reply.
    pub async fn write(
        &self,
        client: &Client,
        namespace: &str,
        change: &Change,
    ) -> Result<Written, ApiError> {
        let Some(write) = &change.body_write else {
            return self.cache.write(client, namespace, change).await;
        };
        let name = &change.object.name;
        let Some(writer) = self.body_writer(client, namespace, name, &write.api_version) else {
            return Ok(Written::Needless);
        };
        self.cache.writer.guard(writer.store, namespace, change, writer.write(change, write)).await
    }

    /// Asks the server whether the manifest is valid, and writes nothing.
    pub async fn dry_run(&self, namespace: &str, object: &WantedManifest) -> Result<(), ApiError> {
        let Some(client) = &self.client else { return Ok(()) };
        match self.body_writer(client, namespace, &object.name, &object.api_version) {
            Some(writer) => writer.dry_run(object).await,
            None => Ok(()),
        }
    }

    /// `None` for a name that is not watched.
    fn body_writer<'a>(
        &'a self,
        client: &Client,
        namespace: &'a str,
        name: &'a str,
        api_version: &str,
    ) -> Option<BodyWriter<'a>> {
        let watched = self.cache.watching(name)?;
        Some(BodyWriter::new(client, &self.watched_kind, watched, namespace, name, api_version))
    }
}

async fn has_any_of_ours(
    watches: &Watches,
    mut targets: Vec<WatchTarget>,
) -> Result<bool, ApiError> {
    for target in &mut targets {
        target.label_selector = Some(CREATED_LABEL.to_owned());
    }
    let listed = watches.only_listing().start::<Object>(targets).await?;
    Ok(listed.count(Object::is_marked) > 0)
}
