//! Runs a candidate over the cached cluster, on its own thread, and writes nothing.

use super::Serving;
use crate::ledger::Report;
use crate::model::{Decision, Observed};
use crate::plan::{Change, ObjectId, Plan, plan};
use crate::sandbox::PolicyError;
use crate::source::{Policy, Refusal};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// The objects from which nothing may be removed, by namespace.
#[derive(Default)]
pub struct Holds(HashMap<String, HashSet<ObjectId>>);

impl Holds {
    /// Plans with nothing held, and notes what that would remove.
    pub fn survey(&mut self, decision: &Decision, observed: &Observed, prune: bool) -> Plan {
        let plan = plan(decision, observed, prune, &HashSet::new());
        let removals = plan.changes.iter().filter(|change| change.removes());
        self.set(observed.name(), removals.map(Change::object).collect());
        plan
    }

    /// Keeps holding what was surveyed only if it is more than `max_removals`.
    pub fn beyond(self, max_removals: u64) -> Self {
        if self.objects() as u64 > max_removals { self } else { Self::default() }
    }

    pub fn objects(&self) -> usize {
        self.0.values().map(HashSet::len).sum()
    }

    /// Plans around the holds, and lets go of those whose removal is no longer wanted.
    pub fn plan(&mut self, decision: &Decision, observed: &Observed, prune: bool) -> Plan {
        let Some(held) = self.0.get(observed.name()) else {
            return plan(decision, observed, prune, &HashSet::new());
        };
        let plan = plan(decision, observed, prune, held);
        // A problem hides every removal without saying that it is unwanted.
        if decision.problems().is_empty() {
            self.set(observed.name(), plan.held.iter().map(Change::object).collect());
        }
        plan
    }

    fn set(&mut self, namespace: &str, objects: HashSet<ObjectId>) {
        if objects.is_empty() {
            self.0.remove(namespace);
        } else {
            self.0.insert(namespace.to_owned(), objects);
        }
    }
}

pub struct Outcome {
    /// The namespaces for which the candidate's result differs from how they stand.
    pub affected: Vec<String>,
    pub holds: Holds,
}

pub async fn run(
    serving: Arc<Serving>,
    candidate: Policy,
    incumbent: Option<Policy>,
) -> Result<Outcome, Refusal> {
    let abandoned = CancellationToken::new();
    let _abandon_on_drop = abandoned.clone().drop_guard();
    let trial = move || try_all(&serving, &candidate, incumbent.as_ref(), &abandoned);
    tokio::task::spawn_blocking(trial)
        .await
        .map_err(|error| PolicyError::Host(error.to_string()))?
}

fn try_all(
    serving: &Serving,
    candidate: &Policy,
    incumbent: Option<&Policy>,
    abandoned: &CancellationToken,
) -> Result<Outcome, Refusal> {
    let (mut affected, mut holds) = (Vec::new(), Holds::default());
    for name in serving.caches.namespaces.buckets() {
        if abandoned.is_cancelled() {
            break;
        }
        let Some(observed) = serving.caches.observe(&name) else { continue };
        // The first policy is compared with nothing and is followed by a full sweep, so its
        // trial is only for counting removals.
        if incumbent.is_none() && !observed.has_anything_of_ours() {
            continue;
        }
        let existing = observed.existing();
        let evaluate =
            |policy: &Policy| policy.evaluator.evaluate(&observed.namespace, &existing).result;
        let (report, has_changes) = match evaluate(candidate) {
            Ok(decision) => {
                let plan = holds.survey(&decision, &observed, candidate.spec.prune);
                (Report::new(&decision, &plan), !plan.changes.is_empty())
            }
            // Passing over the namespace would leave its removals uncounted.
            Err(error) if !error.is_guest_fault() => return Err(error.into()),
            Err(error) if incumbent.is_some_and(|incumbent| evaluate(incumbent).is_ok()) => {
                return Err(Refusal::Trial { namespace: name, error });
            }
            Err(error) => (Report::failed(&error), false),
        };
        if incumbent.is_some() && (has_changes || report != serving.ledger.report(&name)) {
            affected.push(name);
        }
    }
    Ok(Outcome { affected, holds: holds.beyond(candidate.spec.max_removals) })
}
