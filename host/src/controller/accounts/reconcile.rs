use super::apply::{Applied, Apply};
use super::drift::Drift;
use crate::cluster::{ApiError, Caches};
use crate::controller::Leadership;
use crate::controller::fights::Fights;
use crate::controller::queue::{Concurrency, Lane, Queue};
use crate::controller::workers::{Reconcile, TurnEnd};
use crate::kinds::{Action, Change, ObjectId, ServiceAccount, Snapshot};
use crate::ledger::{Ledger, Report};
use crate::listeners::Subscription;
use crate::model::{Note, PolicyName, Reason};
use crate::rollout::{Active, Patience, Serving};
use futures::{StreamExt, stream};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// Two rounds are usual: one writes, one confirms. Each lost race takes another.
const ROUNDS: usize = 8;
const WRITES_AT_ONCE: usize = 4;
/// A turn costs time for every account in the namespace. Resting in proportion lets a burst of
/// events in a large one share a few turns.
const REST_PER_ACCOUNT: Duration = Duration::from_micros(200);
const LARGE_NAMESPACE: u32 = 100;
/// How long the other policies wait for a slow one, so that an account needs only one write.
const WAIT_FOR_POLICY: Duration = Duration::from_secs(1);
/// How long accounts wait for the copies that they may name.
const WAIT_FOR_COPIES: Duration = Duration::from_secs(2);

pub struct Reconciler<W> {
    writer: W,
    caches: Arc<Caches>,
    ledger: Arc<Ledger>,
    serving: Arc<Serving>,
    pub queue: Arc<Queue>,
    /// The namespaces with something new to say in an Event, if Events are on.
    pub announcements: Option<Arc<Queue>>,
    pub drift: Drift,
    fights: Fights,
    leadership: Leadership,
    _subscriptions: [Subscription; 3],
}

/// What one turn at a namespace has run into so far.
#[derive(Default)]
struct Turn {
    /// Objects not to write again in this turn.
    skipped: HashSet<ObjectId>,
    /// Objects that should have been created, and were not.
    missing: HashSet<ObjectId>,
    /// The policies that serve the namespace, and the notes, by the latest plan.
    planned: Option<(Vec<PolicyName>, Vec<Note>)>,
    /// The slow policies that it went on without.
    late: Vec<PolicyName>,
    notes: Vec<Note>,
    /// The copies took too long, so they now go last.
    has_slow_copies: bool,
    /// See [`Drift::goal`].
    goal: Option<u64>,
    is_right: bool,
    end: TurnEnd,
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
        // One set for the whole turn, so that no turn mixes two.
        let Some(policy) = self.serving.get() else { return TurnEnd::Done };
        let mut turn = Turn::default();
        self.converge(namespace, &policy, &mut turn).await;
        self.drift.settle(namespace, turn.goal.filter(|_| turn.is_right));
        turn.notes.sort_by(|a, b| a.message.cmp(&b.message));
        let report = turn
            .planned
            .map(|(in_scope, notes)| Report::new(in_scope, [notes, turn.notes].concat()));
        if report.is_some_and(|report| self.ledger.record(namespace, report)) {
            self.announcements.iter().for_each(|queue| queue.add(namespace, Lane::Background));
        }
        tracing::debug!(%namespace, sources = self.caches.secrets.source_versions(), "reconciled");
        self.serving.turn_ended(namespace, &policy, &turn.late);
        turn.end
    }
}

