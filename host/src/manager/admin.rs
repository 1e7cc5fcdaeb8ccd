//! `/healthz`, `/readyz` and `/metrics`.

use crate::cluster::Watches;
use crate::controller::queue;
use crate::http::{Handler, Reply, reply, serve, text};
use crate::telemetry::metrics::METRICS;
use anyhow::Context;
use http::{Request, StatusCode};
use parking_lot::Mutex;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::TcpListener;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// Far longer than any call's deadline, so that only a bug gets here.
const STALLED: Duration = Duration::from_secs(15 * 60);

/// Says why the replica is not ready, if it is not.
pub type Check = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Admin {
    watches: Arc<Watches>,
    /// Absent until start-up has ended.
    checks: Mutex<Option<Vec<Check>>>,
    broken: AtomicBool,
}

impl Admin {
    pub fn new(watches: Arc<Watches>) -> Arc<Self> {
        Arc::new(Self { watches, checks: Mutex::default(), broken: AtomicBool::new(false) })
    }

    pub async fn listen(self: &Arc<Self>, address: Option<SocketAddr>) -> anyhow::Result<()> {
        let chosen = address.map_or(DEFAULT_ADDRESS.to_owned(), |address| address.to_string());
        let bound = TcpListener::bind(&chosen).await;
        match bound.context(format!("cannot listen on {chosen}; choose another --admin-address")) {
            Ok(listener) => {
                tracing::info!("serving health and metrics on http://{}", listener.local_addr()?);
                tokio::spawn(serve(listener, None, self.clone()));
            }
            // A port that nobody asked for is no reason not to serve the cluster.
            Err(error) if address.is_none() => tracing::warn!("{error:#}"),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn started(&self, checks: Vec<Check>) {
        *self.checks.lock() = Some(checks);
    }

    fn unhealthy(&self) -> Option<String> {
        if self.broken.fetch_or(self.watches.any_ended(), Ordering::Relaxed) {
            return Some("a watch has ended".to_owned());
        }
        (queue::inspect() > STALLED).then(|| "the workers have stalled".to_owned())
    }

    fn unready(&self) -> Option<String> {
        match &*self.checks.lock() {
            None => {
                Some("starting: the caches have not synced or the policy is loading".to_owned())
            }
            Some(checks) => {
                self.watches.stale().or_else(|| checks.iter().find_map(|check| check()))
            }
        }
    }
}

impl Handler for Admin {
    async fn handle(&self, request: Request<hyper::body::Incoming>) -> Reply {
        let verdict = |trouble: Option<String>| match trouble {
            None => text(StatusCode::OK, "ok"),
            Some(trouble) => text(StatusCode::SERVICE_UNAVAILABLE, &trouble),
        };
        match request.uri().path() {
            "/healthz" => verdict(self.unhealthy()),
            "/readyz" => verdict(self.unready()),
            "/metrics" => {
                queue::inspect();
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                reply(StatusCode::OK, media_type, METRICS.encode())
            }
            _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        }
    }
}
