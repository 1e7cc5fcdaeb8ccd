//! Makes a tower layer of an `async fn(state, request, next)`, as axum's `from_fn` does.

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use std::sync::Arc;
use std::task::{Context, Poll};
use tower::layer::layer_fn;
use tower::{BoxError, Layer, Service, ServiceExt};

pub type Request = http::Request<kube::client::Body>;
/// A stream, so that a layer can also act on what arrives after the head.
pub type Body<E> = BoxStream<'static, Result<Bytes, E>>;
pub type Response<E> = http::Response<Body<E>>;
type ResponseFuture<E> = BoxFuture<'static, Result<Response<E>, E>>;

/// The layers below, which fail with `E`.
pub struct Next<E>(Arc<dyn Fn(Request) -> ResponseFuture<E> + Send + Sync>);

pub fn from_fn<State, Inner, Outer, F>(
    state: State,
    handle: fn(State, Request, Next<Inner>) -> F,
) -> impl Layer<Next<Inner>, Service = Next<Outer>>
where
    State: Clone + Send + Sync + 'static,
    Inner: 'static,
    Outer: 'static,
    F: Future<Output = Result<Response<Outer>, Outer>> + Send + 'static,
{
    layer_fn(move |next: Next<Inner>| {
        let state = state.clone();
        Next::new(move |request| handle(state.clone(), request, next.clone()))
    })
}

impl<E: 'static> Next<E> {
    pub fn new<F>(handle: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Response<E>, E>> + Send + 'static,
    {
        Self(Arc::new(move |request| handle(request).boxed()))
    }

    pub fn run(&self, request: Request) -> ResponseFuture<E> {
        (self.0)(request)
    }

    /// A kube client that sends through these layers. It returns `E` in `kube::Error::Service`.
    pub fn into_kube(self, default_namespace: &str) -> kube::Client
    where
        E: Into<BoxError>,
    {
        let with_http_body = |response: Response<E>| {
            response.map(|chunks| StreamBody::new(chunks.map_ok(Frame::data)))
        };
        kube::Client::new(self.map_response(with_http_body), default_namespace)
    }
}

impl<E> Clone for Next<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E: 'static> Service<Request> for Next<E> {
    type Response = Response<E>;
    type Error = E;
    type Future = ResponseFuture<E>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        self.run(request)
    }
}

/// Reads a whole body. One that came as a single chunk is not copied.
pub async fn collect<E>(body: Body<E>) -> Result<Bytes, E> {
    Ok(StreamBody::new(body.map_ok(Frame::data)).collect().await?.to_bytes())
}
