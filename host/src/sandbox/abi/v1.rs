//! `sakeeper:policy@1.0.0`.

use super::{Adapter, Input, Instance, Store};
use crate::model::{Decision, Role, WantedAccount, printable};
use crate::sandbox::Description;
use exports::sakeeper::policy::decide as wit;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use sakeeper::policy::log;
use wasmtime::Result;
use wasmtime::component::{Component, HasSelf, Linker};

wasmtime::component::bindgen!({ path: "wit", world: "policy", imports: { default: trappable } });

pub const VERSION: &str = "1.0.0";

pub fn link(component: &Component) -> Result<Box<dyn Adapter>> {
    let mut linker = Linker::new(component.engine());
    Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
    Ok(Box::new(PolicyPre::new(linker.instantiate_pre(component)?)?))
}

fn start(linked: &PolicyPre<Instance>, store: &mut Store) -> Result<Policy> {
    linked.instantiate(&mut *store).inspect(|_| store.data_mut().started())
}

impl Adapter for PolicyPre<Instance> {
    fn version(&self) -> &'static str {
        VERSION
    }

    fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>> {
        start(self, store)?.sakeeper_policy_decide().call_configure(store, json)
    }

    fn describe(&self, store: &mut Store, prepared: Option<&[u8]>) -> Result<Description> {
        let (policy, prepared) = (start(self, store)?, prepared.map(Vec::from));
        let wit::Description { name, version, scope } =
            policy.sakeeper_policy_decide().call_describe(store, prepared.as_ref())?;
        let scope = scope.map(|all| all.into_iter().map(selector).collect());
        Ok(Description { name: printable(&name), version: printable(&version), scope })
    }

    fn evaluate(&self, store: &mut Store, input: Input) -> Result<Decision> {
        let (prepared, namespace, existing) = input;
        let namespace = wit::Namespace {
            name: namespace.meta.name.clone(),
            labels: namespace.labels.pairs().to_vec(),
            annotations: namespace.annotations.pairs().to_vec(),
        };
        let existing = existing.iter().map(|account| wit::ExistingAccount {
            name: account.name.clone(),
            labels: account.labels.pairs().to_vec(),
        });
        let (policy, existing) = (start(self, store)?, existing.collect::<Vec<_>>());
        let decide = policy.sakeeper_policy_decide();
        Ok(match decide.call_evaluate(store, prepared, &namespace, &existing)? {
            wit::Decision::OutOfScope(why) => Decision::OutOfScope { reason: printable(&why) },
            wit::Decision::InScope(wit::Wanted { accounts, problems }) => Decision::InScope {
                accounts: accounts.into_iter().map(account).collect(),
                problems,
            },
        })
    }
}

impl log::Host for Instance {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        self.log(["debug", "info", "warn", "error"][level as usize], &message)
    }
}

fn account(account: wit::WantedAccount) -> WantedAccount {
    let roles = account.roles.into_iter().map(|role| match role {
        wit::Role::ClusterRole(name) => Role::ClusterRole(name),
        wit::Role::Role(name) => Role::Role(name),
    });
    WantedAccount {
        name: account.name,
        create: account.create,
        labels: account.labels.into(),
        annotations: account.annotations.into(),
        pull_secrets: account.image_pull_secrets,
        automount: account.automount_token,
        roles: roles.collect(),
        reason: printable(&account.reason),
    }
}

/// Empty parts are left out, as the API server leaves them out, so that the two compare equal.
fn selector(selector: wit::LabelSelector) -> LabelSelector {
    let wit::LabelSelector { match_labels, match_expressions } = selector;
    let requirement = |wit::Requirement { key, operator, values }| {
        let operator = ["In", "NotIn", "Exists", "DoesNotExist"][operator as usize].to_owned();
        LabelSelectorRequirement { key, operator, values: Some(values).filter(|v| !v.is_empty()) }
    };
    let expressions: Vec<_> = match_expressions.into_iter().map(requirement).collect();
    LabelSelector {
        match_labels: (!match_labels.is_empty()).then(|| match_labels.into_iter().collect()),
        match_expressions: (!expressions.is_empty()).then_some(expressions),
    }
}
