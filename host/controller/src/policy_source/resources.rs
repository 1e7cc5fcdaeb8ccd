//! Policies in the cluster, for `--policy-name`, `--policy-label` and `--all-policies`.

use super::{DesiredPolicy, PolicySource, Statuses};
use crate::cluster::{ApiError, Failure, Store, WatchTarget, Watches, Whole};
use crate::resource::ServiceAccountPolicy;
use sakeeper_engine::planning::Peers;
use std::sync::Arc;

type Cached = Arc<Whole<ServiceAccountPolicy>>;

pub struct PolicyResources {
    pub source: PolicySource,
    /// Every policy in the cluster if `sees_all`, and otherwise the named ones.
    pub store: Arc<Store<Whole<ServiceAccountPolicy>>>,
    sees_all: bool,
}

impl PolicyResources {
    /// It watches other controllers' policies too if it may, to know when one of them is gone.
    pub async fn start(watches: &Watches, source: &PolicySource) -> Result<Arc<Self>, ApiError> {
        let all = WatchTarget::all::<ServiceAccountPolicy>().tolerating_missing_kind();
        let has_only_names = !source.all && source.label.is_none();
        let (store, sees_all) = match watches.start(vec![all]).await {
            Err(ApiError { failure: Failure::Forbidden(..), .. }) if has_only_names => {
                let named = |name: &String| WatchTarget::named::<ServiceAccountPolicy>(None, name);
                (watches.start(source.names.iter().map(named).collect()).await?, false)
            }
            started => (started?, true),
        };
        Ok(Arc::new(Self { source: source.clone(), store, sees_all }))
    }

    pub fn get(&self, name: &str) -> Option<Cached> {
        self.store.get(name, name)
    }

    fn all(&self) -> Vec<Cached> {
        self.store.buckets().iter().filter_map(|name| self.get(name)).collect()
    }

    pub fn followed(&self) -> Vec<Cached> {
        let mut all = self.all();
        all.retain(|cached| self.source.follows(&cached.object));
        all
    }

    pub fn desired(&self) -> Vec<DesiredPolicy> {
        self.followed().iter().map(|cached| DesiredPolicy::of_resource(&cached.object)).collect()
    }

    pub fn statuses(&self) -> Statuses {
        let followed = self.followed();
        followed
            .iter()
            .map(|cached| (cached.object.name().into(), cached.object.status()))
            .collect()
    }

    pub fn peers(&self) -> Peers {
        let mut peers = self.source.peers();
        if self.sees_all {
            let others =
                self.all().into_iter().filter(|cached| !self.source.follows(&cached.object));
            let names = others.map(|cached| cached.meta.name.clone());
            // One that cannot be read is there all the same, so what it made stays.
            peers.others = Some(names.chain(self.store.unreadable_names()).collect());
        }
        peers
    }

    /// The named policies that do not exist.
    pub fn missing(&self) -> Vec<String> {
        self.source.names.iter().filter(|name| self.get(name).is_none()).cloned().collect()
    }
}
