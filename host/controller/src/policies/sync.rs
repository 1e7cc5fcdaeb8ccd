//! Keeps the set in step with what the files or the resources ask for, each policy by itself.

use super::messages::Message;
use super::rollout::Rollout;
use super::state::{Opening, State};
use super::swap::Swapper;
use crate::loader::Loader;
use crate::policy_source::{DesiredPolicy, RequestedAs};
use sakeeper_engine::document::{OnDelete, Spec};
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::planning::Peers;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

const WAIT_AT_START: Duration = Duration::from_secs(5);

impl State {
    /// `present` are all the policies that there are now.
    pub fn sync(&mut self, present: Vec<DesiredPolicy>, loader: &Arc<Loader>) {
        // All are enrolled before any serves or leaves, so that none is taken for gone.
        let mut newcomers = Vec::new();
        for desired in &present {
            self.enrol(desired.unloaded());
            self.follow_boundary(desired);
            // A team's policy that never loads must not keep another's deletion waiting.
            let may_take_over = !desired.is_withdrawn && desired.boundary.is_none();
            if may_take_over && self.entry(&desired.name).verdict.is_none() {
                newcomers.push(desired.name.clone());
            }
        }
        if matches!(self.opening, Opening::NoPolicyYet) && !present.is_empty() {
            // The operator's policies do not wait for a team's.
            let mut awaited = Vec::from_iter(&present);
            if present.iter().any(|desired| desired.boundary.is_none()) {
                awaited.retain(|desired| desired.boundary.is_none());
            }
            self.wait_at_start_for(awaited.iter().map(|desired| desired.name.clone()).collect());
        }
        let withdrawals = self.departures(&present);
        for desired in present.into_iter().chain(withdrawals) {
            if self.is_news(&desired) {
                self.start_rollout(desired, &newcomers, loader);
            }
        }
    }

    /// A boundary takes effect at once, whatever becomes of the spec that has it.
    fn follow_boundary(&mut self, desired: &DesiredPolicy) {
        let in_force = self.draft.boundary_of(&desired.name);
        if in_force.is_some() && !desired.states_its_boundary {
            return;
        }
        if in_force != desired.boundary.as_ref() {
            self.draft.set_boundary(&desired.name, desired.boundary.clone());
            self.roll_out(&desired.name, self.caches.namespaces.buckets());
        }
    }

    pub fn set_peers(&mut self, peers: Peers) {
        if *self.draft.peers != peers {
            self.draft.peers = Arc::new(peers);
            self.revisit_all();
        }
    }

    pub fn forget_tags(&mut self) {
        for entry in self.policies.values_mut() {
            entry.requested_as.tag = None;
        }
    }

    /// A resource that is still there leaves when its finalizer has gone. These have none.
    pub fn remove_withdrawn(&mut self) {
        let mut done = Vec::new();
        for (name, entry) in &self.policies {
            let is_gone = entry.desired.as_ref().is_some_and(|desired| desired.is_gone);
            if is_gone && self.has_withdrawn(name, entry) {
                done.push(name.clone());
            }
        }
        for name in done {
            self.remove(&name);
        }
    }

    fn is_news(&self, desired: &DesiredPolicy) -> bool {
        let Some(entry) = self.policies.get(&desired.name) else { return true };
        // A standby learns from the status that the leader has let in what it holds.
        let held = entry.holds.candidate.as_ref();
        held.is_some_and(|hold| desired.history.has_admitted(&hold.id))
            || entry.desired.as_ref().is_none_or(|known| !known.is_same(desired))
    }

    /// Takes out of the set the policies that are gone and have nothing to withdraw. Returns the
    /// withdrawal of each of the others.
    fn departures(&mut self, present: &[DesiredPolicy]) -> Vec<DesiredPolicy> {
        let gone: Vec<DesiredPolicy> = (self.policies.values())
            .filter_map(|entry| entry.desired.as_ref())
            .filter(|known| !present.iter().any(|desired| desired.name == known.name))
            .cloned()
            .collect();
        let mut withdrawals = Vec::new();
        for mut desired in gone {
            // A spec that was refused or held has no say in what is deleted.
            if let Some(serving) = self.draft.incumbent(&desired.name) {
                desired.orphans |=
                    desired.spec.is_err() && serving.spec.on_delete == OnDelete::Orphan;
                desired.spec = Ok(Spec::clone(&serving.spec));
            }
            // A resource that was being withdrawn is gone because its finalizer is.
            let is_finished = desired.is_withdrawn && !desired.is_gone;
            if desired.orphans || is_finished {
                self.remove(&desired.name);
                continue;
            }
            desired.is_withdrawn = true;
            desired.is_gone = true;
            // It has no spec of its own any more in which to release its deletion. A team's
            // spec has no say over another policy.
            let unbounded = present.iter().filter(|other| other.boundary.is_none());
            let specs = unbounded.flat_map(|other| &other.spec);
            desired.history.releases = specs.filter_map(|spec| spec.release_hold.clone()).collect();
            withdrawals.push(desired);
        }
        withdrawals
    }

    fn start_rollout(
        &mut self,
        mut desired: DesiredPolicy,
        newcomers: &[PolicyName],
        loader: &Arc<Loader>,
    ) {
        let name = desired.name.clone();
        let before = self.entry(&name).desired.replace(desired.clone());
        // A request to release that was there from the start is spent.
        if before.as_ref().is_some_and(|before| !before.has_the_releases_of(&desired)) {
            for id in &desired.history.releases {
                self.release(&name, id);
            }
        }
        if before.is_some_and(|before| before.uid != desired.uid) {
            // What is serving came from an earlier resource of this name.
            self.entry(&name).requested_as = RequestedAs::default();
        } else if let Some(serving) = self.serving_version(&name) {
            // A file has no status, and a resource's may lag.
            desired.keep_digest_of(&serving.revision);
        }

        let swapper = Swapper {
            policies: self.handle.clone(),
            caches: self.caches.clone(),
            metrics: self.metrics.clone(),
        };
        let rollout = Rollout { desired, swapper, loader: loader.clone() };
        let task = tokio::spawn(rollout.run(newcomers.to_vec()));
        let entry = self.entry(&name);
        entry.rollout = Some(AbortOnDropHandle::new(task));
        entry.reconciled_in_trial = None;
    }

    fn wait_at_start_for(&mut self, names: Vec<PolicyName>) {
        let handle = self.handle.clone();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(WAIT_AT_START).await;
            handle.send(Message::Open);
        });
        self.opening = Opening::WaitingFor { names, _timer: AbortOnDropHandle::new(timer) };
    }
}
