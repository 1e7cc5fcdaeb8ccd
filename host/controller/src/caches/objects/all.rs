//! The caches of all those resources.

use super::Served;
use super::resource::{ResourceCache, WatchInputs};
use crate::caches::kind_cache::Scope;
use crate::cluster::{Listeners, OnNamespace, Store, Subscription, Unserved, Watches};
use futures::future::join_all;
use sakeeper_engine::model::{Grants, Namespace, ObjectId, ResourceGrant, ResourceName};
use sakeeper_engine::objects::{Snapshot, UnavailableResource};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::task::JoinSet;

#[derive(Default)]
pub struct ObjectCaches {
    resources: Vec<Arc<ResourceCache>>,
    listeners: Arc<Listeners<OnNamespace>>,
    /// Each follows one resource as it comes and goes.
    tasks: JoinSet<()>,
}

impl ObjectCaches {
    /// Returns once each resource is listed, or known to be unavailable.
    pub(in crate::caches) async fn watch(
        watches: &Watches,
        grants: &Grants,
        namespaces: &Arc<Store<Namespace>>,
    ) -> Self {
        let mut caches = Self::default();
        let inputs = Arc::new(WatchInputs {
            watches: watches.separate(),
            grants: grants.clone(),
            namespaces: namespaces.clone(),
            listeners: caches.listeners.clone(),
        });
        let starts = scopes_by_resource(grants)
            .into_iter()
            .map(|(resource, scopes)| ResourceCache::start(resource, scopes, inputs.clone()));
        caches.resources = join_all(starts).await;
        if !watches.only_lists() {
            for resource in &caches.resources {
                caches.tasks.spawn(resource.clone().follow());
            }
        }
        caches
    }

    /// For caches that the caller fills.
    pub fn of(all: impl IntoIterator<Item = Served>) -> Self {
        let mut caches = Self::default();
        for served in all {
            caches.resources.push(ResourceCache::fixed(served, &caches.listeners));
        }
        caches
    }

    pub fn served(&self) -> Vec<Arc<Served>> {
        self.resources.iter().filter_map(|resource| resource.served().ok()).collect()
    }

    pub fn of_kind(&self, object: &ObjectId) -> Option<Arc<Served>> {
        self.served().into_iter().find(|served| served.kind.is_kind_of(object))
    }

    /// Whether the cluster is known not to have the resource, and so none of its objects.
    pub fn is_missing(&self, resource: &ResourceName) -> bool {
        let cache = self.resources.iter().find(|cache| cache.resource == *resource);
        cache.is_some_and(|cache| matches!(cache.served(), Err(Unserved::Missing(_))))
    }

    /// How many objects of ours there are for each grant that is watched.
    pub fn counts(&self, policy: Option<&str>) -> Vec<(ResourceGrant, usize)> {
        self.served().iter().flat_map(|served| served.counts(policy)).collect()
    }

    pub(in crate::caches) fn add_to(&self, mut snapshot: Snapshot) -> Snapshot {
        let mut objects = Vec::new();
        for cache in &self.resources {
            let why = match cache.served() {
                Ok(served) => match served.list(snapshot.name()) {
                    Some(listed) => {
                        objects.extend(listed);
                        snapshot.kinds.push(served.watched_kind.clone());
                        continue;
                    }
                    None => format!("{} cannot be listed in this namespace", cache.resource),
                },
                Err(why) => why.to_string(),
            };
            snapshot
                .unavailable
                .push(UnavailableResource { resource: cache.resource.clone(), why });
        }
        if objects.is_empty() { snapshot } else { snapshot.with(objects) }
    }

    pub(in crate::caches) fn subscribe(&self, listener: Arc<OnNamespace>) -> Subscription {
        self.listeners.add(listener)
    }
}

fn scopes_by_resource(grants: &Grants) -> BTreeMap<ResourceName, Vec<Scope>> {
    let mut is_optional = BTreeMap::new();
    for grant in &grants.earlier_resources {
        is_optional.insert(grant.clone(), true);
    }
    for grant in grants.writable_resources().iter().chain(&grants.revoke_resources) {
        is_optional.insert(grant.clone(), false);
    }

    let writable = grants.writable_resources();
    let mut all: BTreeMap<ResourceName, Vec<Scope>> = BTreeMap::new();
    for (grant, is_optional) in is_optional {
        // A whole resource makes its names' watches needless, unless we may write only by name.
        let whole = ResourceGrant { resource: grant.resource.clone(), name: None };
        let is_covered = writable.contains(&whole)
            || (grants.revoke_resources.contains(&whole) && !writable.contains(&grant));
        if grant == whole || !is_covered {
            all.entry(grant.resource).or_default().push(Scope { name: grant.name, is_optional });
        }
    }
    all
}
