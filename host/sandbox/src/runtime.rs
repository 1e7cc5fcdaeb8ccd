//! Compiles modules, and makes each call into a fresh instance with every limit on.

use crate::abi::{self, Adapter};
use crate::child::compile_in_child;
use crate::disk_cache::DiskCache;
use crate::embedded::{BUILTIN, is_embedded, precompiled_builtin};
use crate::error::{Phase, PolicyError, printable_error};
use crate::instance::{Instance, Usage};
use crate::limits::Limits;
use crate::pool::pooled_engine;
use crate::version::INTERFACE_VERSION;
use sakeeper_engine::model::{Size, digest};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Engine, Store};

// How many calls of each urgency may run on other threads at once.
const ROUTINE_CALLS: usize = 4;
const URGENT_CALLS: usize = 2;

/// Each has threads of its own, so that the webhook never queues behind a sweep.
#[derive(Clone, Copy)]
pub enum Urgency {
    Routine,
    Urgent,
}

/// Where modules that are not embedded are compiled.
#[derive(Clone, Copy, PartialEq)]
enum CompileIn {
    ThisProcess,
    ChildProcess,
}

pub struct Runtime {
    engine: Engine,
    limits: Arc<Limits>,
    cache: Option<DiskCache>,
    compile_in: CompileIn,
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
    /// For trusted modules only: it compiles in this process, with no limit on time or memory.
    ///
    /// Compiled modules are kept in `cache_dir`, if it is given and private.
    pub fn new(limits: Limits, cache_dir: Option<PathBuf>) -> Result<Arc<Self>, PolicyError> {
        Self::build(limits, cache_dir, CompileIn::ThisProcess)
    }

    /// Compiles in a child process, within the limits. The child is this same program, whose `main`
    /// must hand [`COMPILE_COMMAND`](crate::COMPILE_COMMAND) to [`crate::run_compile_command`].
    pub fn isolated(limits: Limits, cache_dir: Option<PathBuf>) -> Result<Arc<Self>, PolicyError> {
        Self::build(limits, cache_dir, CompileIn::ChildProcess)
    }

    fn build(
        limits: Limits,
        cache_dir: Option<PathBuf>,
        compile_in: CompileIn,
    ) -> Result<Arc<Self>, PolicyError> {
        let engine = pooled_engine().map_err(|error| PolicyError::Host(printable_error(&error)))?;
        Ok(Arc::new(Self {
            engine,
            limits: Arc::new(limits),
            cache: cache_dir.and_then(DiskCache::open),
            compile_in,
            routine_calls: Arc::new(Semaphore::new(ROUTINE_CALLS)),
            urgent_calls: Arc::new(Semaphore::new(URGENT_CALLS)),
        }))
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Compiles and links a component. This can take until the deadline.
    pub fn compile(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Module>, PolicyError> {
        self.compile_unless(bytes, &|| false)
    }

    /// The same, but a child process is stopped once `should_stop` says so.
    pub fn compile_unless(
        self: &Arc<Self>,
        bytes: &[u8],
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Arc<Module>, PolicyError> {
        if let Some(module) = self.load(bytes)? {
            return Ok(module);
        }
        let component = if self.compile_in == CompileIn::ThisProcess || is_embedded(bytes) {
            Component::new(&self.engine, bytes)
                .map_err(|error| PolicyError::InvalidModule(printable_error(&error)))?
        } else {
            compile_in_child(&self.engine, bytes, &self.limits, should_stop)?
        };
        let digest = digest(bytes);
        if let Some(cache) = &self.cache {
            cache.store(&component, &digest);
        }
        self.link(&component, digest, bytes.len())
    }

    /// Links a component that is compiled already. `None` if it has yet to be compiled.
    pub fn load(self: &Arc<Self>, bytes: &[u8]) -> Result<Option<Arc<Module>>, PolicyError> {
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
        match self.find_compiled(bytes, &digest) {
            Some(component) => self.link(&component, digest, bytes.len()).map(Some),
            None => Ok(None),
        }
    }

    fn find_compiled(&self, bytes: &[u8], digest: &str) -> Option<Component> {
        if bytes == BUILTIN
            && let Some(component) = precompiled_builtin(&self.engine)
        {
            return Some(component);
        }
        self.cache.as_ref()?.load(&self.engine, digest)
    }

    fn link(
        self: &Arc<Self>,
        component: &Component,
        digest: String,
        size: usize,
    ) -> Result<Arc<Module>, PolicyError> {
        let adapter = Adapter::link(component)?;
        let imports = abi::imports(component);
        Ok(Arc::new(Module { runtime: self.clone(), adapter, digest, size, imports }))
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

#[cfg(all(test, feature = "precompile"))]
mod tests {
    #[test]
    fn the_precompiled_builtin_fits_the_runtime() {
        let runtime = super::Runtime::new(super::Limits::DEFAULT, None).unwrap();
        assert!(super::precompiled_builtin(&runtime.engine).is_some());
    }
}
