//! The cache of one managed kind. It has one watch for the whole kind, or else one for each name,
//! so that RBAC can confine us to those names.

use super::writer::{Writer, Written, api_resource};
use crate::cluster::{
    ApiError, Client, Failure, OnNamespace, Store, Subscription, WatchTarget, Watches,
};
use futures::future::BoxFuture;
use sakeeper_engine::model::{Grants, Namespace};
use sakeeper_engine::objects::{Change, Kind, Managed, Snapshot};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A [`KindCache`] of any kind.
pub trait Cache: Send + Sync {
    fn kind(&self) -> &Kind;
    /// How many of the objects carry something of ours, or belong to the one policy that is given.
    fn count_marked(&self, policy: Option<&str>) -> usize;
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
    kind: Kind,
    /// Where a name's watch overlaps the whole kind's, the name's counts.
    watched: Vec<Watched<K>>,
    pub(super) writer: Writer,
}

pub(super) struct Watched<K> {
    pub scope: Scope,
    pub store: Arc<Store<K>>,
}

/// Which objects of a kind one store has.
#[derive(Clone)]
pub(super) struct Scope {
    /// `None`: every name.
    pub name: Option<String>,
    /// It is from an earlier grant, so there may be no rights on it any more.
    pub is_optional: bool,
}

impl Scope {
    pub fn narrow(&self, mut targets: Vec<WatchTarget>) -> Vec<WatchTarget> {
        for target in &mut targets {
            target.field_selector = self.name.as_ref().map(|name| format!("metadata.name={name}"));
            target.is_optional = self.is_optional;
        }
        targets
    }
}

/// The watches of a kind in the namespaces that the grants cover.
pub(super) fn covering(
    kind: &Kind,
    grants: &Grants,
    namespaces: &Arc<Store<Namespace>>,
) -> Vec<WatchTarget> {
    WatchTarget::covering(&api_resource(kind), grants, namespaces)
}

/// For a kind that is not granted. `None` without the right to list it.
pub(super) async fn watch_if_any_are_ours<K: Managed>(
    watches: &Watches,
    targets: Vec<WatchTarget>,
) -> Result<Option<Arc<Store<K>>>, ApiError> {
    let listed = match watches.only_listing().start(targets.clone()).await {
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
    let scope = Scope { name: None, is_optional: true };
    Ok(Some(watches.start(scope.narrow(targets)).await?))
}

impl<K: Managed> KindCache<K> {
    /// One that watches nothing yet.
    pub fn new(kind: Kind) -> Self {
        Self { kind, watched: Vec::new(), writer: Writer::new(kind) }
    }

    /// For a store of the whole kind.
    pub(super) fn of(kind: Kind, store: Arc<Store<K>>) -> Self {
        let mut cache = Self::new(kind);
        cache.add(Scope { name: None, is_optional: false }, store);
        cache
    }

    pub(super) fn add(&mut self, scope: Scope, store: Arc<Store<K>>) {
        self.watched.push(Watched { scope, store });
        self.watched.sort_by_key(|watched| watched.scope.name.is_none());
    }

    /// Each name comes with whether it is optional.
    pub(super) async fn watch_names(
        kind: Kind,
        watches: &Watches,
        targets: Vec<WatchTarget>,
        names: BTreeMap<&String, bool>,
    ) -> Result<Self, ApiError> {
        let mut cache = Self::new(kind);
        for (name, is_optional) in names {
            let scope = Scope { name: Some(name.clone()), is_optional };
            match watches.start(scope.narrow(targets.clone())).await {
                Err(ApiError { failure: Failure::Forbidden(..), .. }) if is_optional => {}
                started => cache.add(scope, started?),
            }
        }
        Ok(cache)
    }

    /// How many objects of ours there are of each name that is watched. `None` is the whole kind.
    /// With a `policy`, only its objects count.
    pub fn counts(&self, policy: Option<&str>) -> impl Iterator<Item = (Option<&String>, usize)> {
        self.watched.iter().map(move |watched| {
            let is_counted = |object: &K| {
                object.is_marked()
                    && policy.is_none_or(|policy| object.is_owned_by(policy))
                    && self.belongs_to(watched, object)
            };
            (watched.scope.name.as_ref(), watched.store.count(is_counted))
        })
    }

    /// Whether the name is watched, and there is no such object.
    pub fn lacks(&self, namespace: &str, name: &str) -> bool {
        self.watching(name).is_some_and(|watched| watched.store.get(namespace, name).is_none())
    }

    /// See [`Store::is_taken`].
    pub(super) fn is_taken(&self, namespace: &str, name: &str) -> bool {
        self.watching(name).is_some_and(|watched| watched.store.is_taken(namespace, name))
    }

    /// `None` while the namespace's objects are not known.
    pub(super) fn list(&self, namespace: &str) -> Option<Vec<Arc<K>>> {
        let mut objects = Vec::new();
        for watched in &self.watched {
            match watched.store.list(namespace) {
                Some(listed) => {
                    objects.extend(
                        listed.into_iter().filter(|object| self.belongs_to(watched, object)),
                    );
                }
                None if watched.scope.is_optional => {}
                None => return None,
            }
        }
        Some(objects)
    }

    pub(super) fn watching(&self, name: &str) -> Option<&Watched<K>> {
        self.watched
            .iter()
            .find(|watched| watched.scope.name.as_deref().is_none_or(|own| own == name))
    }

    fn belongs_to(&self, watched: &Watched<K>, object: &K) -> bool {
        self.watching(&object.meta().name).is_some_and(|first| std::ptr::eq(first, watched))
    }
}

impl<K: Managed> Cache for KindCache<K> {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn count_marked(&self, policy: Option<&str>) -> usize {
        self.counts(policy).map(|(_, count)| count).sum()
    }

    fn add_to(&self, snapshot: Snapshot) -> Option<Snapshot> {
        let objects = self.list(snapshot.name())?;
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
            let Some(Watched { scope, store }) = self.watching(&change.object.name) else {
                return Ok(Written::Needless);
            };
            self.writer.write(client, store, scope.name.is_some(), namespace, change).await
        })
    }
}
