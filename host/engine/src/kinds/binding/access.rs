//! Who gains and who loses which role by a change to a binding, and why. It is for the log and for plans.

use super::content::account_of;
use super::{Binding, RoleBinding};
use crate::kinds::owned::{Claim, Content};
use crate::model::{Boundary, Owner, PolicyName, Role, Subject, Wanted};
use crate::objects::{AccessChange, Action, Change, Field};
use crate::planning::Planner;
use serde::Deserialize;

/// Fills in [`Change::access`], and says in a deletion's edits what goes with it.
pub(super) fn describe(change: &mut Change, wanted: Option<&Binding>, planner: &Planner) {
    let namespace = planner.snapshot.name();
    let before = planner.snapshot.get::<RoleBinding>(&change.object.name);
    let had = before.map_or(&[][..], |before| &before.content.subjects);
    let will_have = match &change.action {
        Action::Create(body) | Action::Update(_, body) if body.get("subjects").is_some() => {
            Vec::<Subject>::deserialize(&body["subjects"]).unwrap_or_default()
        }
        // We take the finalizers off only a binding that is deleted already, which then goes.
        _ if change.edits.iter().any(|edit| edit.field == Field::Finalizers) => Vec::new(),
        Action::Delete(_) => Vec::new(),
        Action::Create(_) | Action::Update(..) => return,
    };

    if let Some(before) = before {
        for subject in had.iter().filter(|subject| will_have.binary_search(subject).is_err()) {
            let reason = why_revoked(before, subject, wanted, planner);
            change.access.push(AccessChange {
                is_grant: false,
                subject: subject.clone(),
                role: before.content.role.clone(),
                policies: names_of(&before.owners),
                reason,
            });
        }
        if matches!(change.action, Action::Delete(_)) {
            change.edits = before.content.describe_deletion(namespace).edits;
        }
    }
    if let Some(wanted) = wanted {
        let name = &change.object.name;
        let owners =
            planner.results.wanting(|answer| reason_in(answer, name, &wanted.role).is_some());
        let mut answers = planner.results.all.iter().filter_map(|policy| policy.answer);
        let reason =
            answers.find_map(|answer| reason_in(answer, name, &wanted.role)).unwrap_or_default();
        for subject in will_have.iter().filter(|subject| had.binary_search(subject).is_err()) {
            change.access.push(AccessChange {
                is_grant: true,
                subject: subject.clone(),
                role: wanted.role.clone(),
                policies: names_of(&owners),
                reason: reason.to_owned(),
            });
        }
    }
}

fn names_of(owners: &[Owner]) -> Vec<PolicyName> {
    owners.iter().map(|owner| owner.name.clone()).collect()
}

/// Why an answer wants the binding of this name and role, if it does.
pub fn reason_in<'a>(answer: &'a Wanted, name: &str, role: &Role) -> Option<&'a str> {
    if let Some(account) = account_of(name) {
        let wanted = answer.account(account).filter(|wanted| wanted.roles.contains(role))?;
        return Some(&wanted.reason);
    }
    let index = answer.bindings.binary_search_by(|binding| binding.name.as_str().cmp(name)).ok()?;
    let wanted = answer.bindings.get(index).filter(|wanted| wanted.role == *role)?;
    Some(&wanted.reason)
}

fn why_revoked(
    before: &RoleBinding,
    subject: &Subject,
    wanted: Option<&Binding>,
    planner: &Planner,
) -> String {
    let namespace = planner.snapshot.name();
    let name = &before.meta.name;
    let binding = &before.content;
    let is_within = |boundary: &Boundary| binding.is_within(boundary, subject, namespace, name);
    let owners = planner.results.all.iter().filter(|policy| before.owners.contains(&policy.owner));
    let out_of_scope = owners.filter_map(|policy| policy.answer?.out_of_scope.as_ref()).next();

    let why = if before.claim == Claim::Ours && !binding.has_recorded(subject, namespace, name) {
        "someone else added it"
    } else if let Some(time) = before.expired_at(planner) {
        return format!("it expired at {time}");
    } else if !planner.grants.allows(&binding.role)
        || !planner.grants.allows_subject(subject, namespace)
    {
        "the controller is no longer granted it"
    } else if planner.results.is_out_of_bounds(&before.owners, is_within) {
        "it is outside the policy's boundary"
    } else if wanted.is_some_and(|wanted| wanted.role != binding.role) {
        "the binding gets another role"
    } else if let Some(reason) = out_of_scope {
        return format!("the policy no longer serves the namespace: {reason}");
    } else {
        "no policy wants it any more"
    };
    why.to_owned()
}
