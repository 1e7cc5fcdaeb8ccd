//! Follows `--policy-name`, `--policy-label` and `--all-policies`.

use super::{Follower, Request, Rollout, Source, Statuses, Verdict};
use crate::cluster::{ApiError, Failure, Kind, Store, Watches};
use crate::document::status::Status;
use crate::kinds::Peers;
use crate::model::{PolicyName, Whole};
use crate::modules::Modules;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;

pub struct ResourceFollower {
    pub source: Source,
    /// Every policy in the cluster if `sees_all`, and otherwise the named ones.
    pub store: Arc<Store<Whole>>,
    sees_all: bool,
    pub verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
}

impl ResourceFollower {
    /// It watches other controllers' policies too if it may, to know when one of them is gone.
    pub async fn start(watches: &Watches, source: &Source) -> Result<Arc<Self>, ApiError> {
        let (store, sees_all) = match watches.start(vec![Kind::POLICY.all().into()]).await {
            Err(ApiError { failure: Failure::Forbidden(_), .. })
                if !source.all && source.label.is_none() =>
            {
                let named = source.names.iter().map(|name| Kind::POLICY.all().named(name).into());
                (watches.start(named.collect()).await?, false)
            }
            store => (store?, true),
        };
        Ok(Arc::new(Self { source: source.clone(), store, sees_all, verdicts: Default::default() }))
    }

    fn all(&self) -> Vec<Arc<Whole>> {
        self.store.buckets().iter().filter_map(|name| self.store.get(name, name)).collect()
    }

    /// Those that it follows.
    pub fn resources(&self) -> Vec<Arc<Whole>> {
        let mut all = self.all();
        all.retain(|resource| self.source.follows(&resource.json));
        all
    }

    fn peers(&self) -> Peers {
        let others = self.all().into_iter().filter(|resource| !self.source.follows(&resource.json));
        let names = others.map(|resource| resource.meta.name.clone());
        Peers { others: self.sees_all.then(|| names.collect()), ..self.source.peers() }
    }

    pub fn statuses(&self) -> Statuses {
        let status = |it: Arc<Whole>| (it.meta.name.as_str().into(), Status::of_resource(&it.json));
        self.resources().into_iter().map(status).collect()
    }

    pub async fn follow(self: Arc<Self>, rollout: Rollout, modules: Arc<Modules>) {
        let mut follower = Follower::new(rollout, modules, self.verdicts.clone());
        let (mut changes, mut missing) = (self.store.changes(), Vec::new());
        loop {
            let peers = self.peers();
            let requests =
                Vec::from_iter(self.resources().iter().map(|it| Request::of_resource(&it.json)));
            missing = self.report_missing(&missing);
            follower.rollout().set_peers(peers).await;
            follower.follow(requests).await;
            let _ = changes.changed().await;
        }
    }

    /// Returns the named policies that do not exist, and logs those that were not `known` to.
    fn report_missing(&self, known: &[String]) -> Vec<String> {
        let mut missing = self.source.names.clone();
        missing.retain(|name| self.store.get(name, name).is_none());
        for name in missing.iter().filter(|name| !known.contains(name)) {
            tracing::info!("waiting for ServiceAccountPolicy {name} and its CRD to exist");
        }
        missing
    }
}
