use super::apply::{Applied, Apply};
use super::fights::Fights;
use crate::cluster::Caches;
use crate::controller::Leadership;
use crate::controller::queue::{Lane, Queue};
use crate::controller::workers::{Reconcile, TurnEnd};
use crate::kinds::{Change, ObjectId, ServiceAccount, Snapshot};
use crate::ledger::{Ledger, Report};
use crate::listeners::Subscription;
use crate::model::{Note, Reason};
use crate::rollout::{Active, ActivePolicy};
use futures::{StreamExt, stream};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// Two rounds are usual: one writes, one confirms. Each lost race takes another.
const ROUNDS: usize = 8;
const WRITES_AT_ONCE: usize = 4;
/// A turn costs time for every account in the namespace. Resting in proportion lets a burst of
/// events in a large one share a few turns.
const REST_PER_ACCOUNT: Duration = Duration::from_micros(200);
const LARGE_NAMESPACE: u32 = 100;

pub struct Reconciler<W> {
    writer: W,
    caches: Arc<Caches>,
    ledger: Arc<Ledger>,
    active: Arc<ActivePolicy>,
    pub queue: Arc<Queue>,
    /// The namespaces with something new to say in an Event, if Events are on.
    pub announcements: Option<Arc<Queue>>,
    fights: Fights,
    leadership: Leadership,
    _subscriptions: [Subscription; 2],
}

/// What one turn at a namespace has run into so far.
#[derive(Default)]
struct Turn {
    /// Objects not to write again in this turn.
    skipped: HashSet<ObjectId>,
    notes: Vec<Note>,
    end: TurnEnd,
    tried_to_write: bool,
}

/// What a round of writes did to the cache.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    None,
    /// Only races were lost.
    Refreshed,
    Wrote,
}

impl<W: Apply> Reconcile for Reconciler<W> {
    async fn reconcile(&self, namespace: &str) -> TurnEnd {
        // One policy for the whole turn, so that no turn mixes two.
        let Some(policy) = self.active.get() else { return TurnEnd::Done };
        let mut turn = Turn::default();
        let mut report = self.converge(namespace, &policy, &mut turn).await;
        turn.notes.sort_by(|a, b| a.message.cmp(&b.message));
        report.notes.append(&mut turn.notes);
        if self.ledger.record(namespace, report) {
            self.announcements.iter().for_each(|queue| queue.add(namespace, Lane::Background));
        }
        tracing::debug!(%namespace, "reconciled");
        self.active.turn_ended(namespace, &policy, turn.tried_to_write);
        turn.end
    }
}

impl<W: Apply> Reconciler<W> {
    /// Queues every namespace, and from now on each that an event or a swap concerns.
    pub fn start(
        writer: W,
        caches: &Arc<Caches>,
        ledger: &Arc<Ledger>,
        active: &Arc<ActivePolicy>,
        leadership: &Leadership,
    ) -> Arc<Self> {
        let queue = leadership.queues.create("serviceaccount");
        let (live, swept) = (queue.clone(), queue.clone());
        let _subscriptions = [
            caches.subscribe(Arc::new(move |name| live.add(name, Lane::Live))),
            active.on_change.add(Arc::new(move |name| swept.add(name, Lane::Background))),
        ];
        let namespaces = caches.namespaces.buckets();
        ledger.begin_sweep(&namespaces);
        namespaces.iter().for_each(|name| queue.add(name, Lane::Background));
        let quiet = leadership.once || leadership.dry_run;
        Arc::new(Self {
            writer,
            caches: caches.clone(),
            ledger: ledger.clone(),
            active: active.clone(),
            queue,
            announcements: (!quiet).then(|| leadership.queues.create("events")),
            fights: Fights::default(),
            leadership: leadership.clone(),
            _subscriptions,
        })
    }

    /// Looks at every namespace again, in case anything was missed.
    pub fn resync(&self) {
        self.caches
            .namespaces
            .buckets()
            .iter()
            .for_each(|name| self.queue.add(name, Lane::Background));
    }

