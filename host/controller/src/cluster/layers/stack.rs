//! The layers, outermost first.
//!
//! Their order matters. A call waits for its turn before its deadline starts, so a rate limit
//! never looks like a silent server. The fence comes after everything that can wait.

use super::from_fn::{Body, Next, Request, Response, collect, from_fn};
use super::utf8::Utf8Repair;
use crate::cluster::connection::Connection;
use crate::cluster::credentials::Credentials;
use crate::cluster::error::{ApiError, Failure};
use crate::cluster::fence::Fence;
use crate::cluster::request_info::{ResourcePath, is_watch, parameter, set_parameter, verb};
use crate::metrics::Metrics;
use crate::rate_limit::TokenBucket;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use sakeeper_engine::model::ownership::FIELD_MANAGER;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceBuilder;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// How long after its `timeoutSeconds` the server must have closed a watch.
const WATCH_GRACE: Duration = Duration::from_secs(5);

type Outcome = Result<Response<Failure>, Failure>;

pub fn stack(
    connection: Arc<Connection>,
    credentials: Arc<Credentials>,
    metrics: Arc<Metrics>,
    limit: Duration,
    rate_limit: Option<TokenBucket>,
) -> Next<ApiError> {
    let pace = Pace { rate_limit, paused_until: Instant::now() };
    ServiceBuilder::new()
        .layer(from_fn((), describe_errors))
        .layer(from_fn(metrics, count_requests))
        .layer(from_fn((), repair_utf8))
        .layer(from_fn((), add_write_defaults))
        .layer(from_fn(Arc::new(Mutex::new(pace)), wait_for_turn))
        .layer(from_fn(Deadline { connection: connection.clone(), limit }, enforce_deadline))
        .layer(from_fn(Login { connection: connection.clone(), credentials }, authenticate))
        .layer(from_fn((), read_failure))
        .layer(from_fn((), check_fence))
        .service(Next::new(move |request| send(connection.clone(), request)))
}

/// Turns every failure, and every status but 2xx, into an error that names the call.
async fn describe_errors(
    _: (),
    request: Request,
    next: Next<Failure>,
) -> Result<Response<ApiError>, ApiError> {
    let path = ResourcePath::parse(request.uri().path());
    let verb = verb(&request, &path);
    let describe = move |failure| ApiError::at(verb, path.clone(), failure);
    let response = next.run(request).await.map_err(&describe)?;
    match failure_of(&response) {
        Some(failure) => Err(describe(failure.clone())),
        None => Ok(response.map(|body| body.map_err(describe).boxed())),
    }
}

async fn count_requests(metrics: Arc<Metrics>, request: Request, next: Next<Failure>) -> Outcome {
    let path = ResourcePath::parse(request.uri().path());
    let verb = verb(&request, &path);
    let outcome = next.run(request).await;
    let code = match &outcome {
        Ok(response) => response.status().as_str().to_owned(),
        Err(_) => "none".to_owned(),
    };
    let labels = [("verb", verb.to_owned()), ("resource", path.resource), ("code", code)];
    metrics.api_requests.get_or_create(&labels).inc();
    outcome
}

async fn repair_utf8(_: (), request: Request, next: Next<Failure>) -> Outcome {
    let response = next.run(request).await?;
    let mut utf8 = Utf8Repair::default();
    Ok(response.map(|body| body.map_ok(move |chunk| utf8.repair(chunk)).boxed()))
}

async fn add_write_defaults(_: (), mut request: Request, next: Next<Failure>) -> Outcome {
    if matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH) {
        // With validation, the server reads each body a second time, for warnings that nobody sees.
        for (name, value) in [("fieldManager", FIELD_MANAGER), ("fieldValidation", "Ignore")] {
            if parameter(&request, name).is_none() {
                set_parameter(&mut request, name, value);
            }
        }
    }
    next.run(request).await
}

struct Pace {
    rate_limit: Option<TokenBucket>,
    /// When the server, through Retry-After, said to come back.
    paused_until: Instant,
}

impl Pace {
    /// Takes a turn, and says how long to wait for it.
    fn reserve(&mut self) -> Duration {
        let for_token = self.rate_limit.as_mut().map(TokenBucket::reserve).unwrap_or_default();
        for_token.max(self.paused_until.saturating_duration_since(Instant::now()))
    }

    fn pause(&mut self, time: Duration) {
        self.paused_until = self.paused_until.max(Instant::now() + time.min(LONGEST_RETRY_AFTER));
    }
}

