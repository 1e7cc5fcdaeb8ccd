//! A policy deletes no guardrail from a namespace that lacks another of that kind which it wants.
//!
//! Say a version renames the NetworkPolicy `deny` to `deny-all`. If `deny-all` cannot be created in
//! one namespace, deleting `deny` would open it. So `deny` stays there until `deny-all` exists.

use super::content::Object;
use crate::model::names::matches;
use crate::model::{Wanted, WantedManifest};
use crate::objects::{Action, Change, WatchedKind};
use crate::planning::Planner;

/// For the changes from the index `first` on, which like `found` are of this kind.
pub(super) fn delay_deletions(
    planner: &mut Planner,
    first: usize,
    watched: &WatchedKind,
    found: &[&Object],
) {
    let namespace = planner.snapshot.name();
    let is_deletion = |change: &&mut Change| matches!(change.action, Action::Delete(_));
    for change in planner.plan.changes[first..].iter_mut().filter(is_deletion) {
        // What the operator revokes, by a grant or a boundary, counts for no policy and never waits.
        let policies = planner.results.all.iter();
        let deleting = policies.filter(|policy| change.counts_for.contains(policy.name()));
        let mut answers = deleting.filter_map(|policy| policy.answer);
        change.awaits_a_successor =
            answers.any(|answer| lacks_one(answer, namespace, watched, found));
    }
}

/// Whether an object is missing that the answer wants, or that a problem kept it from working out.
fn lacks_one(answer: &Wanted, namespace: &str, watched: &WatchedKind, found: &[&Object]) -> bool {
    let kind = watched.kind;
    let is_missing = |name: &str| !found.iter().any(|object| matches(name, &object.meta.name));
    let is_the_tenants = |object: &WantedManifest| {
        object.if_not_present && (watched.is_taken)(namespace, &object.name)
    };
    let mut wanted = answer.objects.iter().filter(|object| object.is_of(kind.group, kind.name));
    let mut skipped = answer.protected.objects.iter();
    wanted.any(|object| is_missing(&object.name) && !is_the_tenants(object))
        || skipped.any(|(of_kind, name)| matches(of_kind, kind.name) && is_missing(name))
}
