//! Hands bindings to the one planner for owned kinds, and adds what is particular to access.

use super::{RoleBinding, access, wanted};
use crate::kinds::owned::{self, Content};
use crate::model::Wanted;
use crate::planning::Planner;
use std::collections::HashMap;
use std::sync::Arc;

pub(crate) fn plan(planner: &mut Planner) {
    let snapshot = planner.snapshot;
    let existing = snapshot.all::<RoleBinding>();
    let earlier_changes = planner.plan.changes.len();
    owned::plan(
        existing.iter().map(Arc::as_ref),
        wanted::wanted(planner.decision, snapshot),
        planner,
    );

    let mut changes = planner.plan.changes.split_off(earlier_changes);
    if !changes.is_empty() {
        let wanted = wanted::wanted(planner.decision, snapshot);
        let by_name: HashMap<_, _> =
            wanted.iter().map(|object| (&object.name, &object.content)).collect();
        for change in &mut changes {
            let wanted = by_name.get(&change.object.name).copied();
            access::describe(change, wanted, planner);
        }
    }
    planner.plan.changes.append(&mut changes);

    // A binding that a problem or a hold keeps is not wanted, and still has to expire.
    let answers = planner.results.all.iter().filter_map(|policy| policy.answer);
    let of_answers = answers.flat_map(Wanted::expiries);
    let of_existing = existing.iter().filter_map(|binding| binding.content.expires_at());
    planner.plan.next_expiry =
        of_answers.chain(of_existing).filter(|time| *time > snapshot.now).min();
}
