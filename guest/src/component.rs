//! Joins a [`Policy`] to the generated bindings. Only `export_policy!` refers to this module.

use crate::selector::Test;
use crate::{Account, Decision, ExistingAccount, Namespace, Policy, Role, Selector};
use bindings::exports::sakeeper::policy::decide as wit;
use bindings::sakeeper::policy::log;

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "policy", pub_export_macro: true });
}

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
        let scope = settings.and_then(|settings| restore::<E::Policy>(&settings).selectors());
        wit::Description {
            name: E::NAME.to_owned(),
            version: E::VERSION.to_owned(),
            scope: scope.map(|selectors| selectors.into_iter().map(label_selector).collect()),
        }
    }

    fn evaluate(
        settings: Vec<u8>,
        namespace: wit::Namespace,
        existing: Vec<wit::ExistingAccount>,
    ) -> wit::Decision {
        report_panics();
        let namespace = Namespace {
            name: namespace.name,
            labels: namespace.labels.into_iter().collect(),
            annotations: namespace.annotations.into_iter().collect(),
        };
        let existing: Vec<ExistingAccount> = existing
            .into_iter()
            .map(|account| ExistingAccount {
                name: account.name,
                labels: account.labels.into_iter().collect(),
            })
            .collect();
        match restore::<E::Policy>(&settings).evaluate(&namespace, &existing) {
            Decision::OutOfScope(reason) => wit::Decision::OutOfScope(reason),
            Decision::InScope { accounts, problems } => wit::Decision::InScope(wit::Wanted {
                accounts: accounts.into_iter().map(wanted_account).collect(),
                problems,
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

fn wanted_account(account: Account) -> wit::WantedAccount {
    let roles = account.roles.into_iter().map(|role| match role {
        Role::ClusterRole(name) => wit::Role::ClusterRole(name),
        Role::Role(name) => wit::Role::Role(name),
    });
    wit::WantedAccount {
        name: account.name,
        create: account.create,
        labels: account.labels.into_iter().collect(),
        annotations: account.annotations.into_iter().collect(),
        image_pull_secrets: account.image_pull_secrets,
        automount_token: account.automount_token,
        roles: roles.collect(),
        reason: account.reason,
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
