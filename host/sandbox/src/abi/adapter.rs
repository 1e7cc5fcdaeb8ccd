//! Calls a guest through the WIT interface.

use super::bindings::{Policy, PolicyPre, log, wit};
use super::decision;
use super::description::{self, Description};
use crate::error::{PolicyError, printable_error};
use crate::instance::Instance;
use crate::limits::Limits;
use crate::version::INTERFACE_VERSION;
use sakeeper_engine::model::{Batch, Existing, Inputs, Namespace, Size, Wanted, printable};
use wasmtime::Result;
use wasmtime::component::{Component, HasSelf, Linker};

type Store = wasmtime::Store<Instance>;

/// A linked module. Each call makes a fresh instance in the store.
pub struct Adapter(PolicyPre<Instance>);

pub struct Request<'a> {
    pub prepared: &'a Vec<u8>,
    pub inputs: &'a Inputs,
    pub namespace: &'a Namespace,
    /// Sorted by name.
    pub existing: &'a [Existing],
    pub batch: Option<&'a Batch>,
    pub limits: &'a Limits,
    /// The limit on this call's decision.
    pub max_output: Size,
    pub explain: bool,
}

/// The names of what it imports, safe to print.
pub fn imports(component: &Component) -> Vec<String> {
    let component_type = component.component_type();
    component_type.imports(component.engine()).map(|(name, _)| printable(name)).collect()
}

/// Explains the usual mismatches better than the linker would.
fn check_interfaces(component: &Component) -> Result<(), PolicyError> {
    let imports = imports(component);
    let component_type = component.component_type();
    let exports = component_type.exports(component.engine()).map(|(name, _)| printable(name));
    for name in exports.chain(imports.clone()).filter(|name| name.starts_with("sakeeper:policy/")) {
        match name.split_once('@').map_or("(no version)", |(_, version)| version) {
            INTERFACE_VERSION => {}
            "1.0.0" => return Err(PolicyError::RetiredVersion),
            other => return Err(PolicyError::UnsupportedVersion(other.to_owned())),
        }
    }
    if let Some(name) = imports.iter().find(|name| !name.starts_with("sakeeper:policy/log@")) {
        return Err(PolicyError::ForbiddenImport(name.clone()));
    }
    Ok(())
}

impl log::Host for Instance {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        let level = match level {
            log::Level::Debug => "debug",
            log::Level::Info => "info",
            log::Level::Warn => "warn",
            log::Level::Error => "error",
        };
        self.log(level, &message)
    }
}

impl Adapter {
    pub fn link(component: &Component) -> Result<Self, PolicyError> {
        check_interfaces(component)?;
        Self::new(component).map_err(|error| PolicyError::NotAPolicy(printable_error(&error)))
    }

    fn new(component: &Component) -> Result<Self> {
        let mut linker = Linker::new(component.engine());
        Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
        Ok(Self(PolicyPre::new(linker.instantiate_pre(component)?)?))
    }

    fn start(&self, store: &mut Store) -> Result<Policy> {
        let policy = self.0.instantiate(&mut *store)?;
        store.data_mut().started();
        Ok(policy)
    }

    pub fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>> {
        self.start(store)?.sakeeper_policy_decide().call_configure(store, json)
    }

    pub fn describe(
        &self,
        store: &mut Store,
        prepared: Option<&[u8]>,
    ) -> Result<(Description, Inputs)> {
        let policy = self.start(store)?;
        let prepared = prepared.map(Vec::from);
        let given = policy.sakeeper_policy_decide().call_describe(store, prepared.as_ref())?;
        Ok(description::described(given))
    }

    pub fn evaluate(&self, store: &mut Store, request: Request) -> Result<Wanted> {
        let Request { prepared, inputs, namespace, existing, batch, limits, max_output, explain } =
            request;
        let existing = existing.iter().map(|account| wit::ExistingAccount {
            name: account.name.clone(),
            labels: account.labels.pairs().to_vec(),
            annotations: account.annotations.pairs().to_vec(),
        });
        let mut extensions = Vec::new();
        if explain {
            extensions.push(("explain".into(), "true".into()));
        }
        let request = wit::Request {
            namespace: wit::Namespace {
                name: namespace.meta.name.clone(),
                labels: inputs.namespace_labels.pick(&namespace.labels),
                annotations: inputs.namespace_annotations.pick(&namespace.annotations),
            },
            existing: existing.collect(),
            batch: batch.cloned().map(|batch| wit::Batch { start: batch.start, end: batch.end }),
            limits: wit::Limits {
                fuel: limits.max_fuel,
                memory: limits.max_memory.0 as u64,
                decision_size: max_output.0 as u64,
                accounts: limits.max_accounts.try_into().unwrap_or(u32::MAX),
            },
            extensions,
        };
        let policy = self.start(store)?;
        Ok(match policy.sakeeper_policy_decide().call_evaluate(store, prepared, &request)? {
            wit::Decision::OutOfScope(why) => Wanted::out_of_scope(printable(&why)),
            wit::Decision::InScope(all) => decision::wanted(all, &namespace.meta.name),
        })
    }
}