    async fn converge(&self, namespace: &str, policy: &Arc<Active>, turn: &mut Turn) -> Report {
        let (mut report, mut earlier) = (Report::default(), None);
        for round in 1..=ROUNDS {
            // Mostly the echo of our own write. An object that this turn passes over needs the next.
            if turn.skipped.is_empty() {
                self.queue.absorb(namespace);
            }
            let Some(snapshot) = self.caches.snapshot(namespace) else {
                *turn = Turn::default();
                if self
                    .caches
                    .namespaces
                    .get(namespace, namespace)
                    .is_none_or(|it| it.meta.terminating)
                {
                    self.active.budget.lock().forget(namespace);
                }
                return Report::default();
            };
            let accounts = snapshot.all::<ServiceAccount>().len().try_into().unwrap_or(u32::MAX);
            if accounts > LARGE_NAMESPACE {
                turn.end = turn.end.max(TurnEnd::Rest(REST_PER_ACCOUNT * accounts));
            }
            let mut outcome = policy.run(&snapshot, earlier.take()).await;
            // A guest would only fail again, so after its own fault it waits for an event or a swap.
            if outcome.decision.as_ref().is_err_and(|error| !error.is_guest_fault()) {
                turn.end = TurnEnd::FailedForNow;
            }
            // The budget is the new policy's by now, and this namespace gets a turn under that.
            if !self.active.is(policy) {
                turn.notes.clear();
                return self.ledger.report(namespace);
            }
            self.active.budget.lock().withhold(namespace, &mut outcome.plan);
            report =
                Report { in_scope: outcome.in_scope(), notes: outcome.plan.notes.split_off(0) };
            match self.write_all(&snapshot, &outcome.plan.changes, turn).await {
                Progress::None => return report,
                // A busy namespace always has more to do, and must not keep the turn for ever.
                Progress::Wrote if round == ROUNDS || accounts > LARGE_NAMESPACE => {
                    self.queue.add(namespace, Lane::Background);
                    return report;
                }
                Progress::Wrote | Progress::Refreshed => earlier = Some(outcome),
            }
        }
        turn.fail("the namespace keeps changing under every write; retrying", true);
        report
    }

    async fn write_all(&self, snapshot: &Snapshot, all: &[Change], turn: &mut Turn) -> Progress {
        let (mut progress, namespace) = (Progress::None, snapshot.name());
        if self.leadership.dry_run {
            all.iter().for_each(|change| tracing::info!(%namespace, "would {change}"));
            return progress;
        }
        if all.iter().any(Change::deletes_account) {
            self.active.until_saved().await;
        }
        for of_one_kind in all.chunk_by(|a, b| a.object.kind == b.object.kind) {
            let writes: Vec<_> = (of_one_kind.iter())
                .filter(|change| turn.admits(change, self.fights.pause(snapshot, change)))
                .map(|change| async move { (change, self.writer.apply(snapshot, change).await) })
                .collect();
            turn.tried_to_write |= !writes.is_empty();
            let stopped = self.leadership.stop.cancelled();
            let writes = stream::iter(writes).take_until(stopped);
            let mut results = std::pin::pin!(writes.buffer_unordered(WRITES_AT_ONCE));
            while let Some((change, result)) = results.next().await {
                match result {
                    Ok(Applied::Written) => {
                        self.fights.wrote(snapshot, change);
                        progress = Progress::Wrote;
                    }
                    Ok(Applied::Outdated) => progress = progress.max(Progress::Refreshed),
                    Ok(Applied::Needless) => _ = turn.skipped.insert(change.object.clone()),
                    Err(error) => {
                        turn.skipped.insert(change.object.clone());
                        turn.fail(&error, error.is_transient());
                    }
                }
            }
        }
        progress
    }
}

impl Turn {
    fn admits(&mut self, change: &Change, fight_pause: Option<Duration>) -> bool {
        let object = &change.object;
        let Some(pause) = fight_pause.filter(|_| self.skipped.insert(object.clone())) else {
            return !self.skipped.contains(object);
        };
        let message = format!(
            "something keeps undoing sakeeper's changes to {object}, so repairs are slowed; \
             `kubectl get -o yaml --show-managed-fields` names the other writer"
        );
        self.notes.push(Note::new(Reason::Fight, message));
        self.end = match self.end {
            TurnEnd::Revisit(sooner) => TurnEnd::Revisit(sooner.min(pause)),
            other => other.max(TurnEnd::Revisit(pause)),
        };
        false
    }

    fn fail(&mut self, error: impl ToString, transient: bool) {
        self.notes.push(Note::new(Reason::WriteFailed, error));
        self.end = self.end.max(TurnEnd::failed(transient));
    }
}
