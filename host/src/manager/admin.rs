//! `/healthz`, `/readyz` and `/metrics`.

use crate::cluster::Watches;
use crate::controller::queue::Queues;
use crate::http::{Handler, Reply, reply, serve, text};
use crate::metrics::Metrics;
use crate::rollout::ActivePolicy;
use crate::webhook::Identity;
use anyhow::Context;
use http::{Request, StatusCode};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpListener;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// Far longer than any call's deadline, so that only a bug gets here.
const STALLED: Duration = Duration::from_secs(15 * 60);

pub struct Admin {
    pub watches: Watches,
    queues: Arc<Queues>,
    metrics: Arc<Metrics>,
    /// Set when start-up has ended.
    started: OnceLock<(Arc<ActivePolicy>, Option<Arc<Identity>>)>,
    broken: AtomicBool,
}

impl Admin {
    pub fn new(watches: Watches, queues: Arc<Queues>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { watches, queues, metrics, started: OnceLock::new(), broken: false.into() })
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

    pub fn started(&self, active: Arc<ActivePolicy>, webhook: Option<Arc<Identity>>) {
        let _ = self.started.set((active, webhook));
    }

    fn unhealthy(&self) -> Option<String> {
        if self.broken.fetch_or(self.watches.any_ended(), Ordering::Relaxed) {
            return Some("a watch has ended".to_owned());
        }
        (self.queues.inspect() > STALLED).then(|| "the workers have stalled".to_owned())
    }

    fn unready(&self) -> Option<String> {
        let Some((active, webhook)) = self.started.get() else {
            return Some("starting: the caches have not synced or the policy is loading".into());
        };
        let uncertified = webhook.as_ref().is_some_and(|identity| !identity.is_ready());
        (self.watches.stale().into_iter().next())
            .or(active.get().is_none().then(|| "no policy is loaded".into()))
            .or(uncertified.then(|| "the webhook has no certificate".into()))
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
                self.queues.inspect();
                self.metrics.stale_watches.set(self.watches.stale().len() as i64);
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                reply(StatusCode::OK, media_type, self.metrics.encode())
            }
            _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        }
    }
}
