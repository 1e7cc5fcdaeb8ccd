//! What may not or cannot be bound.

use super::Binding;
use super::content::{NAME_PREFIX, metadata_of};
use crate::kinds::account::checks::{check_size, validate_fields};
use crate::model::names::is_rbac_name;
use crate::model::{
    Grants, KeptBinding, Role, Setting, Subject, Wanted, WantedAccount, WantedBinding, distinct,
};
use jiff::Timestamp;

const MOST_SUBJECTS: usize = 1000;

/// Takes out the roles, subjects and bindings that are refused, and adds a problem for each.
pub(crate) fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants) {
    // A refused role costs only its binding: without the account, pods could not start at all.
    for WantedAccount { name, roles, .. } in &mut decision.accounts {
        distinct(roles);
        roles.retain(|role| {
            let Err(why) = check_role(role, grants) else { return true };
            decision.problems.push(format!("binding {role} to account {name} is refused: {why}"));
            false
        });
    }
    let mut asked_for = std::mem::take(&mut decision.bindings);
    asked_for.sort_by(|a, b| a.name.cmp(&b.name));
    for binding in asked_for {
        authorize_named(binding, decision, namespace, grants);
    }
}

/// Puts back in the decision as much of the binding as is allowed.
fn authorize_named(
    mut binding: WantedBinding,
    decision: &mut Wanted,
    namespace: &str,
    grants: &Grants,
) {
    let WantedBinding { name, role, subjects, .. } = &mut binding;
    if let Err(why) = check_role(role, grants) {
        decision.problems.push(format!("binding {name} of {role} is refused: {why}"));
        return;
    }
    distinct(subjects);
    subjects.retain(|subject| {
        let Err(why) = check_subject(subject, namespace, grants) else { return true };
        decision.problems.push(format!("subject {subject} of binding {name} is refused: {why}"));
        false
    });
    let is_repeated = decision.bindings.last().is_some_and(|last| last.name == *name);
    let verdict = if is_repeated {
        Err("it is listed twice".to_owned())
    } else {
        validate(&binding, namespace)
    };
    if let Err(why) = verdict {
        let WantedBinding { name, role, subjects, expires_at, .. } = binding;
        decision.problems.push(format!("binding {name:?} is refused: {why}"));
        let kept = KeptBinding { name, role: Some(role), subjects: Some(subjects), expires_at };
        decision.protected.bindings.push(kept);
    } else if !binding.subjects.is_empty() {
        decision.bindings.push(binding);
    }
}

fn check_role(role: &Role, grants: &Grants) -> Result<(), String> {
    if !role.has_valid_name() {
        return Err("it is not a valid role name".to_owned());
    }
    if !grants.allows(role) {
        return Err(grants.how_to_permit(Setting::ROLE, role));
    }
    Ok(())
}

fn check_subject(subject: &Subject, namespace: &str, grants: &Grants) -> Result<(), String> {
    if !subject.is_valid() {
        return Err("it is not a valid name".to_owned());
    }
    if grants.allows_subject(subject, namespace) {
        return Ok(());
    }
    let fix = grants.how_to_permit(Setting::SUBJECT, subject);
    match grants.subjects.iter().find(|grant| grant.reaches(subject)) {
        Some(grant) => Err(format!(
            "it has nothing where the grant {grant} has a *, so a variable was probably empty, or \
             Flux's substitution blanked a ${{...}} in the policy; if the name is right, {fix}"
        )),
        None => Err(fix),
    }
}

fn validate(binding: &WantedBinding, namespace: &str) -> Result<(), String> {
    if !is_rbac_name(&binding.name) || binding.name.starts_with(NAME_PREFIX) {
        return Err(
            "a name has at most 253 characters, no '/' or '%', and does not start with sakeeper:"
                .into(),
        );
    }
    if binding.subjects.len() > MOST_SUBJECTS {
        return Err(format!("it has over {MOST_SUBJECTS} subjects; use a group"));
    }
    validate_fields(&metadata_of(binding))?;
    match Binding::named(binding, namespace, Timestamp::UNIX_EPOCH).fields {
        Some(fields) => check_size(&fields, 0),
        None => Ok(()),
    }
}
