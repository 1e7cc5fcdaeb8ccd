//! A policy, its grants and one namespace's objects in; changes and notes out. It has no client,
//! clock or metrics, and every command, the trial and the webhook go through it.

use crate::document::Spec;
use crate::kinds::{Managed, Plan, Planner, RoleBinding, SecretCopy, ServiceAccount, Snapshot};
use crate::model::{
    AccountInput, Existing, Grants, Namespace, Note, Protected, Reason, Wanted, printable,
};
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
    pub decision: Result<Wanted, PolicyError>,
    /// Nothing, if an earlier decision still stood.
    pub usage: Usage,
    pub plan: Plan,
    /// All that the policy saw.
    input: (Arc<Namespace>, Vec<Existing>),
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec && self.guest.module.digest == other.guest.module.digest
    }
}

impl Engine {
    /// Runs on this thread, which a guest may keep for as long as its fuel lasts.
    pub fn run(&self, snapshot: &Snapshot) -> Outcome {
        self.run_on(None, snapshot, None)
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
        let outcome = self.run_on(Some(INLINE_FUEL), snapshot, earlier);
        if !matches!(outcome.decision, Err(PolicyError::OutOfFuel(..))) {
            return outcome;
        }
        let (engine, snapshot) = (self.clone(), snapshot.clone());
        let runtime = &self.policy.guest.module.runtime;
        let again = runtime.offload_as(urgency, move || engine.run(&snapshot)).await;
        again.unwrap_or_else(|error| Outcome { decision: Err(error), ..outcome })
    }

    fn run_on(&self, fuel: Option<u64>, snapshot: &Snapshot, earlier: Option<Outcome>) -> Outcome {
        let guest = &self.policy.guest;
        let is_read = guest.inputs.accounts != AccountInput::Unread;
        let accounts = snapshot.all::<ServiceAccount>().iter().take_while(|_| is_read);
        let existing =
            accounts.filter_map(|it| it.fields.as_existing(&it.meta.name, &guest.inputs));
        let input = (snapshot.namespace.clone(), existing.collect::<Vec<_>>());
        let (decision, usage) = match earlier {
            Some(same) if same.input == input => (same.decision, Usage::default()),
            _ => {
                let (mut decision, usage) = guest.evaluate(fuel, &input.0, &input.1);
                decision.iter_mut().for_each(|it| authorize(it, snapshot.name(), &self.grants));
                (decision, usage)
            }
        };
        let unknown = Wanted { protected: Protected::all(), ..Wanted::default() };
        let (wanted, prune) = (decision.as_ref().unwrap_or(&unknown), self.policy.spec.prune);
        let mut plan = plan(wanted, &self.grants, snapshot, prune);
        plan.notes
            .splice(..0, decision.as_ref().err().map(|why| Note::new(Reason::PolicyFailed, why)));
        Outcome { decision, usage, plan, input }
    }
}

impl Outcome {
    pub fn in_scope(&self) -> bool {
        self.decision.as_ref().is_ok_and(Wanted::in_scope)
    }
}

pub fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants) {
    ServiceAccount::authorize(decision, namespace, grants);
    RoleBinding::authorize(decision, namespace, grants);
    SecretCopy::authorize(decision, namespace, grants);
    let problems = &mut decision.problems;
    let more = problems.len().saturating_sub(MOST_PROBLEMS);
    *problems = problems.iter().take(MOST_PROBLEMS).map(|text| printable(text)).collect();
    problems.extend((more > 0).then(|| format!("and {more} more problems")));
}

pub fn plan(decision: &Wanted, grants: &Grants, snapshot: &Snapshot, prune: bool) -> Plan {
    let notes = decision.problems.iter().map(|text| Note::new(Reason::PolicyProblem, text));
    let plan = Plan { notes: notes.collect(), ..Plan::default() };
    let mut planner = Planner { decision, grants, snapshot, prune, plan };
    // Accounts are what pods wait for, so only the Secrets that they name go before them.
    ServiceAccount::plan(&mut planner);
    RoleBinding::plan(&mut planner);
    SecretCopy::plan(&mut planner);
    planner.plan.changes.sort_by_key(|change| !change.creates_copy());
    planner.plan.notes.sort_by_key(|note| note.reason);
    planner.plan
}
