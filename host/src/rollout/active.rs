use super::Budget;
use crate::document::status::Release;
use crate::engine::{Engine, Outcome};
use crate::kinds::Snapshot;
use crate::listeners::{Listeners, OnNamespace};
use crate::metrics::Metrics;
use crate::sandbox::Urgency;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, watch};

/// A status that cannot be written must not hold up revocation.
const LONGEST_SAVE: Duration = Duration::from_secs(2);

/// The policy in service and its removal budget, for the controller and the webhook to read.
pub struct ActivePolicy {
    pub changes: watch::Sender<Option<Arc<Active>>>,
    pub budget: Mutex<Budget>,
    /// How much of the budget is in the status. `None` while there is no status to wait for.
    pub saved_revision: watch::Sender<Option<u64>>,
    pub save_now: Notify,
    /// They hear of each namespace that a swap or a release affects.
    pub on_change: Listeners<OnNamespace>,
    /// They hear of each turn at a namespace, and whether it tried to write.
    pub(super) on_turn: Listeners<OnTurn>,
    /// The namespaces whose turn in progress has tried to write.
    pub(super) writing: Mutex<HashSet<String>>,
    /// A swap and a new leader's survey take turns.
    pub(super) changing: tokio::sync::Mutex<()>,
}

type OnTurn = dyn Fn(&str, bool) + Send + Sync;

pub struct Active {
    pub engine: Engine,
    pub(super) metrics: Arc<Metrics>,
}

impl ActivePolicy {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            changes: watch::Sender::new(None),
            budget: Mutex::default(),
            saved_revision: watch::Sender::new(None),
            save_now: Notify::new(),
            on_change: Listeners::new(),
            on_turn: Listeners::new(),
            writing: Mutex::default(),
            changing: Default::default(),
        })
    }

    pub fn get(&self) -> Option<Arc<Active>> {
        self.changes.borrow().clone()
    }

    pub fn is(&self, policy: &Arc<Active>) -> bool {
        self.changes.borrow().as_ref().is_some_and(|now| Arc::ptr_eq(now, policy))
    }

    pub fn will_write(&self, namespace: &str) {
        self.writing.lock().insert(namespace.to_owned());
    }

    /// Makes sure that a turn which overlapped a trial is followed by one under the new policy.
    pub fn turn_ended(&self, namespace: &str, policy: &Arc<Active>) {
        let wrote = self.writing.lock().remove(namespace);
        self.on_turn.all().iter().for_each(|listener| listener(namespace, wrote));
        if !self.is(policy) {
            self.revisit([namespace]);
        }
    }

    /// Returns how many objects it released.
    pub fn release(&self, release: &Release) -> usize {
        let namespaces = self.budget.lock().release(release);
        self.revisit(&namespaces);
        namespaces.len()
    }

    /// Waits until the status counts every deletion allowed so far, so that no crash forgets one.
    pub async fn until_saved(&self) {
        let (revision, mut saved) =
            (self.budget.lock().revision(), self.saved_revision.subscribe());
        self.save_now.notify_one();
        let is_saved = saved.wait_for(|saved| saved.is_none_or(|saved| saved >= revision));
        let _ = tokio::time::timeout(LONGEST_SAVE, is_saved).await;
    }

    pub(super) fn revisit(&self, namespaces: impl IntoIterator<Item: AsRef<str>>) {
        let listeners = self.on_change.all();
        for namespace in namespaces {
            listeners.iter().for_each(|listener| listener(namespace.as_ref()));
        }
    }
}

impl Active {
    /// Runs the engine, and records that in the metrics and the log.
    pub async fn run(
        &self,
        snapshot: &Snapshot,
        earlier: Option<Outcome>,
        urgency: Urgency,
    ) -> Outcome {
        let started = Instant::now();
        let outcome = self.engine.run_async(snapshot, earlier, urgency).await;
        if outcome.usage.fuel > 0 || outcome.decision.is_err() {
            self.metrics.evaluated(started.elapsed(), &outcome);
        }
        for line in &outcome.usage.log {
            tracing::debug!(namespace = %snapshot.name(), "policy log: {line}");
        }
        outcome
    }
}
