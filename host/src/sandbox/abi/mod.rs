//! One adapter for each version of the WIT interface, all to the same decision.

#[macro_use]
mod shared;
mod v1;
mod v2;

use super::call::Instance;
use super::runtime::describe;
use super::{Description, Limits, PolicyError, Size};
use crate::model::{Batch, Existing, Inputs, Namespace, Wanted, printable};
use wasmtime::Result;
use wasmtime::component::Component;

/// The version of the WIT interface that new policies are built on.
pub const INTERFACE_VERSION: &str = v2::VERSION;

type Store = wasmtime::Store<Instance>;
type Link = fn(&Component) -> Result<Box<dyn Adapter>>;
const ADAPTERS: [(&str, Link); 2] = [(v1::VERSION, v1::link), (v2::VERSION, v2::link)];

/// A linked module. Each call makes a fresh instance in the store.
pub trait Adapter: Send + Sync {
    fn version(&self) -> &'static str;
    fn configure(&self, store: &mut Store, json: &str) -> Result<Result<Vec<u8>, String>>;
    fn describe(&self, store: &mut Store, prepared: Option<&[u8]>)
    -> Result<(Description, Inputs)>;
    fn evaluate(&self, store: &mut Store, request: Request) -> Result<Wanted>;
}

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
    let adapter = link.unwrap_or(v2::link)(component);
    Ok((adapter.map_err(|error| PolicyError::NotAPolicy(describe(&error)))?, imports))
}
