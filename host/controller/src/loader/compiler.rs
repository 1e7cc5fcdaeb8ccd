//! Compiles modules and keeps them in memory, so that a change of settings compiles nothing.
//!
//! One child process compiles at a time, so that it and the controller fit the pod's memory. Only a
//! module that needs the child waits for it: one that is embedded, in use or in the cache does not.
//! A team's module gives way: its child is stopped when another policy needs one, and starts again later.

use crate::metrics::Metrics;
use bytes::Bytes;
use parking_lot::Mutex;
use sakeeper_engine::model::digest;
use sakeeper_modules::on_own_thread;
use sakeeper_sandbox::{BUILTIN, Module, PolicyError, Runtime, is_embedded};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// How long a module is refused without another try. It is not for ever, because a module can miss
/// the deadline merely because the node is busy.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// Work cannot be cancelled once it has begun, so quick edits wait in one of these, where they can.
type Queue = Arc<tokio::sync::Mutex<()>>;

/// Whose module it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Operator,
    /// Of a policy with a boundary.
    Team,
}

#[derive(Clone)]
pub struct Compiler {
    runtime: Arc<Runtime>,
    metrics: Arc<Metrics>,
    results: Arc<Mutex<Results>>,
    builtin_queue: Queue,
    load_queue: Queue,
    child_queue: Queue,
    /// Each of the operator's modules that needs the child is a subscriber.
    operators_waiting: watch::Sender<()>,
}

/// By the module's digest.
#[derive(Default)]
struct Results {
    compiled: HashMap<String, Weak<Module>>,
    /// Kept even if its settings were refused, because a correction is likely to follow.
    latest: Option<Arc<Module>>,
    refused: HashMap<String, Refused>,
}

struct Refused {
    error: PolicyError,
    at: Instant,
}

impl Compiler {
    pub fn new(runtime: Arc<Runtime>, metrics: Arc<Metrics>) -> Self {
        Self {
            runtime,
            metrics,
            results: Arc::default(),
            builtin_queue: Queue::default(),
            load_queue: Queue::default(),
            child_queue: Queue::default(),
            operators_waiting: watch::Sender::new(()),
        }
    }

    pub async fn compile(&self, bytes: Bytes, author: Author) -> Result<Arc<Module>, PolicyError> {
        if bytes == BUILTIN {
            return self.run_in(&self.builtin_queue, bytes, Self::compile_to_the_end).await;
        }
        if is_embedded(&bytes) {
            return self.run_in(&self.load_queue, bytes, Self::compile_to_the_end).await;
        }
        let loading = self.run_in(&self.load_queue, bytes.clone(), Self::find_or_load);
        if let Some(module) = loading.await? {
            return Ok(module);
        }
        if author == Author::Operator {
            let _waiting = self.operators_waiting.subscribe();
            return self.run_in(&self.child_queue, bytes, Self::compile_to_the_end).await;
        }
        loop {
            match self.run_in(&self.child_queue, bytes.clone(), Self::compile_giving_way).await {
                Err(PolicyError::CompileInterrupted) => {}
                result => return result,
            }
        }
    }

    pub fn find(&self, digest: &str) -> Option<Arc<Module>> {
        self.results.lock().compiled.get(digest)?.upgrade()
    }

    async fn run_in<T: Send + 'static>(
        &self,
        queue: &Queue,
        bytes: Bytes,
        work: fn(&Self, &[u8]) -> Result<T, PolicyError>,
    ) -> Result<T, PolicyError> {
        let guard = queue.clone().lock_owned().await;
        let compiler = self.clone();
        // The allocator keeps what a thread has freed until that thread ends. On tokio's blocking
        // threads, which live on, each module would add to the RSS.
        let task = on_own_thread(move || {
            let _guard = guard;
            work(&compiler, &bytes)
        });
        task.await.map_err(|error| PolicyError::Host(error.to_string()))?
    }

    fn find_or_load(&self, bytes: &[u8]) -> Result<Option<Arc<Module>>, PolicyError> {
        if let Some(result) = self.earlier_result(&digest(bytes)) {
            return result.map(Some);
        }
        let Some(module) = self.runtime.load(bytes)? else { return Ok(None) };
        self.metrics.compilations.inc();
        self.remember(&module);
        Ok(Some(module))
    }

    fn compile_to_the_end(&self, bytes: &[u8]) -> Result<Arc<Module>, PolicyError> {
        self.find_or_compile(bytes, &|| false)
    }

    fn compile_giving_way(&self, bytes: &[u8]) -> Result<Arc<Module>, PolicyError> {
        self.find_or_compile(bytes, &|| self.operators_waiting.receiver_count() > 0)
    }

    fn find_or_compile(
        &self,
        bytes: &[u8],
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Arc<Module>, PolicyError> {
        let digest = digest(bytes);
        if let Some(result) = self.earlier_result(&digest) {
            return result;
        }
        self.metrics.compilations.inc();
        let result = self.runtime.compile_unless(bytes, should_stop);
        match &result {
            Ok(module) => self.remember(module),
            Err(error) if error.is_guest_fault() => {
                let refused = Refused { error: error.clone(), at: Instant::now() };
                self.results.lock().refused.insert(digest, refused);
            }
            Err(_) => {}
        }
        result
    }

    fn earlier_result(&self, digest: &str) -> Option<Result<Arc<Module>, PolicyError>> {
        if let Some(module) = self.find(digest) {
            return Some(Ok(module));
        }
        let mut results = self.results.lock();
        results.refused.retain(|_, refused| refused.at.elapsed() < REFUSAL_LIFETIME);
        Some(Err(results.refused.get(digest)?.error.clone()))
    }

    fn remember(&self, module: &Arc<Module>) {
        let mut results = self.results.lock();
        results.latest = Some(module.clone());
        results.compiled.retain(|_, module| module.strong_count() > 0);
        results.compiled.insert(module.digest.clone(), Arc::downgrade(module));
    }
}
