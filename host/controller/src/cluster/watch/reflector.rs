//! Keeps a store current with one watch, and says when it is not.
//!
//! A watch is stale from its first error until it has listed and is open again. If the API server
//! restarts, `/readyz` fails with the error, and passes once that is so for every watch.

use super::continuity::{Continuity, check_not_behind};
use super::damage_log::DamageLog;
use super::target::WatchTarget;
use super::watched::Object;
use super::watcher::{Event, Watcher};
use crate::cluster::client::Client;
use crate::cluster::error::{ApiError, Failure};
use crate::cluster::store::{Listing, Store};
use crate::rate_limit::{backoff, jittered};
use parking_lot::Mutex;
use sakeeper_engine::model::Trimmed;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
/// At the start, a busy server deserves more patience than a wrong address.
const PATIENCE_WITH_BUSY_SERVER: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(3);
const MISSING_KIND_POLL: Duration = Duration::from_secs(1);

/// The latest error of each watch that is down.
pub type StaleWatches = Mutex<BTreeMap<String, String>>;

pub struct Reflector<T: Trimmed> {
    client: Client,
    target: WatchTarget,
    /// How long the server keeps a watch open. `None`: list once and do not watch.
    period: Option<Duration>,
    store: Arc<Store<T>>,
    stale: Arc<StaleWatches>,
    /// `None`: start with a list.
    watcher: Option<Watcher<T>>,
    /// A list waits here until its watch opens, because only that tells its resourceVersion.
    listing: Option<Listing<T>>,
    continuity: Continuity,
    /// The revision from which the server was seen to go back. An API server that was not
    /// restarted replays the lost events, and brings no new ones until it is there again.
    lost_revision: u64,
    damage: DamageLog,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WatchState {
    /// The store is current.
    Open,
    Closed,
    /// The namespace or the kind is missing.
    NothingToWatch,
}

impl<T: Trimmed> Reflector<T> {
    pub fn new(
        client: Client,
        target: WatchTarget,
        period: Option<Duration>,
        store: Arc<Store<T>>,
        stale: Arc<StaleWatches>,
    ) -> Self {
        Self {
            client,
            target,
            period,
            store,
            stale,
            watcher: None,
            listing: None,
            continuity: Continuity::default(),
            lost_revision: 0,
            damage: DamageLog::default(),
        }
    }

    /// Fills the store. It retries only what may pass, and not for long.
    pub async fn start(&mut self) -> Result<WatchState, ApiError> {
        let started = Instant::now();
        let mut failures = 0;
        loop {
            let error = match self.connect().await {
                Ok(state) => return Ok(state),
                Err(error) => error,
            };
            let patience = match error.failure {
                Failure::Status { .. } => PATIENCE_WITH_BUSY_SERVER,
                _ => PATIENCE,
            };
            if !error.is_transient() || started.elapsed() > patience {
                return Err(error);
            }
            sleep(backoff(FIRST_RETRY, failures, SLOWEST_RETRY)).await;
            failures += 1;
        }
    }

    /// Goes on from where `start` ended, and retries every error.
    pub async fn run(mut self, state: WatchState) {
        let mut connected = Ok(state);
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let ended = match connected {
                Ok(WatchState::Open) => self.run_until(WatchState::Closed).await,
                Ok(_) => {
                    wait_until_watchable(&self.target).await;
                    Ok(())
                }
                Err(error) => Err(error),
            };
            match ended {
                Err(ApiError { failure: Failure::Expired, .. }) => {}
                Err(ApiError { failure: Failure::Forbidden(_), .. }) if self.target.is_optional => {
                    // A task that ends would count as a watch that died.
                    return std::future::pending().await;
                }
                Err(error) if self.target.is_watchable() => self.mark_stale(&error),
                _ => {}
            }
            // However it ended, a watch that ended at once must not be reopened at once.
            if started.elapsed() < Duration::from_secs(1) {
                sleep(jittered(backoff(FIRST_RETRY, failures, SLOWEST_RETRY))).await;
                failures += 1;
            } else {
                failures = 0;
            }
            connected = self.connect().await;
            if connected.is_ok() {
                self.mark_healthy();
            }
        }
    }

    /// Lists if need be, and opens the watch.
    async fn connect(&mut self) -> Result<WatchState, ApiError> {
        if self.target.is_watchable() {
            match self.run_until(WatchState::Open).await {
                Ok(()) => return Ok(WatchState::Open),
                Err(error) if error.is_not_found() && self.target.tolerates_missing_kind => {}
                Err(error) => return Err(error),
            }
        }
        self.start_over();
        self.store.replace(self.target.bucket(), Listing::default(), None);
        Ok(WatchState::NothingToWatch)
    }

