//! Converts a policy's decision to the types that `evaluate` returns.

use super::bindings::exports::sakeeper::policy::decide as wit;
use super::others;
use crate::v2::{Binding, CopyOptions, Decision, Kept, Problem, SecretCopy, Subject};
use crate::{Account, Role};

/// The rules' results are passed on only if the request asked to `explain`.
pub fn to_wit(decision: Decision, explain: bool) -> wit::Decision {
    if let Some(reason) = decision.out_of_scope {
        return wit::Decision::OutOfScope(reason);
    }
    let mut secrets = Vec::new();
    let mut others = Vec::new();
    for copy in decision.secrets {
        if copy.options == CopyOptions::default() {
            secrets.push(secret_to_wit(copy));
        } else {
            others.push(others::secret_to_wit(copy));
        }
    }
    let mut bindings = Vec::new();
    for binding in decision.bindings {
        match binding.expires_at {
            Some(time) => others.push(others::binding_to_wit(binding, time)),
            None => bindings.push(binding_to_wit(binding)),
        }
    }
    let mut problems = Vec::new();
    for problem in decision.problems {
        problems.push(problem_to_wit(problem, &mut others));
    }
    others.extend(decision.config_maps.into_iter().map(others::config_map_to_wit));
    others.extend(decision.objects.into_iter().map(others::object_to_wit));
    if explain {
        others.extend(decision.rules.into_iter().map(others::rule_to_wit));
    }
    wit::Decision::InScope(wit::Wanted {
        accounts: decision.accounts.into_iter().map(account_to_wit).collect(),
        bindings,
        secrets,
        others,
        problems,
    })
}

fn account_to_wit(account: Account) -> wit::WantedAccount {
    wit::WantedAccount {
        name: account.name,
        create: account.create,
        labels: account.labels.into_iter().collect(),
        annotations: account.annotations.into_iter().collect(),
        image_pull_secrets: account.image_pull_secrets,
        automount_token: account.automount_token,
        roles: account.roles.into_iter().map(role_to_wit).collect(),
        reason: account.reason,
    }
}

fn binding_to_wit(binding: Binding) -> wit::WantedBinding {
    wit::WantedBinding {
        name: binding.name,
        role: role_to_wit(binding.role),
        subjects: binding.subjects.into_iter().map(subject_to_wit).collect(),
        labels: binding.labels.into_iter().collect(),
        annotations: binding.annotations.into_iter().collect(),
        reason: binding.reason,
    }
}

fn secret_to_wit(copy: SecretCopy) -> wit::WantedSecret {
    wit::WantedSecret { name: copy.name, source: copy.source, reason: copy.reason }
}

fn role_to_wit(role: Role) -> wit::Role {
    match role {
        Role::ClusterRole(name) => wit::Role::ClusterRole(name),
        Role::Role(name) => wit::Role::Role(name),
    }
}

fn subject_to_wit(subject: Subject) -> wit::Subject {
    match subject {
        Subject::User(name) => wit::Subject::User(name),
        Subject::Group(name) => wit::Subject::Group(name),
        Subject::Account { namespace, name } => {
            wit::Subject::ServiceAccount(wit::AccountSubject { namespace, name })
        }
    }
}

/// The interface's record has no place for an expiry, so a binding that has one is added to `others`.
fn problem_to_wit(problem: Problem, others: &mut Vec<wit::WantedObject>) -> wit::Problem {
    let mut keeps = Vec::new();
    for kept in problem.keeps {
        if let Kept::Binding(binding) = &kept
            && let Some(time) = binding.expires_at
        {
            others.push(others::kept_binding_to_wit(binding, time));
        } else {
            keeps.push(kept_to_wit(kept));
        }
    }
    wit::Problem { message: problem.message, keeps }
}

fn kept_to_wit(kept: Kept) -> wit::Kept {
    match kept {
        Kept::Everything => wit::Kept::Everything,
        Kept::Fields(account) => wit::Kept::Fields(kept_fields_to_wit(account)),
        Kept::Values(account) => wit::Kept::Fields(kept_values_to_wit(account)),
        Kept::Binding(binding) => wit::Kept::Binding(wit::KeptBinding {
            name: binding.name,
            role: Some(role_to_wit(binding.role)),
            subjects: Some(binding.subjects.into_iter().map(subject_to_wit).collect()),
        }),
        Kept::Secret(copy) => {
            wit::Kept::Secret(wit::KeptSecret { name: copy.name, source: copy.source })
        }
        Kept::ConfigMap(copy) => {
            let kind = others::CONFIG_MAP_COPY.to_owned();
            wit::Kept::Other(wit::KeptObject { kind, name: copy.name })
        }
        Kept::Object(object) => {
            wit::Kept::Other(wit::KeptObject { kind: object.kind, name: object.name })
        }
    }
}

fn kept_fields_to_wit(account: Account) -> wit::KeptFields {
    wit::KeptFields {
        account: account.name,
        label_keys: account.labels.into_keys().collect(),
        annotation_keys: account.annotations.into_keys().collect(),
        image_pull_secrets: account.image_pull_secrets,
        automount_token: account.automount_token.is_some(),
        roles: account.roles.into_iter().map(role_to_wit).collect(),
    }
}

/// A key that is written `key=value` keeps the annotation only while it has that value.
fn kept_values_to_wit(account: Account) -> wit::KeptFields {
    let annotation_keys =
        account.annotations.iter().map(|(key, value)| format!("{key}={value}")).collect();
    wit::KeptFields {
        account: account.name,
        label_keys: Vec::new(),
        annotation_keys,
        image_pull_secrets: Vec::new(),
        automount_token: false,
        roles: account.roles.into_iter().map(role_to_wit).collect(),
    }
}
