//! Takes, renews and releases the Lease.

use super::lease::Candidate;
use crate::cluster::{ApiError, Client, Cluster, Fence, Kind, Store, Watches};
use crate::metrics::Metrics;
use crate::model::{Whole, printable};
use crate::pacer::jittered;
use anyhow::ensure;
use k8s_openapi::api::coordination::v1::Lease;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

#[derive(Clone, Debug)]
pub struct LeaderOptions {
    pub leader_elect: bool,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
    pub resource_name: String,
    pub resource_namespace: Option<String>,
    #[expect(dead_code, reason = "there is one kind of lock")]
    pub resource_lock: String,
}

impl LeaderOptions {
    pub fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.resource_namespace.as_ref().unwrap_or(&client.config().default_namespace)
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            self.lease_duration > self.renew_deadline
                && self.renew_deadline > self.retry_period.mul_f64(1.2),
            "--leader-elect-lease-duration must exceed --leader-elect-renew-deadline, which must \
             exceed 1.2 times --leader-elect-retry-period"
        );
        Ok(())
    }
}

pub struct Elector {
    options: LeaderOptions,
    leases: kube::Api<Lease>,
    candidate: Candidate,
    /// It only wakes a standby: decisions rest on live reads.
    watched: Arc<Store<Whole>>,
    has_asked: bool,
    metrics: Arc<Metrics>,
}

impl Elector {
    pub async fn start(
        options: &LeaderOptions,
        cluster: &Cluster,
        watches: &Watches,
    ) -> anyhow::Result<Self> {
        // Half the deadline, so that one hung call leaves time for another.
        let client = cluster.urgent_client("leader-election", options.renew_deadline / 2).await?;
        let within = options.namespace(&client);
        let target = Kind::of::<Lease>().within(within).named(&options.resource_name);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let elector = Self {
            options: options.clone(),
            watched: watches.start(vec![target.into()]).await?,
            leases: client.api_in(within),
            candidate: Candidate::new(identity, options.lease_duration),
            has_asked: false,
            metrics: cluster.metrics.clone(),
        };
        elector.publish(false);
        Ok(elector)
    }

    /// Waits to become the leader. A first attempt that can never work is an error.
    pub async fn acquire(&mut self) -> Result<Fence, ApiError> {
        let mut changes = self.watched.changes();
        let mut reported = String::new();
        loop {
            let asked = Instant::now();
            let is_first = !std::mem::replace(&mut self.has_asked, true);
            let news = match self.claim().await {
                Ok(true) => {
                    tracing::info!(identity = %self.candidate.identity, "became the leader");
                    self.publish(true);
                    return Ok(Fence::new(asked + self.options.renew_deadline));
                }
                Ok(false) => {
                    format!("standing by while {} leads", printable(self.candidate.holder()))
                }
                Err(error) if error.is_lost_race() => reported.clone(),
                Err(error) if is_first && !error.is_transient() => return Err(error),
                Err(error) => error.to_string(),
            };
            if news != reported {
                tracing::info!("{news}");
                reported = news;
            }
            let _ = timeout(jittered(self.options.retry_period), changes.changed()).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self, fence: &Fence) {
        let renewing = self.options.renew_deadline;
        loop {
            let period = self.options.retry_period;
            let attempt = async {
                sleep(period).await;
                let asked = Instant::now();
                // Usually our copy is current, which saves the read.
                let held = match self.write(self.candidate.claim()).await {
                    Err(error) if error.is_lost_race() || error.is_not_found() => {
                        self.claim().await
                    }
                    other => other.map(|()| true),
                };
                (asked, held)
            };
            match timeout_at(fence.deadline(), attempt).await {
                Ok((asked, Ok(true))) => fence.move_to(asked + renewing),
                Ok((_, Err(error))) => tracing::warn!("{error}"),
                Ok((_, Ok(false))) | Err(_) => break,
            }
        }
        fence.move_to(Instant::now());
        self.publish(false);
        tracing::warn!("lost the Lease; writes have stopped");
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        self.publish(false);
        let released = async {
            // A renewal that was cut short may still land, so there is a second try.
            for _ in 0..2 {
                self.read().await?;
                let Some(lease) = self.candidate.release() else { break };
                match self.write(lease).await {
                    Err(error) if error.is_lost_race() => {}
                    other => return other.map(|()| tracing::info!("released the Lease")),
                }
            }
            Ok(())
        };
        if let Err(error) = released.await {
            tracing::warn!("{error}; the Lease will expire instead");
        }
    }

    /// Says whether the Lease is ours now.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        self.read().await?;
        if self.candidate.may_claim() {
            self.write(self.candidate.claim()).await.map(|()| true)
        } else {
            Ok(false)
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let found = ApiError::unless_gone(self.leases.get(&self.options.resource_name).await);
        found.map(|lease| self.candidate.observe(lease.unwrap_or_default()))
    }

    async fn write(&mut self, mut lease: Lease) -> Result<(), ApiError> {
        let name = lease.metadata.name.insert(self.options.resource_name.clone()).clone();
        self.candidate.observe(match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&name, &Default::default(), &lease).await?,
            None => self.leases.create(&Default::default(), &lease).await?,
        });
        Ok(())
    }

    fn publish(&self, leading: bool) {
        let name = self.options.resource_name.clone();
        self.metrics.leader.get_or_create(&[("name", name)]).set(leading.into());
    }
}
