//! A policy, its grants and one namespace's objects in; changes and notes out. It has no client,
//! clock or metrics, and every command, the trial and the webhook go through it.

use crate::document::Spec;
use crate::kinds::{Managed, Plan, Planner, Protected, RoleBinding, ServiceAccount, Snapshot};
use crate::model::{Decision, ExistingAccount, Grants, Namespace, Note, Reason, printable};
use crate::sandbox::{Guest, PolicyError, Urgency, Usage};
use std::sync::Arc;

/// About a millisecond: what an evaluation may use on the async thread.
const INLINE_FUEL: u64 = 4_000_000;
const MOST_PROBLEMS: usize = 100;

/// A policy that is ready to evaluate.
#[derive(Clone)]
pub struct Policy {
    /// With a registry's tag replaced by the digest that it stood for.
    pub spec: Arc<Spec>,
    pub guest: Arc<Guest>,
}

#[derive(Clone)]
pub struct Engine {
    pub policy: Policy,
    pub grants: Arc<Grants>,
}

pub struct Outcome {
    /// What the policy wants and may have.
    pub decision: Result<Decision, PolicyError>,
    /// Nothing, if an earlier decision still stood.
    pub usage: Usage,
    pub plan: Plan,
    protected: Protected,
    /// All that the policy saw.
    input: (Arc<Namespace>, Vec<ExistingAccount>),
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec && self.guest.module.digest == other.guest.module.digest
    }
}

impl Engine {
    /// Runs on this thread, which a guest may keep for as long as its fuel lasts.
    pub fn run(&self, snapshot: &Snapshot) -> Outcome {
        self.run_on(u64::MAX, snapshot, None)
    }

    /// The same without stalling other tasks. It reuses an `earlier` decision on the same input.
    ///
    /// Changing threads costs more than a usual evaluation, so it is first tried here on little
    /// fuel. A policy is pure, so starting again elsewhere gives the same answer.
    pub async fn run_async(
        &self,
        snapshot: &Snapshot,
        earlier: Option<Outcome>,
        urgency: Urgency,
    ) -> Outcome {
        let outcome = self.run_on(INLINE_FUEL, snapshot, earlier);
        if !matches!(outcome.decision, Err(PolicyError::OutOfFuel(..))) {
            return outcome;
        }
        let (engine, snapshot) = (self.clone(), snapshot.clone());
        let runtime = &self.policy.guest.module.runtime;
        let again = runtime.offload_as(urgency, move || engine.run(&snapshot)).await;
        again.unwrap_or_else(|error| Outcome { decision: Err(error), ..outcome })
    }

    fn run_on(&self, fuel: u64, snapshot: &Snapshot, earlier: Option<Outcome>) -> Outcome {
        let accounts = snapshot.all::<ServiceAccount>().iter();
        let existing = accounts.filter_map(|found| found.fields.as_existing(&found.meta.name));
        let input = (snapshot.namespace.clone(), existing.collect::<Vec<_>>());
        let (decision, protected, usage) = match earlier {
            Some(same) if same.input == input => (same.decision, same.protected, Usage::default()),
            _ => {
                let (mut decision, usage) = self.policy.guest.evaluate(fuel, &input.0, &input.1);
                let protected = decision.as_mut().map(|decision| authorize(decision, &self.grants));
                let protected =
                    protected.unwrap_or(Protected { everything: true, ..Default::default() });
                (decision, protected, usage)
            }
        };
        let unknown = Decision::InScope { accounts: Vec::new(), problems: Vec::new() };
        let (wanted, prune) = (decision.as_ref().unwrap_or(&unknown), self.policy.spec.prune);
        let mut plan = plan(wanted, &protected, &self.grants, snapshot, prune);
        plan.notes
            .splice(..0, decision.as_ref().err().map(|why| Note::new(Reason::PolicyFailed, why)));
        Outcome { decision, usage, plan, protected, input }
    }
}

impl Outcome {
    pub fn in_scope(&self) -> bool {
        self.decision.as_ref().is_ok_and(Decision::in_scope)
    }
}

pub fn authorize(decision: &mut Decision, grants: &Grants) -> Protected {
    let mut protected =
        Protected { everything: !decision.problems().is_empty(), ..Default::default() };
    ServiceAccount::authorize(decision, &mut protected, grants);
    RoleBinding::authorize(decision, &mut protected, grants);
    if let Decision::InScope { problems, .. } = decision {
        let more = problems.len().saturating_sub(MOST_PROBLEMS);
        *problems = problems.iter().take(MOST_PROBLEMS).map(|text| printable(text)).collect();
        problems.extend((more > 0).then(|| format!("and {more} more problems")));
    }
    protected
}

pub fn plan(
    decision: &Decision,
    protected: &Protected,
    grants: &Grants,
    snapshot: &Snapshot,
    prune: bool,
) -> Plan {
    let notes = decision.problems().iter().map(|text| Note::new(Reason::PolicyProblem, text));
    let plan = Plan { notes: notes.collect(), ..Plan::default() };
    let mut planner = Planner { decision, protected, grants, snapshot, prune, plan };
    // Accounts first: they are what pods wait for.
    ServiceAccount::plan(&mut planner);
    RoleBinding::plan(&mut planner);
    planner.plan.notes.sort_by_key(|note| note.reason);
    planner.plan
}
