use super::credentials::{Credentials, Grant};
use super::kind::escape;
use super::{ApiError, Failure, Target};
use crate::metrics::Metrics;
use crate::model::ownership::FIELD_MANAGER;
use crate::model::{Meta, printable, with_causes};
use crate::pacer::Pacer;
use anyhow::anyhow;
use base64::prelude::*;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, request::Builder};
use kube::client::Body;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// Parsing more than this would keep probes, the Lease and the webhook waiting.
const LARGE_ANSWER: usize = 2 << 20;

/// Otherwise the server reads each body a second time, for warnings that nobody sees.
const LENIENT: &str = "fieldValidation=Ignore";

/// API calls with a deadline each. Clones share connections and the rate limit.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    fence: Option<Fence>,
}

struct Shared {
    config: kube::Config,
    credentials: Arc<Credentials>,
    metrics: Arc<Metrics>,
    timeout: Duration,
    state: Mutex<State>,
}

struct State {
    http: kube::Client,
    /// The plugin's certificate and key that it was built with.
    identity: Option<(String, String)>,
    built: Instant,
    pacer: Option<Pacer>,
    /// When the server, through Retry-After, said to come back.
    paused_until: Instant,
}

/// A write and its body.
pub enum Write<'a> {
    Create(&'a Value),
    /// Only if the object is still as it was read, because a list is replaced whole.
    MergePatch(&'a Meta, &'a Value),
    /// A merge patch of single keys, whatever else has changed.
    MergeKeys(&'a Value),
    JsonPatch(&'a Value),
    /// A patch of this media type, as text.
    Text(&'static str, String),
    /// Only if it is the same object and still as it was read, because it may have changed hands.
    Delete(&'a Meta),
}

/// The time until which a leader may write. It is checked at each write, because a process that
/// was paused may run its workers before it notices that the Lease is gone.
#[derive(Clone)]
pub struct Fence(Arc<Mutex<Instant>>);

impl Fence {
    pub fn new(deadline: Instant) -> Self {
        Self(Arc::new(Mutex::new(deadline)))
    }

    pub fn deadline(&self) -> Instant {
        *self.0.lock()
    }

    pub fn move_to(&self, deadline: Instant) {
        *self.0.lock() = deadline;
    }
}

impl Client {
    pub(super) fn new(
        config: kube::Config,
        credentials: Arc<Credentials>,
        metrics: Arc<Metrics>,
        timeout: Duration,
        pacer: Option<Pacer>,
    ) -> anyhow::Result<Self> {
        let http = kube::Client::try_from(config.clone())
            .map_err(|error| anyhow!("cannot use the kubeconfig: {}", with_causes(&error)))?;
        let now = Instant::now();
        let state =
            Mutex::new(State { http, identity: None, built: now, pacer, paused_until: now });
        Ok(Self {
            shared: Arc::new(Shared { config, credentials, metrics, timeout, state }),
            fence: None,
        })
    }

    pub fn fenced(&self, fence: Option<Fence>) -> Self {
        Self { shared: self.shared.clone(), fence }
    }

    /// The kubeconfig, as loaded.
    pub fn config(&self) -> &kube::Config {
        &self.shared.config
    }

    /// `None` if there is no such object.
    pub async fn get<T: DeserializeOwned + Send + 'static>(
        &self,
        target: &Target,
    ) -> Result<Option<T>, ApiError> {
        let read = self.read(target, Request::get(target.path()), String::new()).await;
        ApiError::unless_gone(read.map(|(object, _)| object))
    }

    /// The objects that the server selects by their labels, and by any name that the target has.
    pub async fn select(&self, target: &Target, labels: &str) -> Result<Vec<Value>, ApiError> {
        let by_name = target
            .name
            .iter()
            .map(|name| format!("&fieldSelector=metadata.name%3D{}", escape(name)));
        let uri = format!(
            "{}?labelSelector={}{}",
            target.collection_path(),
            escape(labels),
            String::from_iter(by_name)
        );
        let (mut list, _): (Value, _) = self.read(target, Request::get(uri), String::new()).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// Returns the object as the server stored it. A create may name its target, for messages.
    pub async fn write<T: DeserializeOwned + Send + 'static>(
        &self,
        target: &Target,
        write: Write<'_>,
    ) -> Result<T, ApiError> {
        const JSON: &str = "application/json";
        const MERGE: &str = "application/merge-patch+json";
        let (method, media_type, body) = match write {
            Write::Create(body) => (Method::POST, JSON, body.to_string()),
            Write::MergePatch(meta, body) => {
                let mut body = body.clone();
                body["metadata"]["resourceVersion"] = meta.version.to_string().into();
                (Method::PATCH, MERGE, body.to_string())
            }
            Write::MergeKeys(body) => (Method::PATCH, MERGE, body.to_string()),
            Write::JsonPatch(body) => {
                (Method::PATCH, "application/json-patch+json", body.to_string())
            }
            Write::Text(media_type, body) => (Method::PATCH, media_type, body),
            Write::Delete(meta) => {
                let same = json!({"uid": meta.uid, "resourceVersion": meta.version.to_string()});
                (Method::DELETE, JSON, json!({"preconditions": same}).to_string())
            }
        };
        let uri = match method {
            Method::DELETE => target.path(),
            Method::POST => {
                format!("{}?fieldManager={FIELD_MANAGER}&{LENIENT}", target.collection_path())
            }
            _ => format!("{}?fieldManager={FIELD_MANAGER}&{LENIENT}", target.path()),
        };
        let request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, media_type);
        Ok(self.read(target, request, body).await?.0)
    }

    /// Also returns the size of the answer.
    pub(super) async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        target: &Target,
        head: Builder,
        body: String,
    ) -> Result<(T, usize), ApiError> {
        let unreadable =
            |why: String| ApiError::new("read", target, Failure::Unreadable(printable(&why)));
        let request = head.body(body.into_bytes().into()).map_err(|e| unreadable(e.to_string()))?;
        let answer = self.read_body(target, request).await?;
        let size = answer.len();
        let parse = move || serde_json::from_slice(&answer).map_err(|error| error.to_string());
        let parsed = match size > LARGE_ANSWER {
            true => {
                tokio::task::spawn_blocking(parse).await.unwrap_or_else(|it| Err(it.to_string()))
            }
            false => parse(),
        };
        Ok((parsed.map_err(unreadable)?, size))
    }

    pub(super) async fn read_body(
        &self,
        target: &Target,
        request: Request<Body>,
    ) -> Result<Bytes, ApiError> {
        let verb = match *request.method() {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if request.uri().path().ends_with(&target.collection_path()) => "list",
            _ => "get",
        };
        self.call(verb, target, request, Body::collect_bytes).await
    }

    /// Opens a watch. The caller sets the deadline for its body.
    pub(super) async fn stream(&self, target: &Target, uri: String) -> Result<Body, ApiError> {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = uri.parse().unwrap_or_default();
        self.call("watch", target, request, |body| async { Ok(body) }).await
    }

    async fn call<T, F: Future<Output = kube::Result<T>>>(
        &self,
        verb: &'static str,
        target: &Target,
        request: Request<Body>,
        finish: impl FnOnce(Body) -> F,
    ) -> Result<T, ApiError> {
        self.wait_for_turn().await;
        let (mut code, mut request) = (None, request);
        let exchange = async {
            let issued = self.shared.credentials.get().await;
            let grant = issued.grant.as_ref().map_err(|why| Failure::NoCredentials(why.clone()))?;
            request.headers_mut().extend(grant.header().map(|header| (AUTHORIZATION, header)));
            let has_lapsed = self.fence.as_ref().is_some_and(|it| it.deadline() <= Instant::now());
            if has_lapsed && request.method() != Method::GET {
                return Err(Failure::NotLeader);
            }
            let http = self.http_for(grant)?;
            let response = http.send(request).await.map_err(|error| self.unreachable(&error))?;
            let (head, body) = response.into_parts();
            code = Some(head.status.as_u16());
            if head.status.is_success() {
                return finish(body).await.map_err(|error| self.unreachable(&error));
            }
            if head.status == http::StatusCode::UNAUTHORIZED {
                self.shared.credentials.discard(&issued);
            }
            self.pause(head.headers.get(RETRY_AFTER).and_then(|s| s.to_str().ok()?.parse().ok()));
            let body = body.collect_bytes().await.unwrap_or_default();
            Err(Failure::from_status(head.status.as_u16(), &body))
        };
        let limit = self.shared.timeout;
        let result = timeout(limit, exchange).await.unwrap_or_else(|_| Err(self.silent(limit)));
        if matches!(result, Err(Failure::Unauthorized)) {
            self.reconnect();
        }
        let code = code.map_or("none".to_owned(), |code| code.to_string());
        let labels =
            [("verb", verb.into()), ("resource", target.kind.resource.into()), ("code", code)];
        self.shared.metrics.api_requests.get_or_create(&labels).inc();
        result.map_err(|failure| ApiError::new(verb, target, failure))
    }

    async fn wait_for_turn(&self) {
        let wait = {
            let mut state = self.shared.state.lock();
            let paced = state.pacer.as_mut().map(Pacer::reserve).unwrap_or_default();
            paced.max(state.paused_until.saturating_duration_since(Instant::now()))
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    /// An overloaded server is asking the whole client to wait, not just one call.
    fn pause(&self, retry_after: Option<u64>) {
        if let Some(seconds) = retry_after {
            let mut state = self.shared.state.lock();
            let until = Instant::now() + Duration::from_secs(seconds.min(60));
            state.paused_until = state.paused_until.max(until);
        }
    }

    pub(super) fn unreachable(&self, error: &dyn std::error::Error) -> Failure {
        let root =
            std::iter::successors(Some(error), |error| std::error::Error::source(*error)).last();
        Failure::Unreachable { server: self.server(), cause: with_causes(root.unwrap_or(error)) }
    }

    /// Where one connection has gone silent, the idle ones in the pool probably have too.
    pub(super) fn silent(&self, after: Duration) -> Failure {
        self.reconnect();
        Failure::Silent { server: self.server(), after }
    }

    /// Drops the pooled connections and reads the credentials again, at most once a second.
    fn reconnect(&self) {
        let mut state = self.shared.state.lock();
        if state.built.elapsed() >= Duration::from_secs(1) {
            state.built = Instant::now();
            if let Ok(http) = self.build(&state.identity) {
                state.http = http;
            }
        }
    }

    fn http_for(&self, grant: &Grant) -> Result<kube::Client, Failure> {
        let mut state = self.shared.state.lock();
        if state.identity != grant.identity {
            let built = self.build(&grant.identity);
            state.http = built.map_err(|error| Failure::NoCredentials(with_causes(&error)))?;
            state.identity.clone_from(&grant.identity);
        }
        Ok(state.http.clone())
    }

    fn build(&self, identity: &Option<(String, String)>) -> kube::Result<kube::Client> {
        let mut config = self.shared.config.clone();
        if let Some((certificate, key)) = identity {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        config.try_into()
    }

    fn server(&self) -> String {
        self.shared.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }
}