async fn wait_for_turn(pace: Arc<Mutex<Pace>>, request: Request, next: Next<Failure>) -> Outcome {
    let wait = pace.lock().reserve();
    if !wait.is_zero() {
        sleep(wait).await;
    }
    let response = next.run(request).await?;
    // An overloaded server is asking the whole client to wait, not just one call.
    if let Some(Failure::Status { .. }) = failure_of(&response)
        && let Some(time) = retry_after(&response)
    {
        pace.lock().pause(time);
    }
    Ok(response)
}

fn retry_after(response: &Response<Failure>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}

#[derive(Clone)]
struct Deadline {
    connection: Arc<Connection>,
    limit: Duration,
}

/// A call has one limit for its head and its body. An open watch only may not fall silent.
async fn enforce_deadline(deadline: Deadline, request: Request, next: Next<Failure>) -> Outcome {
    let Deadline { connection, limit } = deadline;
    let started = Instant::now();
    let longest_silence = longest_silence_of_watch(&request);
    let in_time = timeout(limit, next.run(request)).await;
    let response = in_time.map_err(|_| connection.went_silent(limit))??;
    let body_limit = match longest_silence {
        Some(silence) if response.status().is_success() => BodyLimit::EachChunk(silence),
        _ => BodyLimit::Whole { started, limit },
    };
    Ok(response.map(|body| body_limit.enforce(body, connection)))
}

fn longest_silence_of_watch(request: &Request) -> Option<Duration> {
    if !is_watch(request) {
        return None;
    }
    let seconds = parameter(request, "timeoutSeconds")?.parse().ok()?;
    Some(Duration::from_secs(seconds).saturating_add(WATCH_GRACE))
}

#[derive(Clone, Copy)]
enum BodyLimit {
    Whole { started: Instant, limit: Duration },
    EachChunk(Duration),
}

impl BodyLimit {
    fn enforce(self, body: Body<Failure>, connection: Arc<Connection>) -> Body<Failure> {
        let chunks =
            stream::try_unfold((body, connection), move |(mut body, connection)| async move {
                let (left, limit) = match self {
                    Self::Whole { started, limit } => {
                        (limit.saturating_sub(started.elapsed()), limit)
                    }
                    Self::EachChunk(limit) => (limit, limit),
                };
                let in_time = timeout(left, body.try_next()).await;
                let chunk = in_time.map_err(|_| connection.went_silent(limit))??;
                Ok(chunk.map(|chunk| (chunk, (body, connection))))
            });
        chunks.boxed()
    }
}

#[derive(Clone)]
struct Login {
    connection: Arc<Connection>,
    credentials: Arc<Credentials>,
}

/// Adds the credentials that change. kube adds those that do not.
async fn authenticate(login: Login, mut request: Request, next: Next<Failure>) -> Outcome {
    let issued = login.credentials.get().await;
    let credential = issued.result.as_ref().map_err(|why| Failure::NoCredentials(why.clone()))?;
    if let Some(header) = credential.authorization() {
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    login.connection.use_certificate(credential.certificate.as_ref())?;
    let response = next.run(request).await?;
    if let Some(Failure::Unauthorized) = failure_of(&response) {
        login.credentials.discard(&issued);
        // A client certificate is presented only when a connection is made.
        login.connection.reconnect();
    }
    Ok(response)
}

/// Says what each status but 2xx means. The layers above go by that and never by the code, because
/// one namespace's admission webhook can answer with any code, and with a `Retry-After`.
async fn read_failure(_: (), request: Request, next: Next<Failure>) -> Outcome {
    let uri = request.uri().clone();
    let response = next.run(request).await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let resource = ResourcePath::parse(uri.path()).resource;
    let (mut head, body) = response.into_parts();
    let body = collect(body).await.unwrap_or_default();
    head.extensions.insert(Failure::from_status(head.status.as_u16(), &body, &resource));
    Ok(Response::from_parts(head, stream::empty().boxed()))
}

fn failure_of(response: &Response<Failure>) -> Option<&Failure> {
    response.extensions().get()
}

async fn check_fence(_: (), request: Request, next: Next<Failure>) -> Outcome {
    if request.method() != Method::GET
        && let Some(fence) = request.extensions().get::<Fence>()
        && fence.deadline() <= Instant::now()
    {
        return Err(Failure::NotLeader);
    }
    next.run(request).await
}

async fn send(connection: Arc<Connection>, request: Request) -> Outcome {
    let client = connection.client();
    let unreachable = move |error| connection.unreachable(&error);
    let response = client.send(request).await.map_err(&unreachable)?;
    Ok(response.map(|body| body.into_data_stream().map_err(unreachable).boxed()))
}
