//! One reconcile of one namespace.
//!
//! It plans and writes until the plan is empty. Replies go into the cache at once, so the second round
//! usually just confirms the first, and a lost race is one more round rather than a retry.

use super::progress::Progress;
use super::writes::Effect;
use super::{NamespaceController, Write};
use crate::policies::Message;
use crate::policy_set::{PolicySet, Purpose};
use crate::queue::Priority;
use crate::workers::{Reconcile, ReconcileResult};
use sakeeper_engine::objects::Change;
use std::time::Duration;

const MOST_ROUNDS: usize = 8;
/// How long the other policies wait for a slow one, so that an object needs only one write.
const WAIT_FOR_POLICY: Duration = Duration::from_secs(1);

impl<W: Write> Reconcile for NamespaceController<W> {
    async fn reconcile(&self, namespace: &str) -> ReconcileResult {
        // One set for all rounds, so that no reconcile mixes two.
        let set = self.policies.current();
        let mut progress = Progress::default();
        self.converge(namespace, &set, &mut progress).await;
        self.report(namespace, &set, progress)
    }
}

impl<W: Write> NamespaceController<W> {
    async fn converge(&self, namespace: &str, set: &PolicySet, progress: &mut Progress) {
        let mut answers = Vec::new();
        for round in 1..=MOST_ROUNDS {
            // Events so far are mostly echoes of our writes, and the snapshot has the others.
            if !progress.has_skipped_anything() {
                self.queue.absorb(namespace);
            }
            let Some(snapshot) = self.caches.snapshot(namespace) else {
                return progress.found_nothing(self.caches.live_namespace(namespace).is_none());
            };
            let mut outcome = set.run(&snapshot, &mut answers, self.purpose()).await;
            // The report has the namespace reconciled again under the newer set.
            if self.policies.current().serial != set.serial {
                return;
            }
            self.expiries.set(namespace, outcome.plan.next_expiry);
            let (_, withheld) =
                set.withhold(&snapshot, &mut outcome, &mut self.speed_limits.lock());
            self.refuse_access_while_stale(namespace, &mut outcome.plan.changes);
            let changes = progress.planned(&snapshot, outcome, withheld);
            match self.write_all(&snapshot, &changes, progress).await {
                Effect::None => return,
                // A busy namespace always has more to do, and must not keep its worker for ever.
                Effect::Wrote if round == MOST_ROUNDS || progress.is_large => {
                    return self.queue.add(namespace, Priority::Background);
                }
                Effect::Wrote | Effect::Refreshed => {}
            }
        }
        progress.gave_up();
    }

    fn purpose(&self) -> Purpose<'_> {
        // A single pass has no later reconcile in which to finish.
        let wait = if self.leadership.once { Duration::MAX } else { WAIT_FOR_POLICY };
        Purpose::Reconcile { wait, queue: &self.queue }
    }

    /// While its watch is down, the namespace may have lost a label without our knowing.
    fn refuse_access_while_stale(&self, namespace: &str, changes: &mut Vec<Change>) {
        if changes.iter().any(|change| change.gives_access)
            && self.caches.namespaces.is_stale(namespace)
        {
            changes.retain(|change| !change.gives_access);
        }
    }

    fn report(&self, namespace: &str, set: &PolicySet, progress: Progress) -> ReconcileResult {
        self.drift.record(namespace, progress.goal_reached());
        let result = progress.result;
        let report = progress.into_report(namespace, set.serial);
        if report.is_gone {
            set.forget(namespace);
        }
        if let (Some(events), Some(summary)) = (&self.events, &report.summary) {
            events.set_notes(namespace, &summary.notes);
        }
        self.policies.send(Message::Reconciled(report));
        tracing::debug!(
            %namespace,
            sources = self.caches.sources.versions(),
            config_maps = self.caches.config_map_sources.versions(),
            "reconciled"
        );
        result
    }
}
