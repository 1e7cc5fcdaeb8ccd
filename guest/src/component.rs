//! Joins a [`Policy`] to the generated bindings. Only `export_policy!` refers to this module.

use crate::selector::Test;
use crate::v2::*;
use bindings::exports::sakeeper::policy::decide as wit;
use bindings::sakeeper::policy::log;

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit/2.0.0", world: "policy", pub_export_macro: true });
}

/// The annotations in which the host passes an account's fields to a policy that asks for them.
const AUTOMOUNT: &str = "field.sakeeper.dev/automountServiceAccountToken";
const PULL_SECRETS: &str = "field.sakeeper.dev/imagePullSecrets";

pub trait Entry {
    type Policy: Policy;
    const NAME: &str;
    const VERSION: &str;
}

impl<E: Entry> wit::Guest for E {
    fn configure(settings: String) -> Result<Vec<u8>, String> {
        report_panics();
        crate::configure::<E::Policy>(&settings)?.prepare(settings)
    }

    fn describe(settings: Option<Vec<u8>>) -> wit::Description {
        report_panics();
        let policy = settings.map(|settings| restore::<E::Policy>(&settings));
        wit::Description {
            name: E::NAME.to_owned(),
            version: E::VERSION.to_owned(),
            scope: policy.and_then(Policy::selectors).map(|all| each(all, label_selector)),
            inputs: policy.map(|policy| inputs(policy.inputs())),
        }
    }

    fn evaluate(settings: Vec<u8>, asked: wit::Request) -> wit::Decision {
        report_panics();
        let request = Box::leak(Box::new(request(asked)));
        let decision = restore::<E::Policy>(&settings).evaluate(request);
        match decision.out_of_scope {
            Some(reason) => wit::Decision::OutOfScope(reason),
            None => wit::Decision::InScope(wit::Wanted {
                accounts: each(decision.accounts, wanted_account),
                bindings: each(decision.bindings, wanted_binding),
                secrets: each(decision.secrets, |SecretCopy { name, source, reason }| {
                    wit::WantedSecret { name, source, reason }
                }),
                others: if request.explain { each(decision.rules, rule) } else { Vec::new() },
                problems: each(decision.problems, |Problem { message, keeps }| wit::Problem {
                    message,
                    keeps: each(keeps, kept),
                }),
            }),
        }
    }
}

/// Leaked, because the instance is thrown away after this call.
fn restore<'a, P: Policy>(prepared: &[u8]) -> &'a P {
    match P::restore(prepared) {
        Ok(policy) => Box::leak(Box::new(policy)),
        Err(why) => {
            log::write(log::Level::Error, &format!("cannot restore the settings: {why}"));
            std::process::abort()
        }
    }
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        log::write(log::Level::Error, &format!("panicked{place}: {message}"));
    }));
}

pub(crate) fn write_log(level: crate::log::Level, message: &str) {
    let level = match level {
        crate::log::Level::Debug => log::Level::Debug,
        crate::log::Level::Info => log::Level::Info,
        crate::log::Level::Warn => log::Level::Warn,
    };
    log::write(level, message);
}

fn each<A, B>(all: Vec<A>, convert: impl FnMut(A) -> B) -> Vec<B> {
    all.into_iter().map(convert).collect()
}

fn inputs(mut inputs: Inputs) -> wit::Inputs {
    if inputs.account_fields {
        let keys = inputs.account_annotations.get_or_insert_with(|| ["*".to_owned()].into());
        keys.extend([AUTOMOUNT, PULL_SECRETS].map(String::from));
    }
    wit::Inputs {
        namespace_labels: inputs.namespace_labels.map(Vec::from_iter),
        namespace_annotations: inputs.namespace_annotations.map(Vec::from_iter),
        accounts: match inputs.accounts {
            AccountInput::Unread => wit::AccountInput::Unread,
            AccountInput::Together => wit::AccountInput::Together,
            AccountInput::Batched => wit::AccountInput::Batched,
        },
        account_labels: inputs.account_labels.map(Vec::from_iter),
        account_annotations: inputs.account_annotations.map(Vec::from_iter),
    }
}

fn request(request: wit::Request) -> Request {
    let wit::Request { namespace, existing, batch, limits, extensions } = request;
    let wit::Limits { fuel, memory, decision_size, accounts } = limits;
    Request {
        namespace: Namespace {
            name: namespace.name,
            labels: namespace.labels.into_iter().collect(),
            annotations: namespace.annotations.into_iter().collect(),
        },
        existing: each(existing, existing_account),
        batch: batch.map(|wit::Batch { start, end }| Batch { start, end }),
        limits: Limits { fuel, memory, decision_size, accounts },
        explain: extensions.iter().any(|(key, _)| key == "explain"),
    }
}

