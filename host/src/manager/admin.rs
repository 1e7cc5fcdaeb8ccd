//! `/healthz`, `/readyz` and `/metrics`.

use crate::cluster::Watches;
use crate::controller::queue::Queues;
use crate::http::{Handler, Reply, reply, serve, text};
use crate::metrics::Metrics;
use crate::rollout::Rollout;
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
    started: OnceLock<(Rollout, Option<Arc<Identity>>)>,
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

    pub fn started(&self, rollout: Rollout, webhook: Option<Arc<Identity>>) {
        let _ = self.started.set((rollout, webhook));
    }

    fn unhealthy(&self) -> Option<String> {
        if self.broken.fetch_or(self.watches.any_ended(), Ordering::Relaxed) {
            return Some("a watch has ended".to_owned());
        }
        (self.queues.inspect() > STALLED).then(|| "the workers have stalled".to_owned())
    }

    fn unready(&self) -> Option<String> {
        let Some((rollout, webhook)) = self.started.get() else {
            return Some("starting: the caches have not synced or the policy is loading".into());
        };
        let uncertified = webhook.as_ref().is_some_and(|identity| !identity.is_ready());
        (self.watches.stale().into_iter().next())
            .or(rollout.serving.get().is_none().then(|| "no policy is loaded".into()))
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
                self.started.get().iter().for_each(|(rollout, _)| measure_policies(rollout));
                self.metrics.stale_watches.set(self.watches.stale().len() as i64);
                let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                reply(StatusCode::OK, media_type, self.metrics.encode())
            }
            _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        }
    }
}

/// Set when they are read, so that a policy which has left leaves no series behind.
fn measure_policies(Rollout { serving, ledger, metrics, .. }: &Rollout) {
    let gauges = [
        &metrics.policy_ready,
        &metrics.policy_in_scope,
        &metrics.policy_failing,
        &metrics.policy_held,
    ];
    gauges.iter().for_each(|family| family.clear());
    metrics.policy.clear();
    let loaded =
        serving.get().map(|set| set.engine.members().iter().filter(|it| it.can_answer()).count());
    metrics.policies_loaded.set(loaded.unwrap_or(0) as i64);
    // The metrics library does not escape label values, and these come from guests and files.
    let label =
        |text: &str| String::from_iter(text.replace(['"', '\\', '\n'], "_").chars().take(253));
    let holds = serving.holds.lock().all();
    let held = |policy: &str| {
        holds.iter().find(|(name, _)| **name == *policy).map_or(0, |(_, hold)| hold.objects)
    };
    metrics.held_removals.set(holds.iter().map(|(_, hold)| hold.objects as i64).sum());
    for member in serving.latest().engine.members() {
        let (policy, counts) = (("policy", label(&member.name)), ledger.counts_of(&member.name));
        let is_ready = member.can_answer() && !serving.refused.lock().contains(&member.name);
        for (family, value) in gauges.iter().zip([
            is_ready.into(),
            counts.in_scope,
            counts.failing,
            held(&member.name),
        ]) {
            family.get_or_create(std::array::from_ref(&policy)).set(value as i64);
        }
        if let Some(guest) = &member.guest {
            let [name, version] =
                [&guest.description.name, &guest.description.version].map(|it| label(it));
            let labels = [
                ("digest", guest.module.digest.clone()),
                ("name", name),
                ("version", version),
                policy,
            ];
            metrics.policy.get_or_create(&labels).set(1);
        }
    }
}
