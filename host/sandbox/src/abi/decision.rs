//! A guest's decision, in the host's own types.

use super::bindings::wit;
use super::others::{self, CONFIG_MAP_COPY};
use sakeeper_engine::model::{
    KeptBinding, Protected, Role, StringMap, Subject, Wanted, WantedAccount, WantedBinding,
    WantedCopy, printable,
};

pub fn wanted(all: wit::Wanted, namespace: &str) -> Wanted {
    let mut protected = Protected::default();
    protected.accounts = !all.problems.is_empty();
    let mut problems = Vec::new();
    for wit::Problem { message, keeps } in all.problems {
        problems.push(message);
        for kept in keeps {
            keep(&mut protected, kept, namespace);
        }
    }
    let mut decision = Wanted {
        accounts: all.accounts.into_iter().map(account).collect(),
        bindings: all.bindings.into_iter().map(|given| binding(given, namespace)).collect(),
        secrets: all.secrets.into_iter().map(secret).collect(),
        problems,
        protected,
        ..Wanted::default()
    };
    for object in all.others {
        others::add(object, namespace, &mut decision);
    }
    decision
}

fn binding(binding: wit::WantedBinding, namespace: &str) -> WantedBinding {
    WantedBinding {
        name: binding.name,
        role: role(binding.role),
        subjects: subjects(binding.subjects, namespace),
        labels: binding.labels.into(),
        annotations: binding.annotations.into(),
        expires_at: None,
        reason: printable(&binding.reason),
    }
}

fn secret(secret: wit::WantedSecret) -> WantedCopy {
    WantedCopy {
        name: secret.name,
        source: secret.source,
        reason: printable(&secret.reason),
        ..WantedCopy::default()
    }
}

fn subjects(all: Vec<wit::Subject>, namespace: &str) -> Vec<Subject> {
    let subject = |subject| match subject {
        wit::Subject::User(name) => Subject::new("User", name, None, namespace),
        wit::Subject::Group(name) => Subject::new("Group", name, None, namespace),
        wit::Subject::ServiceAccount(account) => {
            Subject::new("ServiceAccount", account.name, account.namespace, namespace)
        }
    };
    all.into_iter().map(subject).collect()
}

fn keep(protected: &mut Protected, kept: wit::Kept, namespace: &str) {
    match kept {
        wit::Kept::Everything => protected.everything = true,
        wit::Kept::Fields(fields) => protected.keep_fields(WantedAccount {
            name: fields.account,
            labels: with_empty_values(fields.label_keys),
            annotations: with_empty_values(fields.annotation_keys),
            pull_secrets: fields.image_pull_secrets,
            automount: fields.automount_token.then_some(true),
            roles: fields.roles.into_iter().map(role).collect(),
            ..WantedAccount::default()
        }),
        wit::Kept::Binding(binding) => protected.bindings.push(KeptBinding {
            name: binding.name,
            role: binding.role.map(role),
            subjects: binding.subjects.map(|all| subjects(all, namespace)),
            expires_at: None,
        }),
        wit::Kept::Secret(secret) => protected.secrets.push((secret.name, secret.source)),
        wit::Kept::Other(copy) if copy.kind == CONFIG_MAP_COPY => {
            protected.config_maps.push(copy.name)
        }
        wit::Kept::Other(object) => protected.objects.push((object.kind, object.name)),
    }
}

fn with_empty_values(keys: Vec<String>) -> StringMap {
    let pairs: Vec<_> = keys.into_iter().map(|key| (key, String::new())).collect();
    pairs.into()
}

fn role(role: wit::Role) -> Role {
    match role {
        wit::Role::ClusterRole(name) => Role::ClusterRole(name),
        wit::Role::Role(name) => Role::Role(name),
    }
}

fn account(account: wit::WantedAccount) -> WantedAccount {
    WantedAccount {
        name: account.name,
        create: account.create,
        labels: account.labels.into(),
        annotations: account.annotations.into(),
        pull_secrets: account.image_pull_secrets,
        automount: account.automount_token,
        roles: account.roles.into_iter().map(role).collect(),
        reason: printable(&account.reason),
    }
}
