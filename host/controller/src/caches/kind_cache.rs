//! The cache of one managed kind. It has one watch for the whole kind, or else one for each name,
//! so that RBAC can confine us to those names.

use super::writer::{Writer, Written};
use crate::cluster::{
    ApiError, Client, Failure, OnNamespace, Store, Subscription, WatchTarget, Watches,
};
use futures::future::BoxFuture;
use kube::core::{ApiResource, GroupVersionKind};
use sakeeper_engine::model::{Grants, Namespace};
use sakeeper_engine::objects::{Change, Managed, Snapshot};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A [`KindCache`] of any kind.
pub trait Cache: Send + Sync {
    fn kind(&self) -> &'static str;
    /// How many of the objects carry something of ours.
    fn count_marked(&self) -> usize;
    /// `None` while the namespace's objects of this kind are not known.
    fn add_to(&self, snapshot: Snapshot) -> Option<Snapshot>;
    fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription;
    /// Makes the call, and files the reply.
    fn write<'a>(
        &'a self,
        client: &'a Client,
        namespace: &'a str,
        change: &'a Change,
    ) -> BoxFuture<'a, Result<Written, ApiError>>;
}

pub struct KindCache<K> {
    watched: Vec<Watched<K>>,
    writer: Writer,
}

struct Watched<K> {
    /// `None`: every name.
    name: Option<String>,
    store: Arc<Store<K>>,
    /// It is from an earlier grant, so there may be no rights on it any more.
    is_optional: bool,
}

pub fn api_resource<K: Managed>() -> ApiResource {
    let kind = GroupVersionKind::gvk(K::KIND.group, K::KIND.version, K::KIND.name);
    ApiResource::from_gvk_with_plural(&kind, K::KIND.plural)
}

/// The watches of a kind in the namespaces that the grants cover.
pub(super) fn covering<K: Managed>(
    grants: &Grants,
    namespaces: &Arc<Store<Namespace>>,
) -> Vec<WatchTarget> {
    WatchTarget::covering(&api_resource::<K>(), grants, namespaces)
}

/// For a kind that is not granted. `None` without the right to list it.
pub(super) async fn watch_if_any_are_ours<K: Managed>(
    watches: &Watches,
    grants: &Grants,
    namespaces: &Arc<Store<Namespace>>,
) -> Result<Option<Arc<Store<K>>>, ApiError> {
    let listed = match watches.only_listing().start(covering::<K>(grants, namespaces)).await {
        Err(ApiError { failure: Failure::Forbidden(..), .. }) => return Ok(None),
        listed => listed?,
    };
    if watches.only_lists() {
        return Ok(Some(listed));
    }
    // Watching everyone's objects costs memory, so it has to be worth it.
    if listed.count(K::is_marked) == 0 {
        return Ok(Some(Store::listed()));
    }
    let mut targets = covering::<K>(grants, namespaces);
    for target in &mut targets {
        target.is_optional = true;
    }
    Ok(Some(watches.start(targets).await?))
}

impl<K: Managed> Default for KindCache<K> {
    fn default() -> Self {
        Self { watched: Vec::new(), writer: Writer::new(api_resource::<K>()) }
    }
}

impl<K: Managed> KindCache<K> {
    /// For a store of the whole kind.
    pub(super) fn of(store: Arc<Store<K>>) -> Self {
        Self { watched: vec![Watched { name: None, store, is_optional: false }], ..Self::default() }
    }

    /// Each name comes with whether it is optional.
    pub(super) async fn watch_names(
        watches: &Watches,
        grants: &Grants,
        namespaces: &Arc<Store<Namespace>>,
        names: BTreeMap<&String, bool>,
    ) -> Result<Self, ApiError> {
        let mut cache = Self::default();
        for (name, is_optional) in names {
            let mut targets = covering::<K>(grants, namespaces);
            for target in &mut targets {
                target.field_selector = Some(format!("metadata.name={name}"));
                target.is_optional = is_optional;
            }
            let store = match watches.start(targets).await {
                Err(ApiError { failure: Failure::Forbidden(..), .. }) if is_optional => continue,
                started => started?,
            };
            cache.watched.push(Watched { name: Some(name.clone()), store, is_optional });
        }
        Ok(cache)
    }

    /// How many objects of ours there are of each name that is watched.
    pub fn counts_by_name(&self) -> impl Iterator<Item = (&String, usize)> {
        (self.watched.iter())
            .filter_map(|watched| Some((watched.name.as_ref()?, watched.store.count(K::is_marked))))
    }

    /// Whether the name is watched, and there is no such object.
    pub fn lacks(&self, namespace: &str, name: &str) -> bool {
        self.watching(name).is_some_and(|watched| watched.store.get(namespace, name).is_none())
    }

    fn watching(&self, name: &str) -> Option<&Watched<K>> {
        self.watched.iter().find(|watched| watched.name.as_deref().is_none_or(|own| own == name))
    }
}

impl<K: Managed> Cache for KindCache<K> {
    fn kind(&self) -> &'static str {
        K::KIND.name
    }

    fn count_marked(&self) -> usize {
        self.watched.iter().map(|watched| watched.store.count(K::is_marked)).sum()
    }

    fn add_to(&self, snapshot: Snapshot) -> Option<Snapshot> {
        let mut objects = Vec::new();
        for watched in &self.watched {
            match watched.store.list(snapshot.name()) {
                Some(listed) => objects.extend(listed),
                None if watched.is_optional => {}
                None => return None,
            }
        }
        Some(if objects.is_empty() { snapshot } else { snapshot.with(objects) })
    }

    fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription {
        let mut all = Vec::new();
        for watched in &self.watched {
            let listener = listener.clone();
            all.push(watched.store.subscribe(move |namespace, _| listener(namespace)));
        }
        Box::new(all)
    }

    fn write<'a>(
        &'a self,
        client: &'a Client,
        namespace: &'a str,
        change: &'a Change,
    ) -> BoxFuture<'a, Result<Written, ApiError>> {
        Box::pin(async move {
            let Some(watched) = self.watching(&change.object.name) else {
                return Ok(Written::Needless);
            };
            let is_confined_by_name = watched.name.is_some();
            self.writer.write(client, &watched.store, is_confined_by_name, namespace, change).await
        })
    }
}
