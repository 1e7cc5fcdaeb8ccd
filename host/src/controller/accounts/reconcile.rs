use super::apply::{Applied, apply, log_change};
use super::fights::Fights;
use crate::cluster::Client;
use crate::controller::Term;
use crate::controller::queue::{Lane, Queue};
use crate::controller::workers::{Outcome, Reconcile};
use crate::ledger::{Note, Reason, Report};
use crate::model::Observed;
use crate::plan::{Change, ObjectId};
use crate::swap::{Active, Serving};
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
/// The API server delays a create by 50 ms if its own cache lacks the namespace, and we hear of a
/// new one no later than that cache does.
const HEAD_START: Duration = Duration::from_micros(500);

pub struct Reconciler {
    pub client: Client,
    pub serving: Arc<Serving>,
    pub queue: Arc<Queue>,
    /// Where namespaces with something new to announce go, if Events are on.
    pub troubled: Option<Arc<Queue>>,
    pub fights: Fights,
    pub term: Term,
}

/// What one turn at a namespace has run into so far.
#[derive(Default)]
struct Turn {
    /// Objects not to write again in this turn.
    settled: HashSet<ObjectId>,
    notes: Vec<Note>,
    /// Whether any of the failures may pass, if there were any.
    failed: Option<bool>,
    revisit: Option<Duration>,
    accounts: u32,
}

/// What a round of writes did to the cache.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    None,
    /// Only races were lost.
    Refreshed,
    Wrote,
}

impl Reconcile for Reconciler {
    async fn reconcile(&self, namespace: &str) -> Outcome {
        // One policy for the whole turn, so that no turn mixes two.
        let Some(policy) = self.serving.active() else { return Outcome::Done };
        let mut turn = Turn::default();
        let mut report = self.converge(namespace, &policy, &mut turn).await;
        turn.notes.sort_by(|a, b| a.message.cmp(&b.message));
        report.notes.append(&mut turn.notes);
        if self.serving.ledger.record(namespace, report)
            && let Some(troubled) = &self.troubled
        {
            troubled.add(namespace, Lane::Background);
        }
        tracing::debug!(%namespace, "reconciled");
        if self.serving.active().is_some_and(|now| !Arc::ptr_eq(&now, &policy)) {
            self.queue.add(namespace, Lane::Background);
        }
        match (turn.failed, turn.revisit) {
            (Some(transient), _) => Outcome::Failed { transient },
            (None, Some(delay)) => Outcome::Revisit(delay),
            _ if turn.accounts > LARGE_NAMESPACE => Outcome::Rest(REST_PER_ACCOUNT * turn.accounts),
            _ => Outcome::Done,
        }
    }
}

impl Reconciler {
    async fn converge(&self, namespace: &str, policy: &Active, turn: &mut Turn) -> Report {
        let mut report = Report::default();
        let mut last = None;
        for round in 1..=ROUNDS {
            // Mostly the echo of our own write. An object that this turn passes over needs the next.
            if turn.settled.is_empty() {
                self.queue.absorb(namespace);
            }
            let Some(observed) = self.serving.caches.observe(namespace) else {
                *turn = Turn::default();
                return Report::default();
            };
            turn.accounts = observed.accounts.len().try_into().unwrap_or(u32::MAX);
            let input = (observed.namespace.clone(), observed.existing());
            let decision = match last.take() {
                Some((same, decision)) if same == input => decision,
                _ => match policy.evaluator().decide(&input.0, &input.1).await {
                    Ok(decision) => decision,
                    Err(error) => {
                        // A guest would only fail again, so it waits for an event or a swap.
                        turn.failed = turn.failed.or((!error.is_guest_fault()).then_some(true));
                        return Report::failed(&error);
                    }
                },
            };
            let plan = policy.plan(&decision, &observed);
            report = Report::new(&decision, &plan);
            match self.write_all(&observed, plan.changes, turn).await {
                Progress::None => return report,
                // A busy namespace always has more to do, and must not keep the turn for ever.
                Progress::Wrote if round == ROUNDS || turn.accounts > LARGE_NAMESPACE => {
                    self.queue.add(namespace, Lane::Background);
                    return report;
                }
                Progress::Wrote | Progress::Refreshed => last = Some((input, decision)),
            }
        }
        turn.fail("the namespace keeps changing under every write; retrying", true);
        report
    }

    async fn write_all(
        &self,
        observed: &Observed,
        mut changes: Vec<Change>,
        turn: &mut Turn,
    ) -> Progress {
        if self.term.dry_run {
            changes.iter().for_each(|change| log_change(observed.name(), change, "would "));
            return Progress::None;
        }
        changes.retain(|change| turn.admits(change, self.fights.pause(observed, change)));
        if changes.is_empty() {
            return Progress::None;
        }
        if observed.accounts.is_empty() && self.serving.ledger.unswept() == Some(0) {
            // On a thread, because tokio's timer would make it two milliseconds.
            let _ = tokio::task::spawn_blocking(|| std::thread::sleep(HEAD_START)).await;
        }
        // Accounts first: they are what pods wait for.
        let (accounts, bindings): (Vec<Change>, Vec<Change>) =
            changes.into_iter().partition(|change| matches!(change.object(), ObjectId::Account(_)));
        let mut progress = Progress::None;
        for changes in [accounts, bindings].into_iter().filter(|changes| !changes.is_empty()) {
            let write = |change: Change| async move {
                let result =
                    apply(&self.client, &self.serving.caches, observed.name(), &change).await;
                (change, result)
            };
            let mut results = stream::iter(changes)
                .take_while(|_| std::future::ready(!self.term.stop.is_cancelled()))
                .map(write)
                .buffer_unordered(WRITES_AT_ONCE);
            while let Some((change, result)) = results.next().await {
                match result {
                    Ok(Applied::Written) => {
                        self.fights.wrote(observed, &change);
                        progress = Progress::Wrote;
                    }
                    Ok(Applied::Outdated) => progress = progress.max(Progress::Refreshed),
                    Ok(Applied::Needless) => drop(turn.settled.insert(change.object())),
                    Err(error) => {
                        turn.settled.insert(change.object());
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
        let object = change.object();
        if self.settled.contains(&object) {
            return false;
        }
        let Some(pause) = fight_pause else { return true };
        let message = format!(
            "something keeps undoing sakeeper's changes to {object}, so repairs are slowed; \
             `kubectl get -o yaml --show-managed-fields` names the other writer"
        );
        self.notes.push(Note::new(Reason::Fight, message));
        self.revisit = Some(self.revisit.map_or(pause, |sooner| sooner.min(pause)));
        self.settled.insert(object);
        false
    }

    fn fail(&mut self, error: impl ToString, transient: bool) {
        self.notes.push(Note::new(Reason::WriteFailed, error));
        self.failed = Some(self.failed.unwrap_or(false) || transient);
    }
}
