//! Sends changes to the API server.

use crate::cluster::{ApiError, Caches, Client};
use crate::kinds::{Change, ServiceAccount, Snapshot};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

/// The API server delays a create by 50 ms if its own cache lacks the namespace, and we hear of a
/// new one no later than that cache does.
const HEAD_START: Duration = Duration::from_micros(500);

/// Waits on a thread, because tokio's timer would make it two milliseconds. A burst of namespaces
/// gets the timer all the same, since each thread that joins the pool holds on to memory.
async fn give_head_start() {
    static THREADS: Semaphore = Semaphore::const_new(4);
    match THREADS.try_acquire() {
        Ok(_thread) => drop(tokio::task::spawn_blocking(|| std::thread::sleep(HEAD_START)).await),
        Err(_) => tokio::time::sleep(HEAD_START).await,
    }
}

pub enum Applied {
    Written,
    /// The cache was behind and has been refreshed; plan again.
    Outdated,
    /// Someone else did it, or the namespace is going away.
    Needless,
}

/// Carries out a change, and puts the result in the caches.
pub trait Apply: Send + Sync + 'static {
    fn apply(
        &self,
        to: &Snapshot,
        change: &Change,
    ) -> impl Future<Output = Result<Applied, ApiError>> + Send;
}

#[derive(Clone)]
pub struct ApiWriter {
    pub client: Client,
    pub caches: Arc<Caches>,
    pub ledger: Arc<Ledger>,
    pub metrics: Arc<Metrics>,
}

impl Apply for ApiWriter {
    async fn apply(&self, to: &Snapshot, change: &Change) -> Result<Applied, ApiError> {
        let (namespace, kind) = (to.name(), change.object.kind);
        let Some(cache) = self.caches.of_kind(kind) else {
            return Ok(Applied::Needless);
        };
        if to.all::<ServiceAccount>().is_empty() && self.ledger.unswept() == Some(0) {
            give_head_start().await;
        }
        match cache.write(&self.client, namespace, change).await {
            Ok(true) => {
                let labels = [("kind", kind), ("action", change.verb())];
                self.metrics.changes.get_or_create(&labels).inc();
                let policies = (!change.policies.is_empty()).then(|| change.policies.join(","));
                tracing::info!(%namespace, policies, "{change}");
                Ok(Applied::Written)
            }
            Ok(false) => Ok(Applied::Outdated),
            Err(error) if error.is_lost_race() || error.is_namespace_gone() => {
                Ok(Applied::Needless)
            }
            Err(error) => Err(error),
        }
    }
}