impl<W: Apply> Reconciler<W> {
    /// Queues every namespace, and from now on each that an event or a swap concerns.
    pub fn start(
        writer: W,
        caches: &Arc<Caches>,
        ledger: &Arc<Ledger>,
        serving: &Arc<Serving>,
        leadership: &Leadership,
    ) -> Arc<Self> {
        let queue = leadership.queues.create("serviceaccount", leadership.concurrency);
        let (live, swept) = (queue.clone(), queue.clone());
        let accounts = caches.accounts.clone();
        let lane = move |name: &str| if accounts.has_any(name) { Lane::Live } else { Lane::New };
        let (all, rotated) = (caches.namespaces.clone(), queue.clone());
        let _subscriptions = [
            caches.secrets.on_source_change(move || {
                all.buckets().iter().for_each(|name| rotated.add(name, Lane::Background));
            }),
            caches.subscribe(Arc::new(move |name| live.add(name, lane(name)))),
            serving.on_change.add(Arc::new(move |name| swept.add(name, Lane::Background))),
        ];
        let namespaces = caches.namespaces.buckets();
        ledger.begin_sweep(&namespaces);
        serving.begin_sweep();
        namespaces.iter().for_each(|name| queue.add(name, Lane::Background));
        let quiet = leadership.once || leadership.dry_run;
        Arc::new(Self {
            writer,
            caches: caches.clone(),
            ledger: ledger.clone(),
            serving: serving.clone(),
            queue,
            announcements: (!quiet).then(|| leadership.queues.create("events", Concurrency::ONE)),
            drift: Drift::default(),
            fights: Fights::new("accounts", &leadership.queues.metrics),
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

    async fn converge(&self, namespace: &str, policy: &Arc<Active>, turn: &mut Turn) {
        let usual = if self.leadership.once { Duration::MAX } else { WAIT_FOR_POLICY };
        let patience = Patience { usual, except_for: None, late: Some(&self.serving.on_change) };
        let mut known = Vec::new();
        for round in 1..=ROUNDS {
            // Mostly the echo of our own write. An object that this turn passes over needs the next.
            if turn.skipped.is_empty() {
                self.queue.absorb(namespace);
            }
            let Some(snapshot) = self.caches.snapshot(namespace) else {
                *turn = Turn { planned: Some(Default::default()), ..Turn::default() };
                if self
                    .caches
                    .namespaces
                    .get(namespace, namespace)
                    .is_none_or(|it| it.meta.terminating)
                {
                    self.serving.holds.lock().forget(namespace);
                    policy.forget(namespace);
                }
                return;
            };
            let accounts = snapshot.all::<ServiceAccount>().len().try_into().unwrap_or(u32::MAX);
            if accounts > LARGE_NAMESPACE {
                turn.end = turn.end.max(TurnEnd::Rest(REST_PER_ACCOUNT * accounts));
            }
            let run = policy.run(&snapshot, &mut known, patience).await;
            let mut outcome = run.outcome;
            turn.late = run.late;
            // A guest would only fail again, so after its own fault it waits for an event or a swap.
            if outcome.failures().any(|error| !error.is_guest_fault()) {
                turn.end = TurnEnd::FailedForNow;
            }
            // The holds are the new set's by now, and this namespace gets a turn under that.
            if !self.serving.is(policy) {
                return;
            }
            self.serving.holds.lock().withhold(&policy.engine, &snapshot, &mut outcome);
            // The namespace may have lost its label without our knowing.
            if outcome.plan.changes.iter().any(Change::gives_access)
                && self.caches.namespaces.is_stale(namespace)
            {
                outcome.plan.changes.retain(|change| !change.gives_access());
            }
            turn.goal = Drift::goal(&snapshot, &outcome.decision);
            // Once someone else's object is out of the way, making ours is no repair.
            let is_blocked =
                |it: &Note| matches!(it.reason, Reason::BindingConflict | Reason::SecretConflict);
            turn.is_right =
                outcome.plan.changes.is_empty() && !outcome.plan.notes.iter().any(is_blocked);
            turn.planned =
                Some((outcome.in_scope_of().cloned().collect(), outcome.plan.notes.split_off(0)));
            match self.write_all(&snapshot, &outcome.plan.changes, turn).await {
                Progress::None => return,
                // A busy namespace always has more to do, and must not keep the turn for ever.
                Progress::Wrote if round == ROUNDS || accounts > LARGE_NAMESPACE => {
                    self.queue.add(namespace, Lane::Background);
                    return;
                }
                Progress::Wrote | Progress::Refreshed => {}
            }
        }
        turn.fail("the namespace keeps changing under every write; retrying", &[], true);
    }

    async fn write_all(&self, snapshot: &Snapshot, all: &[Change], turn: &mut Turn) -> Progress {
        let (mut progress, namespace) = (Progress::None, snapshot.name());
        if self.leadership.dry_run {
            all.iter().for_each(|change| tracing::info!(%namespace, "would {change}"));
            return progress;
        }
        let (copies, rest) = all.split_at(all.partition_point(Change::creates_copy));
        if !copies.is_empty() && !rest.is_empty() && !turn.has_slow_copies {
            match timeout(WAIT_FOR_COPIES, self.write_in_stages(snapshot, copies, turn)).await {
                Ok(made) => progress = made,
                Err(_) => turn.has_slow_copies = true,
            }
        }
        progress = progress.max(self.write_in_stages(snapshot, rest, turn).await);
        match progress {
            // Those that have failed in this turn are not sent again.
            Progress::None => self.write_in_stages(snapshot, copies, turn).await,
            progress => progress,
        }
    }

    async fn write(&self, snapshot: &Snapshot, change: &Change) -> Result<Applied, ApiError> {
        let (started, result) = (Instant::now(), self.writer.apply(snapshot, change).await);
        self.queue.observe(started.elapsed(), result.as_ref().is_err_and(ApiError::is_overload));
        result
    }

    async fn write_in_stages(
        &self,
        snapshot: &Snapshot,
        all: &[Change],
        turn: &mut Turn,
    ) -> Progress {
        let mut progress = Progress::None;
        let fighter =
            |change: &Change| (snapshot.namespace.meta.uid.as_str(), change.object.clone());
        for stage in all.chunk_by(Change::may_go_beside) {
            let pause =
                |change: &Change| Some(self.fights.pause(fighter(change), change.intent)?.0);
            let writes: Vec<_> = (stage.iter())
                .filter(|change| turn.admits(change, pause(change)))
                .map(|change| async move { (change, self.write(snapshot, change).await) })
                .collect();

            let stopped = self.leadership.stop.cancelled();
            let writes = stream::iter(writes).take_until(stopped);
            let at_once = if self.queue.is_holding_back() { 1 } else { WRITES_AT_ONCE };
            let mut results = std::pin::pin!(writes.buffer_unordered(at_once));
            while let Some((change, result)) = results.next().await {
                match result {
                    Ok(Applied::Written) => {
                        // Pods cannot start without a bare `default`, so it is never slowed.
                        if !change.creates_bare_object() {
                            self.fights.wrote(fighter(change), change.intent);
                        }
                        if let Some(announcements) = &self.announcements
                            && self.drift.is_settled_at(snapshot.name(), turn.goal)
                            && self.drift.repaired(snapshot.name(), change)
                        {
                            announcements.add(snapshot.name(), Lane::Background);
                        }
                        progress = Progress::Wrote;
                    }
                    Ok(Applied::Outdated) => progress = progress.max(Progress::Refreshed),
                    Ok(Applied::Needless) => _ = turn.skipped.insert(change.object.clone()),
                    Err(error) => {
                        turn.skip(change);
                        turn.fail(&error, &change.policies, error.is_transient());
                    }
                }
            }
        }
        progress
    }
}

impl Turn {
    fn admits(&mut self, change: &Change, fight_pause: Option<Duration>) -> bool {
        if self.skipped.contains(&change.object)
            || change.needs.as_ref().is_some_and(|it| self.missing.contains(it))
        {
            return false;
        }
        let Some(pause) = fight_pause else { return true };
        self.skip(change);
        self.notes
            .push(Note::new(Reason::Fight, Fights::message(&change.object)).of(&change.policies));
        self.end = self.end.and(TurnEnd::Revisit(pause));
        false
    }

    fn skip(&mut self, change: &Change) {
        self.skipped.insert(change.object.clone());
        self.missing
            .extend(matches!(change.action, Action::Create(_)).then(|| change.object.clone()));
    }

    fn fail(&mut self, error: impl ToString, policies: &[PolicyName], transient: bool) {
        self.notes.push(Note::new(Reason::WriteFailed, error).of(policies));
        self.end = self.end.max(TurnEnd::failed(transient));
    }
}
