//! `sakeeper:policy@2.0.0`.

use crate::model::{
    AccountInput, KeptBinding, Keys, RuleResult, StringMap, Subject, WantedBinding, WantedSecret,
};

wasmtime::component::bindgen!({ path: "wit/2.0.0", world: "policy", imports: { default: trappable } });
shared_items!();

pub const VERSION: &str = "2.0.0";

impl Adapter for PolicyPre<Instance> {
    fn version(&self) -> &'static str {
        VERSION
    }

    fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>> {
        start(self, store)?.sakeeper_policy_decide().call_configure(store, json)
    }

    fn describe(
        &self,
        store: &mut Store,
        prepared: Option<&[u8]>,
    ) -> Result<(Description, Inputs)> {
        let (policy, prepared) = (start(self, store)?, prepared.map(Vec::from));
        let wit::Description { name, version, scope, inputs } =
            policy.sakeeper_policy_decide().call_describe(store, prepared.as_ref())?;
        let inputs = inputs.map(|it| Inputs {
            namespace_labels: Keys::new(it.namespace_labels),
            namespace_annotations: Keys::new(it.namespace_annotations),
            accounts: match it.accounts {
                wit::AccountInput::Unread => AccountInput::Unread,
                wit::AccountInput::Together => AccountInput::Together,
                wit::AccountInput::Batched => AccountInput::Batched,
            },
            account_labels: Keys::new(it.account_labels),
            account_annotations: Keys::new(it.account_annotations),
        });
        Ok((description(&name, &version, scope), inputs.unwrap_or_default()))
    }

    fn evaluate(&self, store: &mut Store, request: Request) -> Result<Wanted> {
        let Request { prepared, inputs, namespace, existing, batch, limits, output, explain } =
            request;
        let existing = existing.iter().map(|account| wit::ExistingAccount {
            name: account.name.clone(),
            labels: account.labels.pairs().to_vec(),
            annotations: account.annotations.pairs().to_vec(),
        });
        let request = wit::Request {
            namespace: wit::Namespace {
                name: namespace.meta.name.clone(),
                labels: inputs.namespace_labels.pick(&namespace.labels),
                annotations: inputs.namespace_annotations.pick(&namespace.annotations),
            },
            existing: existing.collect(),
            batch: batch.cloned().map(|it| wit::Batch { start: it.start, end: it.end }),
            limits: wit::Limits {
                fuel: limits.max_fuel,
                memory: limits.max_memory.0 as u64,
                decision_size: output.0 as u64,
                accounts: limits.max_accounts.try_into().unwrap_or(u32::MAX),
            },
            extensions: Vec::from_iter(explain.then(|| ("explain".into(), "true".into()))),
        };
        let policy = start(self, store)?;
        Ok(match policy.sakeeper_policy_decide().call_evaluate(store, prepared, &request)? {
            wit::Decision::OutOfScope(why) => Wanted::out_of_scope(printable(&why)),
            wit::Decision::InScope(all) => wanted(all, &namespace.meta.name),
        })
    }
}

fn wanted(all: wit::Wanted, namespace: &str) -> Wanted {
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
