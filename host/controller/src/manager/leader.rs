//! Takes, renews and releases the Lease.

use super::lease::Candidate;
use crate::cluster::{ApiError, Client, Cluster, Fence, Store, WatchTarget, Watches, Whole};
use crate::metrics::Metrics;
use crate::rate_limit::jittered;
use anyhow::ensure;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::PostParams;
use sakeeper_engine::model::printable;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// The `--leader-elect*` flags.
#[derive(Clone, Debug)]
pub struct LeaderOptions {
    pub leader_elect: bool,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
    pub resource_name: String,
    pub resource_namespace: Option<String>,
    /// Accepted as kube-controller-manager's flag is. There is only one kind of lock.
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
    watched: Arc<Store<Whole<Lease>>>,
    has_tried: bool,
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
        let namespace = options.namespace(&client);
        let target = WatchTarget::named::<Lease>(Some(namespace), &options.resource_name);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let elector = Self {
            options: options.clone(),
            watched: watches.start(vec![target]).await?,
            leases: client.api_in(namespace),
            candidate: Candidate::new(identity, options.lease_duration),
            has_tried: false,
            metrics: cluster.metrics.clone(),
        };
        elector.set_leader_gauge(false);
        Ok(elector)
    }

    /// Waits to become the leader. A first attempt that can never work is an error.
    pub async fn acquire(&mut self) -> Result<Fence, ApiError> {
        let mut changes = self.watched.changes();
        let mut last_logged = String::new();
        loop {
            let started = Instant::now();
            let is_first_attempt = !self.has_tried;
            self.has_tried = true;
            let message = match self.claim().await {
                Ok(true) => {
                    tracing::info!(identity = %self.candidate.identity, "became the leader");
                    self.set_leader_gauge(true);
                    return Ok(Fence::new(started + self.options.renew_deadline));
                }
                Ok(false) => {
                    Some(format!("standing by while {} leads", printable(self.candidate.holder())))
                }
                Err(error) if error.is_lost_race() => None,
                Err(error) if is_first_attempt && !error.is_transient() => return Err(error),
                Err(error) => Some(error.to_string()),
            };
            if let Some(message) = message
                && message != last_logged
            {
                tracing::info!("{message}");
                last_logged = message;
            }
            let _ = timeout(jittered(self.options.retry_period), changes.changed()).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self, fence: &Fence) {
        loop {
            match timeout_at(fence.deadline(), self.wait_and_renew()).await {
                Ok(Ok(Some(renewed_at))) => fence.move_to(renewed_at + self.options.renew_deadline),
                Ok(Err(error)) => tracing::warn!("{error}"),
                // Someone else has it, or the deadline has passed.
                Ok(Ok(None)) | Err(_) => break,
            }
        }
        fence.move_to(Instant::now());
        self.set_leader_gauge(false);
        tracing::warn!("lost the Lease; writes have stopped");
    }

    /// Returns when the renewal began, from which its deadline counts. `None`: the Lease is lost.
    async fn wait_and_renew(&mut self) -> Result<Option<Instant>, ApiError> {
        sleep(self.options.retry_period).await;
        let started = Instant::now();
        // Usually our copy is current, which saves the read.
        let is_ours = match self.write(self.candidate.claim()).await {
            Ok(()) => true,
            Err(error) if error.is_lost_race() || error.is_not_found() => self.claim().await?,
            Err(error) => return Err(error),
        };
        if is_ours { Ok(Some(started)) } else { Ok(None) }
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        self.set_leader_gauge(false);
        if let Err(error) = self.try_release().await {
            tracing::warn!("{error}; the Lease will expire instead");
        }
    }

    async fn try_release(&mut self) -> Result<(), ApiError> {
        // A renewal that was cut short may still land, so there is a second try.
        for _ in 0..2 {
            self.read().await?;
            let Some(lease) = self.candidate.release() else { break };
            match self.write(lease).await {
                Ok(()) => {
                    tracing::info!("released the Lease");
                    break;
                }
                Err(error) if error.is_lost_race() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Says whether the Lease is ours now.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        self.read().await?;
        if !self.candidate.may_claim() {
            return Ok(false);
        }
        self.write(self.candidate.claim()).await?;
        Ok(true)
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease = ApiError::unless_gone(self.leases.get(&self.options.resource_name).await)?;
        self.candidate.observe(lease.unwrap_or_default());
        Ok(())
    }

    async fn write(&mut self, mut lease: Lease) -> Result<(), ApiError> {
        let name = &self.options.resource_name;
        lease.metadata.name = Some(name.clone());
        let params = PostParams::default();
        let written = if lease.metadata.resource_version.is_some() {
            self.leases.replace(name, &params, &lease).await?
        } else {
            self.leases.create(&params, &lease).await?
        };
        self.candidate.observe(written);
        Ok(())
    }

    fn set_leader_gauge(&self, is_leader: bool) {
        let name = self.options.resource_name.clone();
        self.metrics.leader.get_or_create(&[("name", name)]).set(is_leader.into());
    }
}
