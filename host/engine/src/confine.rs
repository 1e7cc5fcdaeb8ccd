//! Takes out of an answer what the policy's boundary does not allow. The rest of it stands.
//!
//! This comes before the controller's own grants are checked, so that a team is told what to ask its
//! operator for, and learns nothing of what other teams are granted.

use crate::model::{Boundary, Grants, ResourceName, Spelt, Wanted, WantedManifest};

pub fn confine(answer: &mut Wanted, namespace: &str, boundary: &Boundary, grants: &Grants) {
    let mut refusals = Refusals(&mut answer.problems);
    for account in &mut answer.accounts {
        let name = &account.name;
        account.roles.retain(|role| {
            boundary.allows_role(role)
                || refusals.add(&format!("binding {role} to account {name}"), "roles", role)
        });
        for key in account.annotations.keys().filter(|key| !boundary.allows_annotation(key)) {
            refusals.add(&format!("annotation {key} of account {name}"), "accountAnnotations", key);
        }
        account.annotations.retain(|key| boundary.allows_annotation(key));
    }

    answer.bindings.retain(|binding| {
        let role = &binding.role;
        boundary.allows_role(role)
            || refusals.add(&format!("binding {} of {role}", binding.name), "roles", role)
    });
    for binding in &mut answer.bindings {
        let name = &binding.name;
        binding.subjects.retain(|subject| {
            boundary.allows_subject(subject, namespace)
                || refusals.add(
                    &format!("subject {subject} of binding {name}"),
                    "subjects",
                    subject,
                )
        });
    }

    answer.secrets.retain(|copy| {
        let what = format!("copying {} as Secret {}", copy.source, copy.name);
        boundary.allows_secret(&copy.source, &copy.name)
            || refusals.add(&what, "secrets", &copy.source)
    });
    answer.config_maps.retain(|copy| {
        let what = format!("copying {} as ConfigMap {}", copy.source, copy.name);
        boundary.allows_config_map(&copy.source, &copy.name)
            || refusals.add(&what, "configMaps", &copy.source)
    });
    answer.objects.retain(|object| {
        let resource = ResourceName::guessed_from(&object.kind, object.group());
        may_allow(boundary, object, &resource, grants)
            || refusals.add(&format!("{} {}", object.kind, object.name), "resources", &resource)
    });
}

/// Only the cluster knows a custom kind's plural, so the planner has the last word on those.
fn may_allow(
    boundary: &Boundary,
    object: &WantedManifest,
    guess: &ResourceName,
    grants: &Grants,
) -> bool {
    if guess.may_be_custom() && !grants.is_offline {
        let mut listed = boundary.resources.iter();
        return listed
            .any(|Spelt(grant)| grant.resource.group == guess.group && grant.covers(&object.name));
    }
    boundary.allows_object(guess, &object.name)
}

struct Refusals<'a>(&'a mut Vec<String>);

impl Refusals<'_> {
    /// It returns false, for "do not retain".
    fn add(&mut self, what: &str, field: &str, entry: &impl ToString) -> bool {
        self.0.push(format!("{what} is refused: {}", Boundary::advice(field, entry)));
        false
    }
}
