use crate::metrics::Metrics;
use bytes::Bytes;
use parking_lot::Mutex;
use sakeeper_engine::model::digest;
use sakeeper_modules::on_own_thread;
use sakeeper_sandbox::{BUILTIN, Module, PolicyError, Runtime};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

/// Compiles modules and keeps them in memory, so that a change of settings compiles nothing.
#[derive(Clone)]
pub struct Compiler {
    runtime: Arc<Runtime>,
    metrics: Arc<Metrics>,
    compiled: Arc<Mutex<Compiled>>,
    /// Compilation cannot be cancelled, so quick edits queue here rather than pile up.
    compile_lock: Arc<tokio::sync::Mutex<()>>,
    builtin_lock: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Compiled {
    by_digest: HashMap<String, Weak<Module>>,
    /// Kept even if its settings were refused, because a correction is likely to follow.
    latest: Option<Arc<Module>>,
}

impl Compiler {
    pub fn new(runtime: Arc<Runtime>, metrics: Arc<Metrics>) -> Self {
        Self {
            runtime,
            metrics,
            compiled: Arc::default(),
            compile_lock: Arc::default(),
            builtin_lock: Arc::default(),
        }
    }

    pub async fn compile(&self, bytes: Bytes) -> Result<Arc<Module>, PolicyError> {
        // The built-in is compiled already, and must not wait for a module that takes seconds.
        let lock = if bytes == BUILTIN { &self.builtin_lock } else { &self.compile_lock };
        let guard = lock.clone().lock_owned().await;
        let compiler = self.clone();
        // The allocator keeps what a thread has freed until that thread ends. On tokio's blocking
        // threads, which live on, each compilation would add to the RSS.
        let task = on_own_thread(move || {
            let _guard = guard;
            compiler.find_or_compile(&bytes)
        });
        task.await.map_err(|error| PolicyError::Host(error.to_string()))?
    }

    fn find_or_compile(&self, bytes: &[u8]) -> Result<Arc<Module>, PolicyError> {
        let digest = digest(bytes);
        if let Some(module) = self.find(&digest) {
            return Ok(module);
        }
        self.metrics.compilations.inc();
        let module = self.runtime.compile(bytes)?;
        self.remember(digest, &module);
        Ok(module)
    }

    pub fn find(&self, digest: &str) -> Option<Arc<Module>> {
        self.compiled.lock().by_digest.get(digest)?.upgrade()
    }

    fn remember(&self, digest: String, module: &Arc<Module>) {
        let mut compiled = self.compiled.lock();
        compiled.latest = Some(module.clone());
        compiled.by_digest.retain(|_, module| module.strong_count() > 0);
        compiled.by_digest.insert(digest, Arc::downgrade(module));
    }
}
