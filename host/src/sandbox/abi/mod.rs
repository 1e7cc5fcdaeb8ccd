//! One adapter for each version of the WIT interface, all to the same decision.

mod v1;

use super::call::Instance;
use super::runtime::describe;
use super::{Description, PolicyError};
use crate::model::{Decision, ExistingAccount, Namespace, printable};
use wasmtime::Result;
use wasmtime::component::Component;

/// The version of `wit/policy.wit` that new policies are built on.
pub const INTERFACE_VERSION: &str = v1::VERSION;

type Store = wasmtime::Store<Instance>;
type Link = fn(&Component) -> Result<Box<dyn Adapter>>;
const ADAPTERS: [(&str, Link); 1] = [(v1::VERSION, v1::link)];

/// A linked module. Each call makes a fresh instance in the store.
pub trait Adapter: Send + Sync {
    fn version(&self) -> &'static str;
    fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>>;
    fn describe(&self, store: &mut Store, prepared: Option<&[u8]>) -> Result<Description>;
    fn evaluate(&self, store: &mut Store, input: Input) -> Result<Decision>;
}

/// The prepared settings, the namespace, and its accounts sorted by name.
pub type Input<'a> = (&'a Vec<u8>, &'a Namespace, &'a [ExistingAccount]);

/// Picks the adapter, and explains the usual mismatches better than the linker would. It also
/// returns the imports.
pub fn link(component: &Component) -> Result<(Box<dyn Adapter>, Vec<String>), PolicyError> {
    let (shape, engine) = (component.component_type(), component.engine());
    let imports: Vec<String> = shape.imports(engine).map(|(name, _)| printable(name)).collect();
    let exports = shape.exports(engine).map(|(name, _)| printable(name));
    let mut link = None;
    for name in exports.chain(imports.clone()).filter(|name| name.starts_with("sakeeper:policy/")) {
        let version = name.split_once('@').map_or("(no version)", |(_, version)| version);
        let known = ADAPTERS.into_iter().find(|(known, _)| *known == version);
        link.get_or_insert(known.ok_or(PolicyError::UnsupportedVersion(version.to_owned()))?.1);
    }
    if let Some(name) = imports.iter().find(|name| !name.starts_with("sakeeper:policy/log@")) {
        return Err(PolicyError::ForbiddenImport(name.clone()));
    }
    let adapter = link.unwrap_or(v1::link)(component);
    Ok((adapter.map_err(|error| PolicyError::NotAPolicy(describe(&error)))?, imports))
}
