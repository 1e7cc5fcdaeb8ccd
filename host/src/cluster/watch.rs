//! List, then watch, for ever.
//!
//! kube 5.3's watcher is not used because it yields nothing when a watch is open again, so
//! readiness could not follow it, and it hides the position that [`Store::learn`] depends on.

use super::kind::escape;
use super::store::Listing;
use super::{ApiError, Client, Failure, Kind, Store, Target};
use crate::model::wire::{self, Trimmed};
use crate::model::{Grants, Namespace, printable};
use crate::pacer::{backoff, jittered};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const PAGE_SIZE: usize = 500;
/// Pages of large objects are made shorter, because each is in memory whole.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE_OF_SECRETS: usize = 4;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);

/// What one watch covers.
pub struct Part {
    pub target: Target,
    pub field_selector: Option<String>,
    /// Watch only while the target's namespace is in this store: rights in it come and go with it.
    pub while_in: Option<Arc<Store<Namespace>>>,
    /// Losing the right to watch it is no fault.
    pub is_optional: bool,
}

impl Part {
    /// The watches of a namespaced kind in the namespaces that the grants cover.
    pub fn covering(kind: Kind, grants: &Grants, namespaces: &Arc<Store<Namespace>>) -> Vec<Self> {
        let listed = grants.namespaces.iter().map(|name| kind.within(name));
        let all = grants.namespaces.is_empty().then(|| kind.all());
        let gated = |target: Target| Self { while_in: Some(namespaces.clone()), ..target.into() };
        listed.chain(all).map(gated).collect()
    }
}

impl From<Target> for Part {
    fn from(target: Target) -> Self {
        Self { target, field_selector: None, while_in: None, is_optional: false }
    }
}

/// The running watches, which end when this is dropped.
pub struct Watches {
    client: Client,
    /// How long the server keeps a watch open. `None`: list once and do not watch.
    period: Option<Duration>,
    tasks: Mutex<JoinSet<()>>,
    stale: Arc<Stale>,
}

/// The latest error of each watch that is down.
type Stale = Mutex<BTreeMap<String, String>>;

impl Watches {
    pub fn new(client: Client, period: Option<Duration>) -> Self {
        Self { client, period, tasks: Mutex::default(), stale: Arc::default() }
    }

    /// Returns once the store is filled. Until then an error ends it; after, all are retried.
    pub async fn start<T: Trimmed>(&self, parts: Vec<Part>) -> Result<Arc<Store<T>>, ApiError> {
        let store = Arc::new(Store::new());
        let start = |part| {
            let (client, store, stale) = (self.client.clone(), store.clone(), self.stale.clone());
            self.start_feed(Feed { client, part, store, stale, position: None })
        };
        stream::iter(parts).map(start).buffer_unordered(16).try_collect::<()>().await?;
        Ok(store)
    }

    pub(super) fn only_listing(&self) -> Self {
        Self::new(self.client.clone(), None)
    }

    pub(super) fn only_lists(&self) -> bool {
        self.period.is_none()
    }

    /// Why each watch that is down is down.
    pub fn stale(&self) -> Vec<String> {
        self.stale.lock().values().cloned().collect()
    }

    /// Whether a watch has died, which only a bug can cause.
    pub fn any_ended(&self) -> bool {
        self.tasks.lock().try_join_next().is_some()
    }

    async fn start_feed<T: Trimmed>(&self, mut feed: Feed<T>) -> Result<(), ApiError> {
        let started = Instant::now();
        let mut failures = 0;
        let opened = loop {
            let error = match feed.connect(self.period).await {
                Ok(opened) => break opened,
                Err(error) => error,
            };
            // A busy server deserves more patience than a wrong address.
            let patience = if matches!(error.failure, Failure::Status { .. }) { 60 } else { 3 };
            if !error.is_transient() || started.elapsed() > Duration::from_secs(patience) {
                return Err(error);
            }
            sleep(backoff(FIRST_RETRY, failures, SLOWEST_RETRY)).await;
            failures += 1;
        };
        if let Some(period) = self.period {
            self.tasks.lock().spawn(feed.follow(opened, period));
        }
        Ok(())
    }
}

