//! Compiles modules, and makes each call into a fresh instance with every limit on.

use crate::abi::{self, Adapter};
use crate::disk_cache::DiskCache;
use crate::embedded::{BUILTIN, precompiled_builtin};
use crate::engine_config::engine_config;
use crate::error::{Phase, PolicyError, printable_error};
use crate::instance::{Instance, Usage};
use crate::limits::{CORE_INSTANCES, Limits, MEMORIES, TABLE_SLOT, TABLES};
use crate::version::INTERFACE_VERSION;
use sakeeper_engine::model::{Size, digest};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Store};

// How many calls of each urgency may run on other threads at once.
const ROUTINE_CALLS: usize = 4;
const URGENT_CALLS: usize = 2;
/// Those, the async thread's own call, and a spare.
const POOL_SLOTS: u32 = 8;

/// Each has threads of its own, so that the webhook never queues behind a sweep.
#[derive(Clone, Copy)]
pub enum Urgency {
    Routine,
    Urgent,
}

pub struct Runtime {
    engine: Engine,
    limits: Arc<Limits>,
    cache: Option<DiskCache>,
    routine_calls: Arc<Semaphore>,
    urgent_calls: Arc<Semaphore>,
}

/// A compiled policy, without settings.
pub struct Module {
    pub runtime: Arc<Runtime>,
    pub(crate) adapter: Adapter,
    pub digest: String,
    pub size: usize,
    pub imports: Vec<String>,
}

impl Runtime {
    /// Compiled modules are kept in `cache_dir`, if it is given and private.
    pub fn new(limits: Limits, cache_dir: Option<PathBuf>) -> Result<Arc<Self>, PolicyError> {
        let engine = Engine::new(engine_config().allocation_strategy(pool()))
            .map_err(|error| PolicyError::Host(printable_error(&error)))?;
        Ok(Arc::new(Self {
            engine,
            limits: Arc::new(limits),
            cache: cache_dir.and_then(DiskCache::open),
            routine_calls: Arc::new(Semaphore::new(ROUTINE_CALLS)),
            urgent_calls: Arc::new(Semaphore::new(URGENT_CALLS)),
        }))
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
        let component = self
            .load_or_compile(bytes, &digest)
            .map_err(|error| PolicyError::InvalidModule(printable_error(&error)))?;
        let adapter = Adapter::link(&component)?;
        let imports = abi::imports(&component);
        Ok(Arc::new(Module { runtime: self.clone(), adapter, digest, size: bytes.len(), imports }))
    }

    fn load_or_compile(&self, bytes: &[u8], digest: &str) -> wasmtime::Result<Component> {
        if bytes == BUILTIN
            && let Some(component) = precompiled_builtin(&self.engine)
        {
            return Ok(component);
        }
        let Some(cache) = &self.cache else { return Component::new(&self.engine, bytes) };
        if let Some(component) = cache.load(&self.engine, digest) {
            return Ok(component);
        }
        let component = Component::new(&self.engine, bytes)?;
        cache.store(&component, digest);
        Ok(component)
    }

    /// `fuel` may lower the limit, and `max_output` bounds what the call returns.
    pub(crate) fn call<T>(
        &self,
        phase: Phase,
        fuel: Option<u64>,
        max_output: Size,
        function: impl FnOnce(&mut Store<Instance>) -> wasmtime::Result<T>,
    ) -> (Result<T, PolicyError>, Usage) {
        let fuel = fuel.unwrap_or(u64::MAX).min(self.limits.max_fuel);
        let mut store = Store::new(&self.engine, Instance::new(self.limits.clone(), phase));
        store.limiter(|instance| instance);
        store.set_hostcall_fuel(max_output.0);
        let result = store.set_fuel(fuel).and_then(|()| function(&mut store));
        let fuel_left = store.get_fuel().unwrap_or(0);
        let mut instance = store.into_data();
        instance.usage.fuel = fuel.saturating_sub(fuel_left);
        let result = result.map_err(|error| instance.classify(&error, max_output));
        (result, instance.usage)
    }

    /// Runs guest calls on another thread, a few at a time, so that they stall nothing else.
    pub async fn offload<T: Send + 'static>(
        &self,
        urgency: Urgency,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, PolicyError> {
        let calls = match urgency {
            Urgency::Routine => &self.routine_calls,
            Urgency::Urgent => &self.urgent_calls,
        };
        let permit = calls.clone().acquire_owned().await;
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
        INTERFACE_VERSION
    }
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
