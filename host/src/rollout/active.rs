use super::Holds;
use crate::engine::{Engine, Outcome};
use crate::kinds::Snapshot;
use crate::listeners::{Listeners, OnNamespace};
use crate::metrics::Metrics;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::watch;

/// The policy in service, for the controller and the webhook to read.
pub struct ActivePolicy {
    pub changes: watch::Sender<Option<Arc<Active>>>,
    /// They hear of each namespace that a swap affects.
    pub on_swap: Listeners<OnNamespace>,
}

/// A policy, with the removals that were held when it came in.
pub struct Active {
    pub engine: Engine,
    pub holds: Mutex<Holds>,
    pub(super) metrics: Arc<Metrics>,
}

impl ActivePolicy {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { changes: watch::Sender::new(None), on_swap: Listeners::new() })
    }

    pub fn get(&self) -> Option<Arc<Active>> {
        self.changes.borrow().clone()
    }
}

impl Active {
    /// Runs the engine, and records that in the metrics and the log.
    pub async fn run(&self, snapshot: &Snapshot, earlier: Option<Outcome>) -> Outcome {
        let started = Instant::now();
        let outcome = self.engine.run_async(snapshot, earlier).await;
        if outcome.usage.fuel > 0 || outcome.decision.is_err() {
            self.metrics.evaluated(started.elapsed(), &outcome);
        }
        for line in &outcome.usage.log {
            tracing::debug!(namespace = %snapshot.name(), "policy log: {line}");
        }
        outcome
    }
}
