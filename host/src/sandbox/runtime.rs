use super::abi::{self, Adapter};
use super::disk_cache::DiskCache;
use super::engine_config::engine_config;
use super::limits::{CORE_INSTANCES, MEMORIES, TABLE_SLOT, TABLES};
use super::{BUILTIN, Limits, PolicyError};
use crate::model::{digest, printable};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig};

/// Calls that may run on other threads at once, for each urgency.
const OFFLOADED_CALLS: [usize; 2] = [4, 2];
/// Those, the async thread's own call, and a spare.
const POOL_SLOTS: u32 = 8;

/// Each has threads of its own, so that the webhook never queues behind a sweep.
#[derive(Clone, Copy)]
pub enum Urgency {
    Routine,
    Urgent,
}

pub struct Runtime {
    pub(super) engine: Engine,
    pub(super) limits: Arc<Limits>,
    cache: Option<DiskCache>,
    offloaded: [Arc<Semaphore>; 2],
}

/// A compiled policy, without settings.
pub struct Module {
    pub(crate) runtime: Arc<Runtime>,
    pub(super) adapter: Adapter,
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
        let cache = cache_dir.and_then(DiskCache::open);
        let offloaded = OFFLOADED_CALLS.map(|calls| Arc::new(Semaphore::new(calls)));
        Ok(Arc::new(Self { engine, limits: Arc::new(limits), cache, offloaded }))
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
        let compile = || {
            let component = Component::new(&self.engine, bytes);
            component.inspect(|new| self.cache.iter().for_each(|cache| cache.store(new, &digest)))
        };
        let component = cached.map_or_else(compile, Ok);
        let component = component.map_err(|error| PolicyError::InvalidModule(describe(&error)))?;
        let (adapter, imports) = abi::link(&component)?;
        Ok(Arc::new(Module { runtime: self.clone(), adapter, digest, size: bytes.len(), imports }))
    }

    /// Runs guest calls on another thread, a few at a time, so that they stall nothing else.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, PolicyError> {
        self.offload_as(Urgency::Routine, work).await
    }

    pub(crate) async fn offload_as<T: Send + 'static>(
        &self,
        urgency: Urgency,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, PolicyError> {
        let permit = self.offloaded[urgency as usize].clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        task.await.map_err(|error| PolicyError::Host(error.to_string()))
    }
}

impl Module {
    /// The version of the WIT interface that it was built on.
    pub fn interface_version(&self) -> &'static str {
        abi::INTERFACE_VERSION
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

#[cfg(all(test, feature = "precompile"))]
mod tests {
    #[test]
    fn the_precompiled_builtin_fits_the_runtime() {
        let runtime = super::Runtime::new(super::Limits::DEFAULT, None).unwrap();
        assert!(super::precompiled_builtin(&runtime.engine).is_some());
    }
}