struct Feed<T> {
    client: Client,
    part: Part,
    store: Arc<Store<T>>,
    stale: Arc<Stale>,
    /// Where to resume. `None`: list first.
    position: Option<u64>,
}

/// An open watch, and the time by which the server will have closed it.
struct Opened(Body, Duration);

#[derive(Deserialize)]
struct Page<W> {
    metadata: PageMetadata,
    items: Option<Vec<W>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    #[serde(deserialize_with = "wire::version")]
    resource_version: u64,
    r#continue: Option<String>,
}

#[derive(Deserialize)]
struct Event<'a, W> {
    r#type: &'a str,
    object: W,
}

impl<T: Trimmed> Feed<T> {
    async fn follow(mut self, opened: Option<Opened>, period: Duration) {
        let mut connected = Ok(opened);
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let ended = match connected {
                Ok(Some(opened)) => self.read(opened).await,
                Ok(None) => self.wait_until_watchable().await,
                Err(error) => Err(error),
            };
            match ended {
                Err(ApiError { failure: Failure::Expired, .. }) => self.position = None,
                Err(ApiError { failure: Failure::Forbidden(_), .. }) if self.part.is_optional => {
                    return std::future::pending().await;
                }
                Err(error) if self.is_watchable() => {
                    // Resuming would only meet the same event again.
                    let is_stuck = matches!(error.failure, Failure::Unreadable(_));
                    // Access is granted by what namespaces say, so they have to be current the
                    // moment the watch is back. A resumed one has yet to bring what it missed.
                    if is_stuck || self.part.target.kind == Kind::NAMESPACE {
                        self.position = None;
                    }
                    self.set_health(Some(&error));
                }
                _ => {}
            }
            // However it ended, a watch that ended at once must not be reopened at once.
            if started.elapsed() < Duration::from_secs(1) {
                sleep(jittered(backoff(FIRST_RETRY, failures, SLOWEST_RETRY))).await;
                failures += 1;
            } else {
                failures = 0;
            }
            connected = self.connect(Some(period)).await;
            if connected.is_ok() {
                self.set_health(None);
            }
        }
    }

    /// Lists if need be, and opens the watch. `None` if there is nothing to watch now.
    async fn connect(&mut self, period: Option<Duration>) -> Result<Option<Opened>, ApiError> {
        let opened =
            if self.is_watchable() { Some(self.list_and_open(period).await) } else { None };
        match opened {
            // The kind itself is missing: its definition is not installed yet, or any more.
            Some(Err(error))
                if error.is_not_found()
                    && (self.part.target.name.is_some()
                        || self.part.target.kind == Kind::POLICY) => {}
            Some(opened) => return opened,
            None => {}
        }
        self.position = None;
        self.store.replace(self.part.target.bucket(), Listing::new(), None);
        Ok(None)
    }

    async fn list_and_open(
        &mut self,
        period: Option<Duration>,
    ) -> Result<Option<Opened>, ApiError> {
        let position = match self.position {
            Some(position) => position,
            None => self.list().await?,
        };
        self.position = Some(position);
        let Some(period) = period else { return Ok(None) };
        let seconds = jittered(period).as_secs().max(1);
        let uri = self.uri(&format!(
            "watch=true&allowWatchBookmarks=true&resourceVersion={position}&timeoutSeconds={seconds}"
        ));
        let body = self.client.stream(&self.part.target, uri).await?;
        Ok(Some(Opened(body, Duration::from_secs(seconds + 5))))
    }

    async fn list(&self) -> Result<u64, ApiError> {
        let mut listing = Listing::new();
        let is_secret = self.part.target.kind == Kind::SECRET;
        let mut query =
            format!("limit={}", if is_secret { FIRST_PAGE_OF_SECRETS } else { PAGE_SIZE });
        loop {
            let request = http::Request::get(self.uri(&query));
            let (page, bytes): (Page<T::Wire>, _) =
                self.client.read(&self.part.target, request, String::new()).await?;
            let count = page.items.as_ref().map_or(0, Vec::len).max(1);
            let limit = (PAGE_BYTES * count / bytes.max(1)).clamp(1, PAGE_SIZE);
            page.items.into_iter().flatten().for_each(|wire| listing.add(wire, &self.store));
            let position = page.metadata.resource_version;
            match page.metadata.r#continue.filter(|token| !token.is_empty()) {
                Some(token) => query = format!("limit={limit}&continue={}", escape(&token)),
                None => {
                    self.store.replace(self.part.target.bucket(), listing, Some(position));
                    return Ok(position);
                }
            }
        }
    }

    /// Applies events until the server closes the watch. Silence past that time is a dead line.
    async fn read(&mut self, Opened(mut body, patience): Opened) -> Result<(), ApiError> {
        let mut partial = Vec::new();
        let failure = 'stream: loop {
            let data = match timeout(patience, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(None) => return Ok(()),
                Ok(Some(Err(error))) => break self.client.unreachable(&error),
                Err(_) => break self.client.silent(patience),
            };
            for piece in data.split_inclusive(|&byte| byte == b'\n') {
                partial.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    if let Err(failure) = self.apply(&partial) {
                        break 'stream failure;
                    }
                    partial.clear();
                }
            }
        };
        Err(ApiError::new("watch", &self.part.target, failure))
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), Failure> {
        let event = match serde_json::from_slice::<Event<T::Wire>>(line) {
            Ok(event) if event.r#type != "ERROR" => event,
            unusual => {
                let event: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
                let status = &event["object"];
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok());
                let why = unusual.err().map(|error| printable(&error.to_string()));
                return Err(match code {
                    Some(code) => Failure::from_status(code, status.to_string().as_bytes()),
                    None => Failure::Unreadable(why.unwrap_or_default()),
                });
            }
        };
        self.position = Some(T::metadata(&event.object).resource_version);
        if event.r#type != "BOOKMARK" {
            self.store.apply(self.part.target.bucket(), event.object, event.r#type == "DELETED");
        }
        Ok(())
    }

    fn is_watchable(&self) -> bool {
        let gate = self.part.while_in.as_ref().zip(self.part.target.namespace.as_ref());
        gate.is_none_or(|(store, name)| {
            store.get(name, name).is_some_and(|ns| !ns.meta.terminating)
        })
    }

    async fn wait_until_watchable(&self) -> Result<(), ApiError> {
        match &self.part.while_in {
            Some(namespaces) => drop(namespaces.changes().wait_for(|()| self.is_watchable()).await),
            None => sleep(Duration::from_secs(1)).await,
        }
        Ok(())
    }

    fn uri(&self, query: &str) -> String {
        let by_name = self.part.target.name.as_ref().map(|name| format!("metadata.name={name}"));
        let selector = by_name.as_deref().or(self.part.field_selector.as_deref());
        let selector = selector.map(|text| format!("&fieldSelector={}", escape(text)));
        format!("{}?{query}{}", self.part.target.collection_path(), selector.unwrap_or_default())
    }

    fn set_health(&self, error: Option<&ApiError>) {
        let selector = self.part.field_selector.as_ref().map(|it| format!(" with {it}"));
        let watch = format!("{}{}", self.part.target, selector.unwrap_or_default());
        self.store.set_down(self.part.target.bucket(), error.is_some());
        let mut stale = self.stale.lock();
        match error.map(ApiError::to_string) {
            Some(error) if stale.get(&watch) == Some(&error) => {}
            Some(error) => {
                tracing::warn!("{error}; retrying");
                stale.insert(watch, error);
            }
            None if stale.remove(&watch).is_some() => tracing::info!("watching {watch} again"),
            None => {}
        }
    }
}
