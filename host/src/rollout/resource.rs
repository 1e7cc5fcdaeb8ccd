//! Follows `--policy-name` and `--all-policies`.

use super::{Follower, Request, Rollout, Source, Statuses, Verdict};
use crate::cluster::{ApiError, Kind, Store, Watches};
use crate::document::status::Status;
use crate::engine::Member;
use crate::model::{PolicyName, Whole};
use crate::modules::Modules;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::watch;

pub struct ResourceFollower {
    /// None: all.
    pub names: Vec<String>,
    pub store: Arc<Store<Whole>>,
    pub verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
}

impl ResourceFollower {
    pub async fn start(watches: &Watches, source: &Source) -> Result<Arc<Self>, ApiError> {
        let named = source.names.iter().map(|name| Kind::POLICY.all().named(name));
        let parts = named.chain(source.all.then(|| Kind::POLICY.all())).map(Into::into);
        let store = watches.start(parts.collect()).await?;
        Ok(Arc::new(Self { names: source.names.clone(), store, verdicts: Default::default() }))
    }

    pub fn resources(&self) -> Vec<Arc<Whole>> {
        self.store.buckets().iter().filter_map(|name| self.store.get(name, name)).collect()
    }

    pub fn statuses(&self) -> Statuses {
        let status = |it: Arc<Whole>| (it.meta.name.as_str().into(), Status::of_resource(&it.json));
        self.resources().into_iter().map(status).collect()
    }

    pub async fn follow(self: Arc<Self>, rollout: Rollout, modules: Arc<Modules>) {
        // One that is named may be about to come, so until then nothing is taken for unwanted.
        for name in self
            .names
            .iter()
            .filter(|name| rollout.is_set() && self.store.get(name, name).is_none())
        {
            tracing::info!("waiting for ServiceAccountPolicy {name} to exist");
            rollout.enrol(Member::unloaded(&name.as_str().into(), Default::default())).await;
        }
        let mut follower = Follower::new(rollout, modules, self.verdicts.clone());
        let (mut changes, mut was_empty) = (self.store.changes(), false);
        loop {
            let requests =
                Vec::from_iter(self.resources().iter().map(|it| Request::of_resource(&it.json)));
            if !std::mem::replace(&mut was_empty, requests.is_empty()) && was_empty {
                self.report_none(follower.rollout());
            }
            follower.follow(requests).await;
            let _ = changes.changed().await;
        }
    }

    fn report_none(&self, rollout: &Rollout) {
        match (&self.names[..], rollout.serving.get()) {
            ([name], Some(_)) => {
                tracing::warn!("ServiceAccountPolicy {name} is gone; its last good policy stays")
            }
            ([name], None) => {
                tracing::info!("waiting for ServiceAccountPolicy {name} and its CRD to exist")
            }
            _ => tracing::info!("there is no ServiceAccountPolicy to follow"),
        }
    }
}
