//! kube's watcher, made to say when a watch opens and when it ends.
//!
//! On its own it reopens a watch in silence and hides the list's resourceVersion. Readiness, the
//! back-off and `Store::learn` need both, so a layer under it reports them. A start then reads:
//! `ListStarted`, `Listed` for each object, `ListDone`, `Opened`, the changes, `Closed`, `Opened`.

use super::target::WatchTarget;
use super::watched::{Object, Watched};
use crate::cluster::client::Client;
use crate::cluster::error::{ApiError, Failure, find_cause};
use crate::cluster::layers::{Next, Request, Response, from_fn};
use crate::cluster::request_info::{is_watch, parameter, set_parameter};
use crate::rate_limit::jittered;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::core::Status;
use kube::runtime::watcher::{self, watcher};
use parking_lot::Mutex;
use sakeeper_engine::model::Trimmed;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tower::ServiceBuilder;

const PAGE_SIZE: usize = 500;
/// Pages of large objects are made shorter, because each is in memory whole.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE_OF_DATA: usize = 4;

pub enum Event<W> {
    ListStarted,
    Listed(Object<W>),
    ListDone,
    /// The server accepted a watch from this resourceVersion, and is to end it after `timeout`.
    Opened {
        position: u64,
        timeout: Duration,
    },
    Applied(Object<W>),
    Deleted(Object<W>),
    /// The server ended the watch, as it does after `timeoutSeconds`.
    Closed,
}

/// After an error or `Closed` it goes on from where it was. A new one starts with a list.
pub struct Watcher<T: Trimmed> {
    events: BoxStream<'static, watcher::Result<watcher::Event<Watched<T>>>>,
    openings: mpsc::UnboundedReceiver<Opening>,
}

impl<T: Trimmed> Watcher<T> {
    /// `period` is about how long the server is to keep each watch open.
    pub fn new(client: &Client, target: &WatchTarget, period: Duration) -> Self {
        let (opened, openings) = mpsc::unbounded_channel();
        let holds_data = target.is_kind::<Secret>() || target.is_kind::<ConfigMap>();
        let limit = if holds_data { FIRST_PAGE_OF_DATA } else { PAGE_SIZE };
        let service = ServiceBuilder::new()
            .layer(from_fn(Reporter { opened, period }, report_watches))
            .layer(from_fn(Arc::new(Mutex::new(Page { limit, bytes: 0 })), size_pages))
            .service(client.service());
        let kube = service.into_kube(&client.config().default_namespace);
        let api = match &target.namespace {
            Some(namespace) => Api::namespaced_with(kube, namespace, &target.resource),
            None => Api::all_with(kube, &target.resource),
        };
        let config = watcher::Config {
            field_selector: target.selector(),
            label_selector: target.label_selector.clone(),
            page_size: Some(limit as u32),
            // This turns off kube's idle timeout, which would hide a silent connection. The layer
            // sets the real `timeoutSeconds`, and the client's deadline makes silence an error.
            timeout: Some(0),
            ..watcher::Config::default()
        };
        Self { events: watcher(api, config).boxed(), openings }
    }

    /// `target` is only for messages.
    pub async fn next(&mut self, target: &WatchTarget) -> Result<Event<T::Wire>, ApiError> {
        tokio::select! {
            Some(opening) = self.openings.recv() => opening.into_event(target),
            Some(event) = self.events.next() => match event {
                Ok(watcher::Event::Init) => Ok(Event::ListStarted),
                Ok(watcher::Event::InitApply(watched)) => Ok(Event::Listed(watched.object)),
                Ok(watcher::Event::InitDone) => Ok(Event::ListDone),
                Ok(watcher::Event::Apply(watched)) => Ok(Event::Applied(watched.object)),
                Ok(watcher::Event::Delete(watched)) => Ok(Event::Deleted(watched.object)),
                Err(error) => match interruption(error, target) {
                    Interruption::Closed => Ok(Event::Closed),
                    Interruption::Failed(error) => Err(error),
                },
            },
            else => Ok(Event::Closed),
        }
    }
}

