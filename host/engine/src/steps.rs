//! The steps that go through every kind. This is the one place in the engine that lists them.

use crate::compose::Decision;
use crate::kinds::{SecretCopy, ServiceAccount, account, binding, object, owned, secret};
use crate::model::{DEFAULT_ACCOUNT, Grants, Note, Reason, Wanted, WantedAccount, hash, printable};
use crate::objects::Snapshot;
use crate::planning::{Plan, Planner, Results};
use std::sync::Arc;

const MOST_PROBLEMS: usize = 100;

/// Takes out of one policy's answer what may not be written, and adds a problem for each.
pub fn authorize(answer: &mut Wanted, namespace: &str, grants: &Grants) {
    account::authorize(answer);
    binding::authorize(answer, namespace, grants);
    secret::authorize(answer, grants);
    object::authorize(answer, namespace, grants);
    answer.skipped.truncate(MOST_PROBLEMS);

    let more = answer.problems.len().saturating_sub(MOST_PROBLEMS);
    let shown = answer.problems.iter().take(MOST_PROBLEMS);
    answer.problems = shown.map(|problem| printable(problem)).collect();
    if more > 0 {
        answer.problems.push(format!("and {more} more problems"));
    }
}

/// The changes that make a namespace what the policies have decided together.
pub fn plan(decision: &Decision, results: &Results, grants: &Grants, snapshot: &Snapshot) -> Plan {
    let wanted = &*decision.wanted;
    let mut planner =
        Planner { decision: wanted, results, grants, snapshot, plan: Plan::default() };
    for policy in &results.all {
        for problem in policy.answer.iter().flat_map(|answer| &answer.problems) {
            let note = Note::new(Reason::PolicyProblem, problem);
            planner.plan.notes.push(note.of(&results.shown([policy.name()])));
        }
        for skipped in policy.answer.iter().flat_map(|answer| &answer.skipped) {
            let note = Note::new(Reason::Protected, skipped);
            planner.plan.notes.push(note.of(&results.shown([policy.name()])));
        }
    }
    // In the order of the writes, but for those that go first. Accounts are what pods wait for.
    account::plan(&mut planner);
    let copies = snapshot.all::<SecretCopy>().iter().map(Arc::as_ref);
    owned::plan(copies, secret::wanted(&mut planner), &mut planner);
    object::plan(&mut planner);
    binding::plan(&mut planner);

    let mut plan = planner.plan;
    plan.changes.sort_by_key(|change| !change.goes_first);
    plan.notes.extend_from_slice(&decision.notes);
    plan.notes.sort_by_key(|note| note.reason);
    plan
}

/// A hash of all that a write could be for, other than a repair. `None` if only a bare `default` is
/// wanted, whose repair is no news.
pub fn goal(snapshot: &Snapshot, wanted: &Wanted) -> Option<u64> {
    let Wanted { accounts, bindings, secrets, config_maps, objects, .. } = wanted;
    let owns_nothing =
        bindings.is_empty() && secrets.is_empty() && config_maps.is_empty() && objects.is_empty();
    if owns_nothing && accounts.iter().all(is_bare_default) {
        return None;
    }
    let others_accounts: Vec<&String> = (snapshot.all::<ServiceAccount>().iter())
        .filter(|account| !account.fields.created_by_us())
        .map(|account| &account.meta.uid)
        .collect();
    let mut source_versions: Vec<Option<u64>> = (snapshot.sources.iter())
        .map(|(_, source)| source.as_ref().map(|source| source.meta.version))
        .collect();
    for (_, source) in &snapshot.config_map_sources {
        source_versions.push(source.as_ref().map(|source| source.meta.version));
    }
    let namespace = &snapshot.namespace.meta.uid;
    let owned = (bindings, secrets, config_maps, objects, snapshot.kinds.len());
    Some(hash((namespace, accounts, owned, others_accounts, source_versions)))
}

fn is_bare_default(account: &WantedAccount) -> bool {
    account.name == DEFAULT_ACCOUNT
        && account.roles.is_empty()
        && account.labels.is_empty()
        && account.annotations.is_empty()
        && account.pull_secrets.is_empty()
        && account.automount.is_none()
}
