//! Which policies are serving, and how another takes the place of one.

mod active;
mod attempt;
mod file;
mod follower;
mod holds;
mod lane;
mod request;
mod resource;
mod serving;
mod source;
mod swap;
mod take_over;
mod trial;

pub use active::{Active, Patience};
pub use attempt::Verdict;
pub use file::FileFollower;
pub use follower::Follower;
pub use holds::{Admission, History, Holds, Impact, Standing};
pub use request::Request;
pub use resource::ResourceFollower;
pub use serving::Serving;
pub use source::{
    Loaded, Requests, Source, Statuses, configure, earlier_secrets, earlier_version, get_resource,
    list_resources, load, look_for_peers, names_of,
};

use crate::cluster::Caches;
use crate::engine::Member;
use crate::kinds::Peers;
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::model::{Grants, PolicyName};
use crate::modules::Modules;
use std::sync::Arc;

/// The one writer of the set that is serving.
#[derive(Clone)]
pub struct Rollout {
    pub serving: Arc<Serving>,
    pub grants: Arc<Grants>,
    pub caches: Arc<Caches>,
    pub ledger: Arc<Ledger>,
    pub metrics: Arc<Metrics>,
}

impl Rollout {
    /// The member of this name, if a version of it has loaded.
    pub fn incumbent(&self, name: &str) -> Option<Member> {
        self.serving.latest().engine.member(name).filter(|member| member.can_answer()).cloned()
    }

    /// Whether all of the version that is serving is let in.
    pub fn is_admitted(&self, name: &PolicyName) -> bool {
        matches!(self.serving.holds.lock().of(name).serving, Standing::Admitted)
    }

    /// Whether a deleted policy has nothing left to remove.
    pub fn has_withdrawn(&self, name: &PolicyName) -> bool {
        let is_held = self.serving.holds.lock().of(name).hold().is_some();
        self.incumbent(name).is_some_and(|member| member.is_withdrawn)
            && !is_held
            && self.unswept(name) == Some(0)
            && self.ledger.counts_of(name).failing == 0
    }

    /// How many namespaces have yet to get the policy as it is. `None` until that is known.
    pub fn unswept(&self, name: &PolicyName) -> Option<usize> {
        if matches!(self.serving.holds.lock().of(name).serving, Standing::Counting) {
            return None;
        }
        Some(self.ledger.unswept()? + self.serving.unswept(name))
    }

    /// Serves policies that were loaded at the start.
    pub async fn start_with(&self, loaded: Loaded, modules: &Modules) -> anyhow::Result<()> {
        let Loaded { engine, statuses, failures } = loaded;
        for (request, error) in failures {
            tracing::warn!("{error:#}; it keeps what it had");
            self.set_refused(&request.name, true);
        }
        anyhow::ensure!(
            engine.members().iter().any(Member::can_answer),
            "there is no policy that can serve"
        );
        for member in engine.members() {
            self.enrol(Member::unloaded(&member.name, Default::default())).await;
        }
        // A deletion goes last, so that it is not counted for what another policy takes over.
        let (deleted, live): (Vec<_>, Vec<_>) =
            engine.members().iter().partition(|member| member.is_withdrawn);
        for member in live.into_iter().chain(deleted).filter(|member| member.can_answer()) {
            let status = statuses.get(&member.name).cloned().unwrap_or_default();
            let (history, earlier) =
                (History::of(&status), earlier_version(member, &status, modules).await);
            if let Err(refusal) = self.activate(member.clone(), earlier.clone(), &history).await {
                let Some(earlier) = earlier else { return Err(refusal.into()) };
                tracing::warn!(
                    policy = shown(&member.name),
                    "{refusal}; the version before serves"
                );
                self.activate(earlier, None, &history).await?;
                self.set_refusal(&member.name, Some(&refusal));
            }
        }
        self.serving.open();
        Ok(())
    }

    /// Adds a policy that has not loaded yet, so that what it made before stays as it is.
    pub async fn enrol(&self, member: Member) {
        let _changing = self.serving.changing.lock().await;
        let latest = self.serving.latest();
        if latest.engine.member(&member.name).is_none() {
            self.serving.publish(latest.with(member, Arc::default()));
        }
    }

    /// Takes a policy out of the set. What becomes of its things is then up to their records.
    pub async fn remove(&self, name: &PolicyName) {
        let _changing = self.serving.changing.lock().await;
        self.serving.publish(self.serving.latest().without(name));
        self.serving.revisit(self.caches.namespaces.buckets());
        self.serving.holds.lock().remove(name);
        self.set_refused(name, false);
        tracing::info!("policy {name} has left the set");
    }

    pub async fn set_peers(&self, peers: Peers) {
        if *self.serving.latest().engine.peers == peers {
            return;
        }
        let _changing = self.serving.changing.lock().await;
        let mut next = Active::clone(&self.serving.latest());
        next.engine.peers = Arc::new(peers);
        self.serving.publish(next);
        self.serving.revisit(self.caches.namespaces.buckets());
    }
}

/// For the log. A document that is alone may have no name.
pub fn shown(name: &str) -> Option<&str> {
    (!name.is_empty()).then_some(name)
}
