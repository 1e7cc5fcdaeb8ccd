//! The small HTTP server behind the admin port and the webhook.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// For a TLS handshake or a request's headers. It also ends idle connections.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 512;
const MAX_BUFFER_BYTES: usize = 64 << 10;

/// `HOST:PORT`, or `:PORT` for every interface, as Kubernetes' own flags allow.
#[derive(Clone, Debug)]
pub struct ListenAddress {
    /// Tried in order, until one can be bound.
    candidates: Vec<SocketAddr>,
}

impl ListenAddress {
    pub async fn bind(&self) -> io::Result<TcpListener> {
        TcpListener::bind(self.candidates.as_slice()).await
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = || "write HOST:PORT, such as 127.0.0.1:8080".to_owned();
        if let Some(port) = text.strip_prefix(':') {
            let port: u16 = port.parse().map_err(|_| usage())?;
            // The first takes IPv4 connections too. The second is for a machine without IPv6.
            let any_ipv6 = SocketAddr::from((Ipv6Addr::UNSPECIFIED, port));
            let any_ipv4 = SocketAddr::from((Ipv4Addr::UNSPECIFIED, port));
            return Ok(Self { candidates: vec![any_ipv6, any_ipv4] });
        }
        let mut resolved = text.to_socket_addrs().map_err(|_| usage())?;
        let address = resolved.next().ok_or_else(usage)?;
        Ok(Self { candidates: vec![address] })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.candidates.first() {
            Some(address) => write!(formatter, "{address}"),
            None => Ok(()),
        }
    }
}

pub type Reply = Response<Full<Bytes>>;

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request<Incoming>) -> impl Future<Output = Reply> + Send;
}

pub fn reply(status: StatusCode, media_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(Full::from(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply
}

pub fn text(status: StatusCode, line: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, handler: Arc<impl Handler>) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = connections.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely; some will come free.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let tls = tls.clone();
        let handler = handler.clone();
        tokio::spawn(async move {
            serve_connection(stream, tls, &*handler).await;
            drop(permit);
        });
    }
}

async fn serve_connection(stream: TcpStream, tls: Option<TlsAcceptor>, handler: &impl Handler) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => serve_requests(stream, handler).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(READ_TIMEOUT, tls.accept(stream)).await {
                serve_requests(stream, handler).await;
            }
        }
    }
}

async fn serve_requests(stream: impl AsyncRead + AsyncWrite + Unpin, handler: &impl Handler) {
    let service = hyper::service::service_fn(|request| async move {
        Ok::<Reply, Infallible>(handler.handle(request).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client that goes away is its own concern.
    let _ = connection.await;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(text: &str) -> Result<Vec<String>, String> {
        let address: ListenAddress = text.parse()?;
        Ok(address.candidates.iter().map(SocketAddr::to_string).collect())
    }

    #[test]
    fn a_port_alone_stands_for_every_interface() {
        assert_eq!(candidates(":8080").unwrap(), ["[::]:8080", "0.0.0.0:8080"]);
        assert_eq!(candidates("127.0.0.1:8080").unwrap(), ["127.0.0.1:8080"]);
        for text in ["", ":", "8080", ":65536", "127.0.0.1"] {
            assert!(candidates(text).unwrap_err().contains("HOST:PORT"), "{text}");
        }
    }
}
