use super::call::Guest;
use super::disk_cache::DiskCache;
use super::engine_config::engine_config;
use super::limits::{CORE_INSTANCES, MEMORIES, TABLE_SLOT, TABLES};
use super::{BUILTIN, Limits, PolicyError, bindings};
use crate::model::text::{digest, printable};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

/// The version of `wit/policy.wit` that this host runs.
pub const INTERFACE_VERSION: &str = "1.0.0";

/// Calls that may run on other threads at once.
const OFFLOADED_CALLS: u32 = 4;
/// Those, the async thread's own call, and a candidate's compilation and trial, with a spare.
const POOL_SLOTS: u32 = OFFLOADED_CALLS + 4;

pub struct Runtime {
    pub(super) engine: Engine,
    pub(super) limits: Arc<Limits>,
    linker: Linker<Guest>,
    cache: Option<DiskCache>,
    offloaded: Arc<Semaphore>,
}

/// A compiled policy, without settings.
pub struct Module {
    pub(super) runtime: Arc<Runtime>,
    pub(super) linked: bindings::PolicyPre<Guest>,
    pub digest: String,
    pub size: usize,
    pub imports: Vec<String>,
}

impl Runtime {
    /// Compiled modules are kept in `cache_dir`, if it is given and private.
    pub fn new(limits: Limits, cache_dir: Option<PathBuf>) -> Result<Arc<Self>, PolicyError> {
        let host = |error: wasmtime::Error| PolicyError::Host(format!("{error:#}"));
        let mut config = engine_config();
        // The pool is only faster, so where address space is limited we go without.
        let engine = Engine::new(config.clone().allocation_strategy(pool()))
            .or_else(|_| Engine::new(config.memory_reservation(limits.max_memory.0 as u64)))
            .map_err(host)?;
        let mut linker = Linker::new(&engine);
        bindings::Policy::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)
            .map_err(host)?;
        let cache = cache_dir.and_then(DiskCache::open);
        let offloaded = Arc::new(Semaphore::new(OFFLOADED_CALLS as usize));
        Ok(Arc::new(Self { engine, limits: Arc::new(limits), linker, cache, offloaded }))
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Compiles and links a component. This can take seconds.
    pub fn compile(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Module>, PolicyError> {
        if bytes.len() > self.limits.max_module_size.0 {
            return Err(PolicyError::ModuleTooLarge(self.limits.max_module_size));
        }
        if bytes.starts_with(b"\0asm\x01\0\0\0") {
            return Err(PolicyError::CoreModule);
        }
        if !bytes.starts_with(b"\0asm") {
            return Err(PolicyError::InvalidModule("it does not start as wasm does".to_owned()));
        }
        let digest = digest(bytes);
        let cached = (bytes == BUILTIN).then(|| precompiled_builtin(&self.engine)).flatten();
        let cached = cached.or_else(|| self.cache.as_ref()?.load(&self.engine, &digest));
        let component = match cached {
            Some(component) => component,
            None => {
                let component = Component::new(&self.engine, bytes)
                    .map_err(|error| PolicyError::InvalidModule(describe(&error)))?;
                self.cache.iter().for_each(|cache| cache.store(&component, &digest));
                component
            }
        };
        let imports = self.check_interface(&component)?;
        let linked = (self.linker.instantiate_pre(&component).and_then(bindings::PolicyPre::new))
            .map_err(|error| PolicyError::NotAPolicy(describe(&error)))?;
        Ok(Arc::new(Module { runtime: self.clone(), linked, digest, size: bytes.len(), imports }))
    }

    /// Runs guest calls on another thread, a few at a time, so that they stall nothing else.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, PolicyError> {
        let permit = self.offloaded.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        task.await.map_err(|error| PolicyError::Host(error.to_string()))
    }

    /// Explains the usual mismatches better than the linker would, and returns the imports.
    fn check_interface(&self, component: &Component) -> Result<Vec<String>, PolicyError> {
        let shape = component.component_type();
        let imports: Vec<String> =
            shape.imports(&self.engine).map(|(name, _)| printable(name)).collect();
        let exports = shape.exports(&self.engine).map(|(name, _)| printable(name));
        for name in exports.chain(imports.iter().cloned()) {
            let version = name.split_once('@').map_or("(no version)", |(_, version)| version);
            if name.starts_with("sakeeper:policy/") && version != INTERFACE_VERSION {
                return Err(PolicyError::UnsupportedVersion(version.to_owned()));
            }
        }
        match imports.iter().find(|name| !name.starts_with("sakeeper:policy/log@")) {
            Some(name) => Err(PolicyError::ForbiddenImport(name.clone())),
            None => Ok(imports),
        }
    }
}

/// `None` if this engine needs other code than the build script made.
fn precompiled_builtin(engine: &Engine) -> Option<Component> {
    let compiled = include_bytes!(concat!(env!("OUT_DIR"), "/builtin.compiled"));
    #[allow(unsafe_code, reason = "wasmtime cannot verify native code")]
    // SAFETY: these bytes are part of this binary, and this same wasmtime made them.
    unsafe { Component::deserialize(engine, compiled) }.ok()
}

pub(super) fn describe(error: &wasmtime::Error) -> String {
    printable(&format!("{error:#}"))
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOL_SLOTS)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_memories(POOL_SLOTS * MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .total_tables(POOL_SLOTS * TABLES)
        .table_elements(TABLE_SLOT as usize)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_core_instances(POOL_SLOTS * CORE_INSTANCES)
        .max_component_instance_size(8 << 20)
        .max_core_instance_size(8 << 20)
        // Wiping the few pages that a call dirtied is cheaper than faulting them in again.
        .linear_memory_keep_resident(256 << 10)
        .table_keep_resident(4 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_precompiled_builtin_fits_the_runtime() {
        let runtime = super::Runtime::new(super::Limits::DEFAULT, None).unwrap();
        assert!(super::precompiled_builtin(&runtime.engine).is_some());
    }
}
