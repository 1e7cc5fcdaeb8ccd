//! A loopback proxy in front of a real server, for making faults.

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivatePkcs8KeyDer;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

/// What to do with one request.
pub enum Action {
    Forward,
    /// Forward it to this path instead.
    ForwardTo(String),
    /// Answer with a status, headers and a body, without asking the server.
    Answer(u16, Vec<(&'static str, String)>, Vec<u8>),
    /// Let the server carry it out, then close the connection without a reply.
    DropReply,
    /// Close the connection without asking the server.
    Refuse,
    Hang,
    /// Forward it once the [`Gate`] is open.
    Wait(watch::Receiver<()>),
}

/// Holds requests back until it is dropped.
pub struct Gate {
    held: Arc<AtomicUsize>,
    _closed: watch::Sender<()>,
}

impl Gate {
    /// How many requests have come to it.
    pub fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }
}

impl Action {
    pub fn status(code: u16) -> Self {
        Self::Answer(code, Vec::new(), b"injected".to_vec())
    }
}

/// The body of the request that a rule was given.
pub fn body_of(request: &Parts) -> String {
    String::from_utf8_lossy(request.extensions.get::<Bytes>().unwrap()).into()
}

type Rule = Box<dyn FnMut(&Parts) -> Action + Send>;
type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Clone, Copy)]
enum Fate {
    Closed,
    Silent,
}

struct Shared {
    upstream: String,
    http: reqwest::Client,
    rule: Mutex<Rule>,
    /// What becomes of the connections that are open when it is sent.
    fate: watch::Sender<Fate>,
}

pub struct Proxy {
    pub address: String,
    /// PEM, if the proxy speaks TLS.
    pub certificate: String,
    shared: Arc<Shared>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Proxy {
    pub fn plain(upstream: &str) -> Self {
        Self::plain_at("127.0.0.1:0", upstream)
    }

    pub fn plain_at(address: &str, upstream: &str) -> Self {
        Self::start(address, upstream, None, String::new())
    }

    pub fn tls(upstream: &str) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap();
        Self::start("127.0.0.1:0", upstream, Some(Arc::new(config).into()), issued.cert.pem())
    }

    fn start(address: &str, upstream: &str, tls: Option<TlsAcceptor>, certificate: String) -> Self {
        let listener = std::net::TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let http = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
        let shared = Arc::new(Shared {
            upstream: upstream.to_owned(),
            http: http.redirect(reqwest::redirect::Policy::none()).build().unwrap(),
            rule: Mutex::new(Box::new(|_| Action::Forward)),
            fate: watch::Sender::new(Fate::Closed),
        });
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let serving = shared.clone();
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(accept(listener, tls, serving));
            let _ = runtime.block_on(stopped);
        });
        Self { address, certificate, shared, _stop: stop }
    }

    /// The rule may block, and may call the server itself before the request goes on.
    pub fn rule(&self, rule: impl FnMut(&Parts) -> Action + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Keeps the chosen requests on their way, which holds a race open for as long as a test needs.
    pub fn hold(&self, is_chosen: impl Fn(&Parts) -> bool + Send + 'static) -> Gate {
        let (closed, opened) = watch::channel(());
        let gate = Gate { held: Arc::default(), _closed: closed };
        let held = gate.held.clone();
        self.rule(move |request| {
            if !is_chosen(request) {
                return Action::Forward;
            }
            held.fetch_add(1, Ordering::Relaxed);
            Action::Wait(opened.clone())
        });
        gate
    }

    pub fn heal(&self) {
        self.rule(|_| Action::Forward);
    }

    pub fn close_connections(&self) {
        self.shared.fate.send_replace(Fate::Closed);
    }

    /// Open connections stay open and never carry another byte.
    pub fn silence_connections(&self) {
        self.shared.fate.send_replace(Fate::Silent);
    }

    /// Closes what is open and refuses what comes.
    pub fn cut(&self) {
        self.rule(|_| Action::Refuse);
        self.close_connections();
    }
}

async fn accept(listener: std::net::TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let (tls, shared) = (tls.clone(), shared.clone());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, shared).await,
                Some(tls) => {
                    if let Ok(stream) = tls.accept(stream).await {
                        converse(stream, shared).await;
                    }
                }
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) {
    let mut fate = shared.fate.subscribe();
    let service = hyper::service::service_fn(|request| handle(request, shared.clone()));
    let connection =
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    tokio::select! {
        biased;
        _ = fate.changed() => {}
        _ = &mut connection => return,
    }
    if matches!(*fate.borrow(), Fate::Silent) {
        std::future::pending::<()>().await;
    }
}

async fn handle(request: Request<Incoming>, shared: Arc<Shared>) -> io::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    head.extensions.insert(body.clone());
    let (ruling, asked) = (shared.clone(), head.clone());
    let action = tokio::task::spawn_blocking(move || ruling.rule.lock().unwrap()(&asked)).await?;
    let path = match &action {
        Action::Answer(code, headers, body) => {
            let response =
                headers.iter().fold(Response::builder(), |r, (name, value)| r.header(*name, value));
            let body = Full::from(body.clone()).map_err(io::Error::other).boxed_unsync();
            return Ok(response.status(*code).body(body).unwrap());
        }
        Action::Refuse => return Err(io::Error::other("refused")),
        Action::Hang => std::future::pending().await,
        Action::Wait(gate) => {
            let _ = gate.clone().changed().await;
            head.uri.to_string()
        }
        Action::ForwardTo(path) => path.clone(),
        Action::Forward | Action::DropReply => head.uri.to_string(),
    };
    let request = shared.http.request(head.method, format!("{}{path}", shared.upstream));
    let answer = request.headers(head.headers).body(body).send().await.map_err(io::Error::other)?;
    if matches!(action, Action::DropReply) {
        return Err(io::Error::other("dropped"));
    }
    let mut response = Response::builder().status(answer.status());
    *response.headers_mut().unwrap() = answer.headers().clone();
    let chunks = futures::stream::try_unfold(answer, async |mut answer| {
        let chunk = answer.chunk().await.map_err(io::Error::other)?;
        Ok(chunk.map(|chunk| (Frame::data(chunk), answer)))
    });
    Ok(response.body(StreamBody::new(chunks).boxed_unsync()).unwrap())
}

impl crate::Plane {
    /// A proxy for the API server, and `NAME.kubeconfig` to reach it as that user.
    pub fn proxy(&self, user: &str) -> Proxy {
        let proxy = Proxy::tls(&self.api.server);
        self.kubeconfig_through(&proxy, user, serde_json::json!({"token": user}));
        proxy
    }

    /// Writes `NAME.kubeconfig`, for a proxy that speaks TLS.
    pub fn kubeconfig_through(&self, proxy: &Proxy, name: &str, user: serde_json::Value) {
        let authority = format!("{name}-proxy.crt");
        self.files.write(&authority, &proxy.certificate);
        self.kubeconfig_trusting(&authority, name, &format!("https://{}", proxy.address), user);
    }
}
