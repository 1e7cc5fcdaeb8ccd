//! Which policy is serving, and how another takes its place.

mod active;
mod budget;
mod file;
mod resource;
mod source;
mod trial;

pub use active::{Active, ActivePolicy};
pub use budget::{Budget, Hold, Survey};
pub use file::FileFollower;
pub use resource::{ResourceFollower, Verdict};
pub use source::{Source, configure, get_resource, load};
pub use trial::survey;

use crate::cluster::Caches;
use crate::document::status::Status;
use crate::engine::{Engine, Policy};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::model::Grants;
use crate::modules::Refusal;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// The one writer of the active policy.
#[derive(Clone)]
pub struct Rollout {
    pub active: Arc<ActivePolicy>,
    pub grants: Arc<Grants>,
    pub caches: Arc<Caches>,
    pub ledger: Arc<Ledger>,
    pub metrics: Arc<Metrics>,
}

impl Rollout {
    /// Swaps to a candidate if it loaded and passes its trial, and reports either way. Where no
    /// policy is active yet, the trial compares it with `stand_in`.
    pub async fn offer(
        &self,
        candidate: Result<Policy, Refusal>,
        stand_in: Option<Policy>,
    ) -> Result<(), Refusal> {
        let active = self.active.get().map(|active| active.engine.policy.clone());
        let result = match candidate {
            Ok(candidate) if active.as_ref() == Some(&candidate) => {
                tracing::info!("the policy is unchanged");
                self.metrics.policy_refused.set(0);
                return Ok(());
            }
            Ok(candidate) => self.activate(candidate, active.or(stand_in)).await,
            Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = &result {
            let retry = if refusal.is_transient() { "; retrying" } else { "" };
            tracing::warn!(reason = refusal.reason(), "refused the new policy: {refusal}{retry}");
        }
        let outcome = if result.is_ok() { "accepted" } else { "refused" };
        self.metrics.swaps.get_or_create(&[("result", outcome)]).inc();
        self.metrics.policy_refused.set(result.is_err().into());
        result
    }

    /// Tries the candidate and, unless it fails where `incumbent` does not, makes it the policy.
    /// Nothing has changed if the future is dropped.
    pub async fn activate(
        &self,
        candidate: Policy,
        incumbent: Option<Policy>,
    ) -> Result<(), Refusal> {
        let _changing = self.active.changing.lock().await;
        let engine = |policy| Engine { policy, grants: self.grants.clone() };
        let (engine, incumbent) = (engine(candidate.clone()), incumbent.map(engine));
        // The first policy is compared with nothing, and the leader surveys it as it starts.
        let mut affected = Vec::new();
        if let Some(incumbent) = incumbent {
            affected = self.try_out(&engine, &incumbent).await?;
        }

        let (module, about) = (&candidate.guest.module, &candidate.guest.description);
        tracing::info!(digest = %module.digest, "policy {} {} is active", about.name, about.version);
        // The metrics library does not escape label values, and these two come from the guest.
        let label = |text: &str| text.replace(['"', '\\'], "_").chars().take(64).collect();
        let (name, version) = (label(&about.name), label(&about.version));
        let labels = [("digest", module.digest.clone()), ("name", name), ("version", version)];
        self.metrics.policy.clear();
        self.metrics.policy.get_or_create(&labels).set(1);

        let active = Active { engine, metrics: self.metrics.clone() };
        self.active.changes.send_replace(Some(Arc::new(active)));
        self.active.revisit(affected);
        Ok(())
    }

    /// Runs the trial and, if it passes, starts the budget anew. Returns the namespaces to revisit.
    async fn try_out(
        &self,
        candidate: &Engine,
        incumbent: &Engine,
    ) -> Result<Vec<String>, Refusal> {
        // The incumbent goes on working, so what the trial saw of a namespace may not last.
        let turns: Arc<Mutex<BTreeMap<String, bool>>> = Arc::default();
        let noted = turns.clone();
        let note = move |name: &str, wrote| *noted.lock().entry(name.into()).or_default() |= wrote;
        let _turns = self.active.on_turn.add(Arc::new(note));
        let (mut survey, mut affected) =
            trial::run(candidate, incumbent, &self.caches, &self.ledger).await?;
        for (namespace, wrote) in std::mem::take(&mut *turns.lock()) {
            affected.push(namespace.clone());
            survey.unseen.extend(wrote.then(|| namespace.clone()));
            survey.revisited.insert(namespace);
        }
        survey.unseen.extend(self.active.writing.lock().iter().cloned());
        affected.extend(self.active.budget.lock().begin(&candidate.policy.spec, survey));
        Ok(affected)
    }

    /// Waits for a policy, and counts what it would remove, as a replica does before it writes.
    /// `status` is the resource's, if the policy is one.
    pub async fn take_over(&self, status: Option<&Status>) {
        drop(self.active.changes.subscribe().wait_for(Option::is_some).await);
        let _changing = self.active.changing.lock().await;
        let Some(active) = self.active.get() else { return };
        let (survey, spec) =
            (survey(&active.engine, &self.caches).await, &active.engine.policy.spec);
        match status {
            Some(status) => self.active.budget.lock().resume(status, spec, survey),
            None => drop(self.active.budget.lock().begin(spec, survey)),
        }
    }
}

/// Before fetching a module again.
fn retry_delay(failures: u32) -> Duration {
    crate::pacer::backoff(Duration::from_millis(500), failures, Duration::from_secs(60))
}