    async fn run_until(&mut self, wanted: WatchState) -> Result<(), ApiError> {
        loop {
            let watcher = self.watcher.get_or_insert_with(|| {
                Watcher::new(&self.client, &self.target, self.period.unwrap_or_default())
            });
            let state = match watcher.next(&self.target).await {
                Ok(event) => self.handle(event).await,
                Err(error) => Err(error),
            };
            match state {
                Ok(state) if state == Some(wanted) => return Ok(()),
                Ok(_) => {}
                Err(error) => {
                    self.recover_from(&error);
                    return Err(error);
                }
            }
        }
    }

    /// Returns the watch's new state, if the event changes it.
    async fn handle(&mut self, event: Event<T::Wire>) -> Result<Option<WatchState>, ApiError> {
        if let Event::Applied(object) | Event::Deleted(object) = &event
            && object.version::<T>() <= self.lost_revision
        {
            self.check_server_has(object.version::<T>()).await?;
        }
        match event {
            Event::ListStarted => {
                self.listing = Some(Listing::default());
                self.continuity = Continuity::default();
            }
            Event::Listed(object) => self.add_to_listing(object),
            Event::ListDone if self.period.is_none() => {
                let listing = self.listing.take().unwrap_or_default();
                let position = listing.highest_version().max(1);
                self.store.replace(self.target.bucket(), listing, Some(position));
                return Ok(Some(WatchState::Open));
            }
            Event::ListDone => {}
            Event::Opened { position, timeout } => {
                self.continuity.opened(timeout);
                if self.continuity.has_gap() {
                    self.start_over();
                    return Ok(None);
                }
                match self.listing.take() {
                    Some(listing) => {
                        self.store.replace(self.target.bucket(), listing, Some(position));
                        if position < self.lost_revision {
                            self.continuity.note_gap();
                        }
                    }
                    None => self.check_server_has(position).await?,
                }
                return Ok(Some(WatchState::Open));
            }
            Event::Applied(object) => {
                self.damage.note::<T>(&object, &self.target);
                self.apply(object, false);
            }
            Event::Deleted(object) => {
                self.damage.forget::<T>(&object);
                self.apply(object, true);
            }
            Event::Closed => {
                self.continuity.closed();
                return Ok(Some(WatchState::Closed));
            }
        }
        Ok(None)
    }

    /// If it has not, nothing more is read from this watch.
    async fn check_server_has(&mut self, version: u64) -> Result<(), ApiError> {
        let checked = check_not_behind(&self.client, &self.target, version).await;
        checked.inspect_err(|_| self.start_over())
    }

    fn add_to_listing(&mut self, object: Object<T::Wire>) {
        self.damage.note::<T>(&object, &self.target);
        let listing = self.listing.get_or_insert_default();
        match object {
            Object::Intact(wire) | Object::Repaired(wire) => listing.add(wire, &self.store),
            Object::Unreadable(identity, _) => listing.add_unreadable(&identity, &self.store),
        }
    }

    fn apply(&self, object: Object<T::Wire>, deleted: bool) {
        let bucket = self.target.bucket();
        match object {
            Object::Intact(wire) | Object::Repaired(wire) => {
                self.store.apply(bucket, wire, deleted)
            }
            Object::Unreadable(identity, _) => {
                self.store.apply_unreadable(bucket, &identity, deleted);
            }
        }
    }

    /// Every error is followed by a list. Most wait until the server accepts a watch again, because
    /// that is the cheaper call to repeat.
    fn recover_from(&mut self, error: &ApiError) {
        match error.failure {
            Failure::Expired | Failure::Unreadable(_) => self.start_over(),
            Failure::WentBack { from, .. } => self.lost_revision = self.lost_revision.max(from),
            _ => self.continuity.note_gap(),
        }
    }

    fn start_over(&mut self) {
        self.watcher = None;
        self.listing = None;
    }

    fn mark_stale(&self, error: &ApiError) {
        self.store.set_down(self.target.bucket(), true);
        let error = error.to_string();
        let before = self.stale.lock().insert(self.description(), error.clone());
        if before.as_ref() != Some(&error) {
            tracing::warn!("{error}; retrying");
        }
    }

    fn mark_healthy(&self) {
        self.store.set_down(self.target.bucket(), false);
        let watch = self.description();
        if self.stale.lock().remove(&watch).is_some() {
            tracing::info!("watching {watch} again");
        }
    }

    fn description(&self) -> String {
        match &self.target.field_selector {
            Some(selector) => format!("{} with {selector}", self.target),
            None => self.target.to_string(),
        }
    }
}

async fn wait_until_watchable(target: &WatchTarget) {
    match &target.while_in {
        Some(namespaces) => _ = namespaces.changes().wait_for(|()| target.is_watchable()).await,
        None => sleep(MISSING_KIND_POLL).await,
    }
}
