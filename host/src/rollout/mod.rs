//! Which policy is serving, and how another takes its place.

mod active;
mod file;
mod holds;
mod resource;
mod source;
mod trial;

pub use active::{Active, ActivePolicy};
pub use file::FileFollower;
pub use holds::Holds;
pub use resource::{ResourceFollower, Verdict};
pub use source::{Source, configure, get_resource, load};

use crate::cluster::Caches;
use crate::engine::{Engine, Policy};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::model::{Grants, counted};
use crate::modules::Refusal;
use parking_lot::Mutex;
use std::collections::BTreeSet;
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
        // What changes during the trial may be judged on old data, so it is visited regardless.
        let touched: Arc<Mutex<BTreeSet<String>>> = Arc::default();
        let noted = touched.clone();
        let note = move |name: &str| _ = noted.lock().insert(name.to_owned());
        let _events = self.caches.subscribe(Arc::new(note));
        let engine = |policy| Engine { policy, grants: self.grants.clone() };
        let (engine, incumbent) = (engine(candidate.clone()), incumbent.map(engine));
        let passed = trial::run(&engine, incumbent.as_ref(), &self.caches, &self.ledger).await?;

        let (module, about) = (&candidate.guest.module, &candidate.guest.description);
        tracing::info!(digest = %module.digest, "policy {} {} is active", about.name, about.version);
        if passed.holds.objects() > 0 {
            tracing::warn!(
                "the policy would remove things from {}, more than maxRemovals ({}), so those \
                 removals are held; review them with `sakeeper plan`, then raise maxRemovals",
                counted(passed.holds.objects(), "object"),
                candidate.spec.max_removals
            );
        }
        // The metrics library does not escape label values, and these two come from the guest.
        let label = |text: &str| text.replace(['"', '\\'], "_").chars().take(64).collect();
        let (name, version) = (label(&about.name), label(&about.version));
        let labels = [("digest", module.digest.clone()), ("name", name), ("version", version)];
        self.metrics.policy.clear();
        self.metrics.policy.get_or_create(&labels).set(1);

        let active = Active { engine, holds: passed.holds.into(), metrics: self.metrics.clone() };
        self.active.changes.send_replace(Some(Arc::new(active)));
        for listener in self.active.on_swap.all() {
            passed.affected.iter().chain(touched.lock().iter()).for_each(|name| listener(name));
        }
        Ok(())
    }
}

/// Before fetching a module again.
fn retry_delay(failures: u32) -> Duration {
    crate::pacer::backoff(Duration::from_millis(500), failures, Duration::from_secs(60))
}
