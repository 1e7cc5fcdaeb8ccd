//! The steps that go through every kind. This is the one place in the engine that lists them.

use crate::compose::Decision;
use crate::kinds::{ServiceAccount, account, binding, owned, secret};
use crate::model::limits::{MOST_BYTES, MOST_ENTRIES};
use crate::model::{DEFAULT_ACCOUNT, Grants, Note, Reason, Wanted, WantedAccount, hash, printable};
use crate::objects::Snapshot;
use crate::planning::{Plan, Planner, PolicyResult, Results};

const MOST_PROBLEMS: usize = 100;

/// Takes out of one policy's answer what may not be written, and adds a problem for each.
pub fn authorize(answer: &mut Wanted, namespace: &str, grants: &Grants) {
    account::authorize(answer);
    binding::authorize(answer, namespace, grants);
    secret::authorize(answer, grants);

    let more = answer.problems.len().saturating_sub(MOST_PROBLEMS);
    let shown = answer.problems.iter().take(MOST_PROBLEMS);
    answer.problems = shown.map(|problem| printable(problem)).collect();
    if more > 0 {
        answer.problems.push(format!("and {more} more problems"));
    }
}

/// The changes that make a namespace what the policies have decided together.
pub fn plan(decision: &Decision, results: &Results, grants: &Grants, snapshot: &Snapshot) -> Plan {
    if snapshot.namespace.is_too_large {
        return plan_too_large(decision, results, grants, snapshot);
    }
    plan_every_kind(decision, results, grants, snapshot)
}

/// The policies have answered without the namespace's labels, and one of those may forbid what they
/// want. So all access is withdrawn. Accounts cannot be made again as they were, so they stay.
fn plan_too_large(
    decision: &Decision,
    results: &Results,
    grants: &Grants,
    snapshot: &Snapshot,
) -> Plan {
    let why = format!(
        "the namespace has over {MOST_ENTRIES} labels or annotations, or {} KiB of labels, so it \
         is out of every policy's scope; remove some",
        MOST_BYTES >> 10
    );
    let mut nothing = Wanted::out_of_scope(why.clone());
    nothing.protected.accounts = true;
    let mut all = Vec::new();
    for policy in &results.all {
        let is_replaced = policy.answer.is_some() && !policy.is_withdrawn;
        let answer = if is_replaced { Some(&nothing) } else { policy.answer };
        all.push(PolicyResult { owner: policy.owner.clone(), answer, ..*policy });
    }

    // Pods need `default`, whatever else was wanted.
    let mut wanted = Wanted::default();
    if decision.wanted.account(DEFAULT_ACCOUNT).is_some_and(|default| default.create) {
        let name = DEFAULT_ACCOUNT.to_owned();
        wanted.accounts.push(WantedAccount { name, create: true, ..WantedAccount::default() });
    }
    let notes = vec![Note::new(Reason::PolicyProblem, why)];
    let decision = Decision { wanted: wanted.into(), notes };
    plan_every_kind(&decision, &Results { all, peers: results.peers }, grants, snapshot)
}

fn plan_every_kind(
    decision: &Decision,
    results: &Results,
    grants: &Grants,
    snapshot: &Snapshot,
) -> Plan {
    let wanted = &*decision.wanted;
    let mut planner =
        Planner { decision: wanted, results, grants, snapshot, plan: Plan::default() };
    for policy in &results.all {
        for problem in policy.answer.iter().flat_map(|answer| &answer.problems) {
            let note = Note::new(Reason::PolicyProblem, problem);
            planner.plan.notes.push(note.of(&results.shown([policy.name()])));
        }
    }
    // In the order of the writes. Accounts are what pods wait for.
    account::plan(&mut planner);
    owned::plan(binding::wanted(wanted, snapshot), &mut planner);
    owned::plan(secret::wanted(&mut planner), &mut planner);

    let mut plan = planner.plan;
    plan.changes.sort_by_key(|change| !change.goes_first);
    plan.notes.extend_from_slice(&decision.notes);
    plan.notes.sort_by_key(|note| note.reason);
    plan
}

/// A hash of all that a write could be for, other than a repair. `None` if only a bare `default` is
/// wanted, whose repair is no news.
pub fn goal(snapshot: &Snapshot, wanted: &Wanted) -> Option<u64> {
    let Wanted { accounts, bindings, secrets, .. } = wanted;
    if bindings.is_empty() && secrets.is_empty() && accounts.iter().all(is_bare_default) {
        return None;
    }
    let others_accounts: Vec<&String> = (snapshot.all::<ServiceAccount>().iter())
        .filter(|account| !account.fields.created_by_us())
        .map(|account| &account.meta.uid)
        .collect();
    let source_versions: Vec<Option<u64>> = (snapshot.sources.iter())
        .map(|(_, source)| source.as_ref().map(|source| source.meta.version))
        .collect();
    let namespace = &snapshot.namespace.meta.uid;
    Some(hash((namespace, accounts, bindings, secrets, others_accounts, source_versions)))
}

fn is_bare_default(account: &WantedAccount) -> bool {
    account.name == DEFAULT_ACCOUNT
        && account.roles.is_empty()
        && account.labels.is_empty()
        && account.annotations.is_empty()
        && account.pull_secrets.is_empty()
        && account.automount.is_none()
}
