//! A guest's decision, in the host's own types.

use super::wit;
use crate::model::{
    KeptBinding, Protected, Role, RuleResult, StringMap, Subject, Wanted, WantedAccount,
    WantedBinding, WantedSecret, printable,
};

pub fn wanted(all: wit::Wanted, namespace: &str) -> Wanted {
    let mut protected = Protected::default();
    protected.accounts = !all.problems.is_empty();
    let mut problems = Vec::new();
    for wit::Problem { message, keeps } in all.problems {
        problems.push(message);
        keeps.into_iter().for_each(|kept| keep(&mut protected, kept, namespace));
    }
    let mut rules = Vec::new();
    for wit::WantedObject { api_version, kind, name, fields, reason } in all.others {
        if api_version.starts_with("sakeeper.dev/") && kind == "Rule" {
            let RuleResult { applies, remarks, .. } =
                serde_json::from_str(&fields).unwrap_or_default();
            let remarks = remarks.iter().map(|it| printable(it)).collect();
            rules.push(RuleResult {
                name: printable(&name),
                applies,
                reason: printable(&reason),
                remarks,
            });
        } else {
            problems
                .push(format!("{kind} {name} is refused: this sakeeper does not manage that kind"));
        }
    }
    let binding = |it: wit::WantedBinding| WantedBinding {
        name: it.name,
        role: role(it.role),
        subjects: subjects(it.subjects, namespace),
        labels: it.labels.into(),
        annotations: it.annotations.into(),
        reason: printable(&it.reason),
    };
    let secret = |wit::WantedSecret { name, source, reason }| WantedSecret {
        name,
        source,
        reason: printable(&reason),
    };
    Wanted {
        out_of_scope: None,
        accounts: all.accounts.into_iter().map(account).collect(),
        bindings: all.bindings.into_iter().map(binding).collect(),
        secrets: all.secrets.into_iter().map(secret).collect(),
        problems,
        protected,
        rules,
    }
}

fn subjects(all: Vec<wit::Subject>, namespace: &str) -> Vec<Subject> {
    let subject = |subject| match subject {
        wit::Subject::User(name) => Subject::new("User", name, None, namespace),
        wit::Subject::Group(name) => Subject::new("Group", name, None, namespace),
        wit::Subject::ServiceAccount(it) => {
            Subject::new("ServiceAccount", it.name, it.namespace, namespace)
        }
    };
    all.into_iter().map(subject).collect()
}

fn keep(protected: &mut Protected, kept: wit::Kept, namespace: &str) {
    let keys = |keys: Vec<String>| {
        StringMap::from(Vec::from_iter(keys.into_iter().map(|key| (key, String::new()))))
    };
    match kept {
        wit::Kept::Everything => protected.everything = true,
        wit::Kept::Fields(it) => protected.keep_fields(WantedAccount {
            name: it.account,
            labels: keys(it.label_keys),
            annotations: keys(it.annotation_keys),
            pull_secrets: it.image_pull_secrets,
            automount: it.automount_token.then_some(true),
            roles: it.roles.into_iter().map(role).collect(),
            ..WantedAccount::default()
        }),
        wit::Kept::Binding(it) => protected.bindings.push(KeptBinding {
            name: it.name,
            role: it.role.map(role),
            subjects: it.subjects.map(|all| subjects(all, namespace)),
        }),
        wit::Kept::Secret(it) => protected.secrets.push((it.name, it.source)),
        // We have made none.
        wit::Kept::Other(_) => {}
    }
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
