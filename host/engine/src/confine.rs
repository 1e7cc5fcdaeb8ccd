//! Takes out of an answer what the policy's boundary does not allow. The rest of it stands.
//!
//! This comes before the controller's own grants are checked, so that a team is told what to ask its
//! operator for, and learns nothing of what other teams are granted.

use crate::model::limits::{MOST_BYTES_OF_A_TEAM, size_of_entry};
use crate::model::{Boundary, Grants, ResourceName, Spelt, Wanted, WantedAccount, WantedManifest};

pub fn confine(answer: &mut Wanted, namespace: &str, boundary: &Boundary, grants: &Grants) {
    confine_accounts(answer, boundary);
    confine_bindings(answer, namespace, boundary);
    confine_copies(answer, boundary);
    confine_objects(answer, boundary, grants);
}

fn confine_accounts(answer: &mut Wanted, boundary: &Boundary) {
    for account in &mut answer.accounts {
        let name = &account.name;
        for role in account.roles.extract_if(.., |role| !boundary.allows_role(role)) {
            let what = format!("binding {role} to account {name}");
            answer.problems.push(refusal(&what, "roles", &role));
        }
        for key in account.annotations.keys().filter(|key| !boundary.allows_annotation(key)) {
            let what = format!("annotation {key} of account {name}");
            answer.problems.push(refusal(&what, "accountAnnotations", key));
        }
        account.annotations.retain(|key| boundary.allows_annotation(key));

        if size_of_fields(account) > MOST_BYTES_OF_A_TEAM {
            answer.problems.push(format!(
                "the labels, annotations and pull secrets of account {name} are refused: a policy \
                 with a boundary may set {} KiB of them; set fewer",
                MOST_BYTES_OF_A_TEAM >> 10
            ));
            answer.protected.keep_fields_by_name(WantedAccount {
                name: name.clone(),
                labels: std::mem::take(&mut account.labels),
                annotations: std::mem::take(&mut account.annotations),
                pull_secrets: std::mem::take(&mut account.pull_secrets),
                ..WantedAccount::default()
            });
        }
    }
}

fn size_of_fields(account: &WantedAccount) -> usize {
    let metadata = account.labels.pairs().iter().chain(account.annotations.pairs());
    let of_metadata = metadata.map(|(key, value)| size_of_entry(key, value));
    let of_pull_secrets = account.pull_secrets.iter().map(|name| size_of_entry(name, ""));
    of_metadata.chain(of_pull_secrets).sum()
}

fn confine_bindings(answer: &mut Wanted, namespace: &str, boundary: &Boundary) {
    for binding in answer.bindings.extract_if(.., |binding| !boundary.allows_role(&binding.role)) {
        let what = format!("binding {} of {}", binding.name, binding.role);
        answer.problems.push(refusal(&what, "roles", &binding.role));
    }
    for binding in &mut answer.bindings {
        let subjects = &mut binding.subjects;
        for subject in subjects.extract_if(.., |one| !boundary.allows_subject(one, namespace)) {
            let what = format!("subject {subject} of binding {}", binding.name);
            answer.problems.push(refusal(&what, "subjects", &subject));
        }
    }
}

fn confine_copies(answer: &mut Wanted, boundary: &Boundary) {
    let Wanted { secrets, config_maps, problems, .. } = answer;
    for copy in secrets.extract_if(.., |copy| !boundary.allows_secret(&copy.source, &copy.name)) {
        let what = format!("copying {} as Secret {}", copy.source, copy.name);
        problems.push(refusal(&what, "secrets", &copy.source));
    }
    for copy in
        config_maps.extract_if(.., |copy| !boundary.allows_config_map(&copy.source, &copy.name))
    {
        let what = format!("copying {} as ConfigMap {}", copy.source, copy.name);
        problems.push(refusal(&what, "configMaps", &copy.source));
    }
}

fn confine_objects(answer: &mut Wanted, boundary: &Boundary, grants: &Grants) {
    for object in answer.objects.extract_if(.., |object| !may_be_listed(object, boundary, grants)) {
        let resource = ResourceName::guessed_from(&object.kind, object.group());
        let what = format!("{} {}", object.kind, object.name);
        answer.problems.push(refusal(&what, "resources", &resource));
    }
}

/// Only the cluster knows a custom kind's plural, so the planner has the last word on those.
fn may_be_listed(object: &WantedManifest, boundary: &Boundary, grants: &Grants) -> bool {
    let guess = ResourceName::guessed_from(&object.kind, object.group());
    if guess.may_be_custom() && !grants.is_offline {
        let mut listed = boundary.resources.iter();
        return listed
            .any(|Spelt(grant)| grant.resource.group == guess.group && grant.covers(&object.name));
    }
    boundary.allows_object(&guess, &object.name)
}

/// `entry` is what the boundary's `field` lacks.
fn refusal(what: &str, field: &str, entry: &impl ToString) -> String {
    format!("{what} is refused: {}", Boundary::advice(field, entry))
}
