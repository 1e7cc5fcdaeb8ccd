//! Which policy is serving, and how another takes its place.

mod active;
mod file;
mod resource;
mod trial;

pub use active::Active;
pub use file::FileFollower;
pub use resource::{ResourceFollower, Verdict};
pub use trial::Holds;

use crate::cluster::Caches;
use crate::ledger::Ledger;
use crate::model::text::counted;
use crate::source::{Policy, Refusal};
use crate::telemetry::metrics::METRICS;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::watch;

type Listener = dyn Fn(&str) + Send + Sync;

/// What the controller and the webhook work from.
pub struct Serving {
    pub caches: Arc<Caches>,
    pub ledger: Ledger,
    active: watch::Sender<Option<Arc<Active>>>,
    listener: Mutex<Option<Weak<Listener>>>,
}

impl Serving {
    pub fn new(caches: Arc<Caches>) -> Arc<Self> {
        let active = watch::Sender::new(None);
        Arc::new(Self { caches, ledger: Ledger::default(), active, listener: Mutex::default() })
    }

    pub fn active(&self) -> Option<Arc<Active>> {
        self.active.borrow().clone()
    }

    pub fn swaps(&self) -> watch::Receiver<Option<Arc<Active>>> {
        self.active.subscribe()
    }

    /// Waits until there is a policy.
    pub async fn first_policy(&self) {
        drop(self.swaps().wait_for(Option::is_some).await);
    }

    /// Hears of each namespace that a swap affects, for as long as the result is kept.
    pub fn on_swap(&self, listener: impl Fn(&str) + Send + Sync + 'static) -> Arc<Listener> {
        let listener: Arc<Listener> = Arc::new(listener);
        *self.listener.lock() = Some(Arc::downgrade(&listener));
        listener
    }

    /// Swaps to a candidate if it loaded and passes its trial, and reports either way. Where no
    /// policy is active yet, the trial compares it with `stand_in`.
    pub async fn offer(
        self: &Arc<Self>,
        candidate: Result<Policy, Refusal>,
        stand_in: Option<Policy>,
    ) -> Result<(), Refusal> {
        let active = self.active().map(|active| active.policy.clone());
        let result = match candidate {
            Ok(candidate)
                if active.as_ref().is_some_and(|active| active.is_same_as(&candidate)) =>
            {
                tracing::info!("the policy is unchanged");
                METRICS.policy_refused.set(0);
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
        METRICS.swaps.get_or_create(&[("result", outcome)]).inc();
        METRICS.policy_refused.set(result.is_err().into());
        result
    }

    /// Tries the candidate and, unless it fails where `incumbent` does not, makes it the policy.
    /// Nothing has changed if the future is dropped.
    pub async fn activate(
        self: &Arc<Self>,
        candidate: Policy,
        incumbent: Option<Policy>,
    ) -> Result<(), Refusal> {
        // What changes during the trial may be judged on old data, so it is visited regardless.
        let touched: Arc<Mutex<HashSet<String>>> = Arc::default();
        let noted = touched.clone();
        let _events = self.caches.subscribe(move |name| {
            noted.lock().insert(name.to_owned());
        });
        let outcome = trial::run(self.clone(), candidate.clone(), incumbent).await?;

        let (module, about) = (&candidate.evaluator.module, &candidate.evaluator.description);
        tracing::info!(digest = %module.digest, "policy {} {} is active", about.name, about.version);
        if outcome.holds.objects() > 0 {
            tracing::warn!(
                "the policy would remove things from {}, more than maxRemovals ({}), so those \
                 removals are held; review them with `sakeeper plan`, then raise maxRemovals",
                counted(outcome.holds.objects(), "object"),
                candidate.spec.max_removals
            );
        }
        // The metrics library does not escape label values, and these two come from the guest.
        let label = |text: &str| text.replace(['"', '\\'], "_").chars().take(64).collect();
        let labels = [
            ("digest", module.digest.clone()),
            ("name", label(&about.name)),
            ("version", label(&about.version)),
        ];
        METRICS.policy.clear();
        METRICS.policy.get_or_create(&labels).set(1);

        self.active.send_replace(Some(Arc::new(Active::new(candidate, outcome.holds))));
        if let Some(listener) = self.listener.lock().as_ref().and_then(Weak::upgrade) {
            outcome.affected.iter().chain(touched.lock().iter()).for_each(|name| listener(name));
        }
        Ok(())
    }
}

/// Before fetching a module again.
fn retry_delay(failures: u32) -> Duration {
    crate::pacer::backoff(Duration::from_millis(500), failures, Duration::from_secs(60))
}
