use super::reflector::{Reflector, StaleWatches};
use super::target::WatchTarget;
use crate::cluster::client::Client;
use crate::cluster::error::ApiError;
use crate::cluster::store::Store;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sakeeper_engine::model::Trimmed;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::task::JoinSet;

const LISTS_AT_ONCE: usize = 16;

/// The running watches, which end when this is dropped.
pub struct Watches {
    client: Client,
    /// How long the server keeps a watch open. `None`: list once and do not watch.
    period: Option<Duration>,
    tasks: Mutex<JoinSet<()>>,
    stale: Arc<StaleWatches>,
    /// The same for each set that [`Self::separate`] has made, for as long as that runs.
    stale_of_separate: Arc<Mutex<Vec<Weak<StaleWatches>>>>,
}

impl Watches {
    pub fn new(client: Client, period: Option<Duration>) -> Self {
        Self {
            client,
            period,
            tasks: Mutex::default(),
            stale: Arc::default(),
            stale_of_separate: Arc::default(),
        }
    }

    /// Returns once the store is filled. Until then an error ends it; after, all are retried.
    pub async fn start<T: Trimmed>(
        &self,
        targets: Vec<WatchTarget>,
    ) -> Result<Arc<Store<T>>, ApiError> {
        let store = Arc::new(Store::default());
        self.fill(&store, targets).await?;
        Ok(store)
    }

    /// The same for a store that the caller has made.
    pub async fn fill<T: Trimmed>(
        &self,
        store: &Arc<Store<T>>,
        targets: Vec<WatchTarget>,
    ) -> Result<(), ApiError> {
        let starts: Vec<_> =
            targets.into_iter().map(|target| self.start_one(target, store.clone())).collect();
        stream::iter(starts).buffer_unordered(LISTS_AT_ONCE).try_collect().await
    }

    /// Watches like these that can be dropped by themselves, and do not show in [`Self::stale`].
    pub fn separate(&self) -> Self {
        let mut separate = Self::new(self.client.clone(), self.period);
        separate.stale_of_separate = self.stale_of_separate.clone();
        let mut all = self.stale_of_separate.lock();
        all.retain(|stale| stale.strong_count() > 0);
        all.push(Arc::downgrade(&separate.stale));
        separate
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Watches on the same client that list once and do not watch.
    pub fn only_listing(&self) -> Self {
        Self::new(self.client.clone(), None)
    }

    pub fn only_lists(&self) -> bool {
        self.period.is_none()
    }

    /// Why each watch that is down is down.
    pub fn stale(&self) -> Vec<String> {
        self.stale.lock().values().cloned().collect()
    }

    /// How many watches are down, with the separate ones.
    pub fn count_stale(&self) -> usize {
        let separate = self.stale_of_separate.lock();
        let running = separate.iter().filter_map(Weak::upgrade);
        self.stale.lock().len() + running.map(|stale| stale.lock().len()).sum::<usize>()
    }

    /// Whether a watch has died, which only a bug can cause.
    pub fn any_ended(&self) -> bool {
        self.tasks.lock().try_join_next().is_some()
    }

    async fn start_one<T: Trimmed>(
        &self,
        target: WatchTarget,
        store: Arc<Store<T>>,
    ) -> Result<(), ApiError> {
        let mut reflector =
            Reflector::new(self.client.clone(), target, self.period, store, self.stale.clone());
        let state = reflector.start().await?;
        if !self.only_lists() {
            self.tasks.lock().spawn(reflector.run(state));
        }
        Ok(())
    }
}