fn interruption(error: watcher::Error, target: &WatchTarget) -> Interruption {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    if let InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) = &error
        && let Some(ours) = find_cause::<Interruption>(cause)
    {
        return match (ours.clone(), &target.name) {
            (Interruption::Failed(error), Some(name)) => Interruption::Failed(error.about(name)),
            (ours, _) => ours,
        };
    }
    Interruption::Failed(match error {
        InitialListFailed(kube::Error::SerdeError(why)) => {
            ApiError::new("read", target, Failure::unreadable(why))
        }
        WatchError(status) | WatchFailed(kube::Error::Api(status)) => {
            ApiError::new("watch", target, failure_in_stream(&status))
        }
        other => ApiError::new("watch", target, Failure::unreadable(other)),
    })
}

fn failure_in_stream(status: &Status) -> Failure {
    match status.code {
        // kube reads an event that it cannot parse as a blank Status.
        0 => Failure::unreadable("an event does not fit its kind"),
        code => Failure::from_status(code, &serde_json::to_vec(status).unwrap_or_default(), ""),
    }
}

/// Its text leaves out the cause, because kube drops a watch's error whose text speaks of an EOF.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the watch was interrupted")]
enum Interruption {
    Closed,
    Failed(ApiError),
}

struct Opening {
    resource_version: String,
    timeout: Duration,
    /// The layer holds the response until this is dropped, so no change can overtake `Opened`.
    _release: oneshot::Sender<()>,
}

impl Opening {
    fn into_event<W>(self, target: &WatchTarget) -> Result<Event<W>, ApiError> {
        let position = self.resource_version.parse().map_err(|_| {
            ApiError::new("read", target, Failure::unreadable("resourceVersion is not a number"))
        })?;
        Ok(Event::Opened { position, timeout: self.timeout })
    }
}

#[derive(Clone)]
struct Reporter {
    opened: mpsc::UnboundedSender<Opening>,
    period: Duration,
}

/// Reports each watch that opens, and ends its body with an error, which kube does pass on.
async fn report_watches(
    reporter: Reporter,
    mut request: Request,
    next: Next<ApiError>,
) -> Result<Response<Interruption>, Interruption> {
    if !is_watch(&request) {
        let response = next.run(request).await.map_err(Interruption::Failed)?;
        return Ok(response.map(|body| body.map_err(Interruption::Failed).boxed()));
    }
    let seconds = jittered(reporter.period).as_secs().max(1);
    set_parameter(&mut request, "timeoutSeconds", &seconds.to_string());
    let resource_version = parameter(&request, "resourceVersion").unwrap_or_default().into_owned();
    let response = next.run(request).await.map_err(Interruption::Failed)?;

    let (_release, released) = oneshot::channel();
    let timeout = Duration::from_secs(seconds);
    _ = reporter.opened.send(Opening { resource_version, timeout, _release });
    _ = released.await;
    let end = stream::iter([Err(Interruption::Closed)]);
    Ok(response.map(|body| body.map_err(Interruption::Failed).chain(end).boxed()))
}

/// The latest page of a list.
struct Page {
    limit: usize,
    bytes: usize,
}

/// Asks for as many objects as fit in `PAGE_BYTES`, going by the page before, which was full.
async fn size_pages(
    page: Arc<Mutex<Page>>,
    mut request: Request,
    next: Next<ApiError>,
) -> Result<Response<ApiError>, ApiError> {
    let Some(first_limit) = parameter(&request, "limit").and_then(|text| text.parse().ok()) else {
        return next.run(request).await;
    };
    let limit = if parameter(&request, "continue").is_some() {
        let before = page.lock();
        (PAGE_BYTES * before.limit / before.bytes.max(1)).clamp(1, PAGE_SIZE)
    } else {
        first_limit
    };
    *page.lock() = Page { limit, bytes: 0 };
    set_parameter(&mut request, "limit", &limit.to_string());
    let response = next.run(request).await?;
    Ok(response.map(|body| body.inspect_ok(move |chunk| page.lock().bytes += chunk.len()).boxed()))
}