fn existing_account(account: wit::ExistingAccount) -> ExistingAccount {
    let mut annotations = crate::StringMap::from_iter(account.annotations);
    let secrets = annotations.remove(PULL_SECRETS);
    ExistingAccount {
        name: account.name,
        labels: account.labels.into_iter().collect(),
        image_pull_secrets: secrets.iter().flat_map(|it| it.split(',')).map(String::from).collect(),
        automount_token: annotations.remove(AUTOMOUNT).map(|it| it == "true"),
        annotations,
    }
}

fn rule(RuleResult { name, unmet, remarks }: RuleResult) -> wit::WantedObject {
    let remarks = serde_json::to_string(&remarks).unwrap_or_default();
    wit::WantedObject {
        api_version: "sakeeper.dev/v1alpha1".into(),
        kind: "Rule".into(),
        name,
        fields: format!(r#"{{"applies":{},"remarks":{remarks}}}"#, unmet.is_none()),
        reason: unmet.unwrap_or_default(),
    }
}

fn role(role: Role) -> wit::Role {
    match role {
        Role::ClusterRole(name) => wit::Role::ClusterRole(name),
        Role::Role(name) => wit::Role::Role(name),
    }
}

fn subject(subject: Subject) -> wit::Subject {
    match subject {
        Subject::User(name) => wit::Subject::User(name),
        Subject::Group(name) => wit::Subject::Group(name),
        Subject::Account { namespace, name } => {
            wit::Subject::ServiceAccount(wit::AccountSubject { namespace, name })
        }
    }
}

fn wanted_account(account: Account) -> wit::WantedAccount {
    wit::WantedAccount {
        name: account.name,
        create: account.create,
        labels: account.labels.into_iter().collect(),
        annotations: account.annotations.into_iter().collect(),
        image_pull_secrets: account.image_pull_secrets,
        automount_token: account.automount_token,
        roles: each(account.roles, role),
        reason: account.reason,
    }
}

fn wanted_binding(binding: Binding) -> wit::WantedBinding {
    wit::WantedBinding {
        name: binding.name,
        role: role(binding.role),
        subjects: each(binding.subjects, subject),
        labels: binding.labels.into_iter().collect(),
        annotations: binding.annotations.into_iter().collect(),
        reason: binding.reason,
    }
}

fn kept(kept: Kept) -> wit::Kept {
    match kept {
        Kept::Everything => wit::Kept::Everything,
        Kept::Fields(account) => wit::Kept::Fields(wit::KeptFields {
            account: account.name,
            label_keys: account.labels.into_keys().collect(),
            annotation_keys: account.annotations.into_keys().collect(),
            image_pull_secrets: account.image_pull_secrets,
            automount_token: account.automount_token.is_some(),
            roles: each(account.roles, role),
        }),
        Kept::Values(account) => wit::Kept::Fields(wit::KeptFields {
            account: account.name,
            label_keys: Vec::new(),
            annotation_keys: account
                .annotations
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect(),
            image_pull_secrets: Vec::new(),
            automount_token: false,
            roles: each(account.roles, role),
        }),
        Kept::Binding(binding) => wit::Kept::Binding(wit::KeptBinding {
            name: binding.name,
            role: Some(role(binding.role)),
            subjects: Some(each(binding.subjects, subject)),
        }),
        Kept::Secret(SecretCopy { name, source, .. }) => {
            wit::Kept::Secret(wit::KeptSecret { name, source })
        }
    }
}

fn label_selector(selector: Selector) -> wit::LabelSelector {
    let mut result = wit::LabelSelector { match_labels: Vec::new(), match_expressions: Vec::new() };
    for requirement in selector.0 {
        let key = requirement.key;
        let (operator, values) = match requirement.test {
            Test::In(values)
                if values.len() == 1 && result.match_labels.iter().all(|(k, _)| *k != key) =>
            {
                result.match_labels.push((key, values.concat()));
                continue;
            }
            Test::In(values) => (wit::Operator::In, values),
            Test::NotIn(values) => (wit::Operator::NotIn, values),
            Test::DoesNotExist => (wit::Operator::DoesNotExist, Vec::new()),
            // The structured form has no comparisons, so they widen to "has the label".
            Test::Exists | Test::GreaterThan(_) | Test::LessThan(_) => {
                (wit::Operator::Exists, Vec::new())
            }
        };
        result.match_expressions.push(wit::Requirement { key, operator, values });
    }
    result
}
