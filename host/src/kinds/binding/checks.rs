//! What may not or cannot be bound.

use super::RoleBinding;
use crate::kinds::account::checks::{check_size, validate_fields};
use crate::kinds::distinct;
use crate::model::names::is_rbac_name;
use crate::model::{Grants, KeptBinding, Role, Wanted, WantedBinding, quoted};

const SUBJECTS: usize = 1000;

fn check_role(role: &Role, grants: &Grants) -> Result<(), String> {
    match role.has_valid_name() {
        true if grants.allows(role) => Ok(()),
        true => Err(format!("start sakeeper with --allow-role {} to permit it", quoted(role))),
        false => Err("it is not a valid role name".to_owned()),
    }
}

/// A refused role costs only its binding: without the account, pods could not start at all.
pub fn authorize_roles(Wanted { accounts, problems, .. }: &mut Wanted, grants: &Grants) {
    for account in accounts {
        distinct(&mut account.roles);
        account.roles.retain(|role| {
            let refusal =
                |why| format!("binding {role} to account {} is refused: {why}", account.name);
            check_role(role, grants).map_err(|why| problems.push(refusal(why))).is_ok()
        });
    }
}

pub fn authorize_named(decision: &mut Wanted, namespace: &str, grants: &Grants) {
    let Wanted { bindings, problems, protected, .. } = decision;
    bindings.sort_by(|a, b| a.name.cmp(&b.name));
    for mut binding in std::mem::take(bindings) {
        let WantedBinding { name, role, subjects, .. } = &mut binding;
        if let Err(why) = check_role(role, grants) {
            problems.push(format!("binding {name} of {role} is refused: {why}"));
            continue;
        }
        distinct(subjects);
        subjects.retain(|subject| {
            let why = match subject.is_valid() {
                true if grants.allows_subject(subject, namespace) => return true,
                true => {
                    format!("start sakeeper with --allow-subject {} to permit it", quoted(subject))
                }
                false => "it is not a valid name".to_owned(),
            };
            problems.push(format!("subject {subject} of binding {name} is refused: {why}"));
            false
        });
        let is_repeated = bindings.last().is_some_and(|last| last.name == *name);
        match if is_repeated {
            Err("it is listed twice".to_owned())
        } else {
            validate(&binding, namespace)
        } {
            Ok(()) => bindings.extend(Some(binding).filter(|binding| !binding.subjects.is_empty())),
            Err(why) => {
                let WantedBinding { name, role, subjects, .. } = binding;
                problems.push(format!("binding {name:?} is refused: {why}"));
                protected.bindings.push(KeptBinding {
                    name,
                    role: Some(role),
                    subjects: Some(subjects),
                });
            }
        }
    }
}

fn validate(binding: &WantedBinding, namespace: &str) -> Result<(), String> {
    if !is_rbac_name(&binding.name) || binding.name.starts_with(RoleBinding::NAME_PREFIX) {
        return Err(
            "a name has at most 253 characters, no '/' or '%', and does not start with sakeeper:"
                .into(),
        );
    }
    if binding.subjects.len() > SUBJECTS {
        return Err(format!("it has over {SUBJECTS} subjects; use a group"));
    }
    validate_fields(&super::wish::metadata(binding))?;
    check_size(&RoleBinding::wanted(binding, namespace).fields(namespace), 0)
}
