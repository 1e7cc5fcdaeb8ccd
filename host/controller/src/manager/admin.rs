//! `/healthz`, `/readyz` and `/metrics`.

use super::policy_metrics;
use crate::cluster::Watches;
use crate::http::{Handler, ListenAddress, Reply, reply, serve, text};
use crate::policies::PolicyHandle;
use crate::queue::Queues;
use crate::webhook::Identity;
use anyhow::Context;
use http::{Request, StatusCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpListener;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
/// Far longer than any call's deadline, so that only a bug gets here.
const STALLED: Duration = Duration::from_secs(15 * 60);

pub struct Admin {
    pub watches: Watches,
    queues: Arc<Queues>,
    /// Set when start-up has ended.
    running: OnceLock<Running>,
    has_lost_a_watch: AtomicBool,
}

struct Running {
    policies: PolicyHandle,
    webhook: Option<Arc<Identity>>,
}

impl Admin {
    pub fn new(watches: Watches, queues: Arc<Queues>) -> Arc<Self> {
        Arc::new(Self { watches, queues, running: OnceLock::new(), has_lost_a_watch: false.into() })
    }

    pub async fn listen(self: &Arc<Self>, address: Option<&ListenAddress>) -> anyhow::Result<()> {
        let (shown, bound) = match address {
            Some(address) => (address.to_string(), address.bind().await),
            None => (DEFAULT_ADDRESS.to_owned(), TcpListener::bind(DEFAULT_ADDRESS).await),
        };
        match bound.context(format!("cannot listen on {shown}; choose another --admin-address")) {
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

    pub fn set_started(&self, policies: PolicyHandle, webhook: Option<Arc<Identity>>) {
        let _ = self.running.set(Running { policies, webhook });
    }

    fn check_health(&self) -> Result<(), String> {
        if self.watches.any_ended() {
            self.has_lost_a_watch.store(true, Ordering::Relaxed);
        }
        if self.has_lost_a_watch.load(Ordering::Relaxed) {
            return Err("a watch has ended".into());
        }
        if self.queues.inspect() > STALLED {
            return Err("the workers have stalled".into());
        }
        Ok(())
    }

    fn check_readiness(&self) -> Result<(), String> {
        let Some(running) = self.running.get() else {
            return Err("starting: the caches have not synced or the policy is loading".into());
        };
        if let Some(why) = self.watches.stale().into_iter().next() {
            return Err(why);
        }
        if running.policies.serving().is_none() {
            return Err("no policy is loaded".into());
        }
        if running.webhook.as_ref().is_some_and(|identity| !identity.is_ready()) {
            return Err("the webhook has no certificate".into());
        }
        Ok(())
    }

    async fn metrics(&self) -> Reply {
        let metrics = &self.queues.metrics;
        if let Some(Running { policies, .. }) = self.running.get() {
            let overview = policies.overview().await;
            policy_metrics::measure(&policies.current(), &overview, metrics);
        }
        self.queues.inspect();
        metrics.stale_watches.set(self.watches.count_stale() as i64);
        let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        reply(StatusCode::OK, media_type, metrics.encode())
    }
}

impl Handler for Admin {
    async fn handle(&self, request: Request<hyper::body::Incoming>) -> Reply {
        let verdict = match request.uri().path() {
            "/healthz" => self.check_health(),
            "/readyz" => self.check_readiness(),
            "/metrics" => return self.metrics().await,
            _ => return text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        };
        match verdict {
            Ok(()) => text(StatusCode::OK, "ok"),
            Err(trouble) => text(StatusCode::SERVICE_UNAVAILABLE, &trouble),
        }
    }
}
