//! Calls a guest through the WIT interface.

mod decision;
mod description;

use self::sakeeper::policy::log;
use super::call::Instance;
use super::runtime::describe;
use super::{Description, Limits, PolicyError, Size};
use crate::model::{Batch, Existing, Inputs, Namespace, Wanted, printable};
use exports::sakeeper::policy::decide as wit;
use wasmtime::Result;
use wasmtime::component::{Component, HasSelf, Linker};

wasmtime::component::bindgen!({ path: "wit/2.0.0", world: "policy", imports: { default: trappable } });

/// The version of the WIT interface that policies are built on.
pub const INTERFACE_VERSION: &str = "2.0.0";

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
    pub output: Size,
    pub explain: bool,
}

/// Explains the usual mismatches better than the linker would. It also returns the imports.
pub fn link(component: &Component) -> Result<(Adapter, Vec<String>), PolicyError> {
    let (shape, engine) = (component.component_type(), component.engine());
    let imports: Vec<String> = shape.imports(engine).map(|(name, _)| printable(name)).collect();
    let exports = shape.exports(engine).map(|(name, _)| printable(name));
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
    let adapter =
        Adapter::new(component).map_err(|error| PolicyError::NotAPolicy(describe(&error)))?;
    Ok((adapter, imports))
}

impl log::Host for Instance {
    fn write(&mut self, level: log::Level, message: String) -> Result<()> {
        self.log(["debug", "info", "warn", "error"][level as usize], &message)
    }
}

impl Adapter {
    fn new(component: &Component) -> Result<Self> {
        let mut linker = Linker::new(component.engine());
        Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |instance| instance)?;
        Ok(Self(PolicyPre::new(linker.instantiate_pre(component)?)?))
    }

    fn start(&self, store: &mut Store) -> Result<Policy> {
        self.0.instantiate(&mut *store).inspect(|_| store.data_mut().started())
    }

    pub fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>> {
        self.start(store)?.sakeeper_policy_decide().call_configure(store, json)
    }

    pub fn describe(
        &self,
        store: &mut Store,
        prepared: Option<&[u8]>,
    ) -> Result<(Description, Inputs)> {
        let (policy, prepared) = (self.start(store)?, prepared.map(Vec::from));
        let given = policy.sakeeper_policy_decide().call_describe(store, prepared.as_ref())?;
        Ok(description::described(given))
    }

    pub fn evaluate(&self, store: &mut Store, request: Request) -> Result<Wanted> {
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
            batch: batch.cloned().map(|batch| wit::Batch { start: batch.start, end: batch.end }),
            limits: wit::Limits {
                fuel: limits.max_fuel,
                memory: limits.max_memory.0 as u64,
                decision_size: output.0 as u64,
                accounts: limits.max_accounts.try_into().unwrap_or(u32::MAX),
            },
            extensions: Vec::from_iter(explain.then(|| ("explain".into(), "true".into()))),
        };
        let policy = self.start(store)?;
        Ok(match policy.sakeeper_policy_decide().call_evaluate(store, prepared, &request)? {
            wit::Decision::OutOfScope(why) => Wanted::out_of_scope(printable(&why)),
            wit::Decision::InScope(all) => decision::wanted(all, &namespace.meta.name),
        })
    }
}
