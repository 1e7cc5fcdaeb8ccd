//! Takes out of one namespace's plan what must wait.
//!
//! Two things wait here. A held first version adds, but removes and overwrites nothing in the
//! namespaces that were counted. And an account whose deletion is over the speed limit loses our
//! fields instead. A held later version never gets this far, since the one before it goes on serving.

use super::SpeedLimits;
use crate::compose::Decision;
use crate::model::ownership::HeldDeletion;
use crate::model::{Grants, PolicyName};
use crate::objects::{Action, Change, DeletionState, LimitedDeletion, Snapshot};
use crate::planning::{Plan, Results};
use crate::steps;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

pub type Withholdings = HashMap<PolicyName, Withholding>;

/// What a reconcile has to know of one policy's holds.
#[derive(Clone, Default)]
pub struct Withholding {
    pub held_in: HeldIn,
    /// The UIDs of accounts whose deletion was released, and so has no speed limit.
    pub released_accounts: Arc<HashSet<String>>,
}

/// Where a policy may only add.
#[derive(Clone, Default)]
pub enum HeldIn {
    #[default]
    Nowhere,
    Namespaces(Arc<HashSet<String>>),
    Everywhere,
}

/// What had to wait in one namespace.
#[derive(Default)]
pub struct Withheld {
    /// For each policy that is held here and has answered, how many objects wait for it.
    pub due: Vec<(PolicyName, usize)>,
    pub accounts: Vec<HeldAccount>,
}

pub struct HeldAccount {
    pub policy: PolicyName,
    pub uid: String,
    pub mark: HeldDeletion,
}

/// All that a plan was made from.
pub struct PlanInputs<'a> {
    pub decision: &'a Decision,
    pub results: Results<'a>,
    pub grants: &'a Grants,
    pub snapshot: &'a Snapshot,
}

/// Leaves in the plan what may be written now. Returns the other changes, and what to report.
pub fn withhold(
    plan: &mut Plan,
    inputs: PlanInputs,
    withholdings: &Withholdings,
    limits: &mut SpeedLimits,
    now: Instant,
) -> (Vec<Change>, Withheld) {
    let namespace = inputs.snapshot.name();
    let mut withheld = Withheld::default();
    let mut waiting = withhold_first_versions(plan, inputs, withholdings, &mut withheld);

    for mut change in std::mem::take(&mut plan.changes) {
        let (Some(deletion), Action::Delete(account)) = (&mut change.deletion, &change.action)
        else {
            plan.changes.push(change);
            continue;
        };
        let LimitedDeletion { policy, state, mark, instead } = &mut **deletion;
        let is_released = *state == DeletionState::Released
            || withholdings
                .get(policy)
                .is_some_and(|own| own.released_accounts.contains(&account.uid));
        let limit = limits.entry(policy.clone()).or_default();
        if is_released
            || (*state == DeletionState::Due
                && limit.admit(namespace, &account.uid, mark.max_removals, now))
        {
            plan.changes.push(change);
            continue;
        }
        let uid = account.uid.clone();
        withheld.accounts.push(HeldAccount { policy: policy.clone(), uid, mark: mark.clone() });
        plan.changes.extend(instead.take());
        waiting.push(change);
    }
    (waiting, withheld)
}

fn withhold_first_versions(
    plan: &mut Plan,
    mut inputs: PlanInputs,
    withholdings: &Withholdings,
    withheld: &mut Withheld,
) -> Vec<Change> {
    let mut held_policies = Vec::new();
    for policy in &mut inputs.results.all {
        policy.is_held = match withholdings.get(policy.name()).map(|own| &own.held_in) {
            None | Some(HeldIn::Nowhere) => continue,
            Some(HeldIn::Namespaces(namespaces)) => namespaces.contains(inputs.snapshot.name()),
            Some(HeldIn::Everywhere) => true,
        };
        if !policy.is_held {
            continue;
        }
        let name = policy.name();
        held_policies.push(name.clone());
        // With no answer nothing is due, but that may not last.
        if policy.answer.is_some() {
            let due = plan.changes.iter().filter(|change| change.counts_for.contains(name));
            withheld.due.push((name.clone(), due.count()));
        }
    }
    let must_wait =
        |change: &&Change| change.counts_for.iter().any(|policy| held_policies.contains(policy));
    let waiting: Vec<Change> = plan.changes.iter().filter(must_wait).cloned().collect();
    if !waiting.is_empty() {
        *plan = steps::plan(inputs.decision, &inputs.results, inputs.grants, inputs.snapshot);
    }
    waiting
}
