//! Leader election on a Lease, by client-go's protocol.
//!
//! The Rust libraries for this compare `renewTime` with the local clock. Here, as in client-go, a
//! lease expires when it has not been seen to change for its duration, so skew does not matter.

use crate::cluster::{
    ApiError, Client, Connection, Failure, Fence, Kind, Store, Target, Watches, Write,
};
use crate::flags;
use crate::model::text::printable;
use crate::model::wire::Whole;
use crate::pacer::jittered;
use crate::telemetry::metrics::METRICS;
use anyhow::ensure;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Leader election")]
pub struct LeaderOptions {
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value = "false")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = flags::duration)]
    leader_elect_lease_duration: Duration,
    /// How long a leader keeps writing without a successful renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    leader_elect_renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = flags::duration)]
    leader_elect_retry_period: Duration,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "sakeeper", value_parser = flags::object_name)]
    leader_elect_resource_name: String,
    /// The Lease's namespace [default: the pod's, or the context's]
    #[arg(long, value_name = "NAME", value_parser = flags::namespace_name)]
    leader_elect_resource_namespace: Option<String>,
    /// The kind of lock
    #[arg(long, value_name = "KIND", default_value = "leases", value_parser = ["leases"])]
    leader_elect_resource_lock: String,
}

impl LeaderOptions {
    pub fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            self.leader_elect_lease_duration > self.leader_elect_renew_deadline
                && self.leader_elect_renew_deadline > self.leader_elect_retry_period.mul_f64(1.2),
            "--leader-elect-lease-duration must exceed --leader-elect-renew-deadline, which must \
             exceed 1.2 times --leader-elect-retry-period"
        );
        Ok(())
    }
}

pub struct Elector {
    options: LeaderOptions,
    client: Client,
    target: Target,
    identity: String,
    /// Only a doorbell: decisions rest on live reads.
    watched: Arc<Store<Whole>>,
    lease: Value,
    /// When the Lease's spec was last seen to change.
    changed: Instant,
    has_asked: bool,
}

impl Elector {
    pub async fn start(
        options: &LeaderOptions,
        connection: &Connection,
        watches: &Watches,
    ) -> anyhow::Result<Self> {
        let namespace =
            options.leader_elect_resource_namespace.as_deref().unwrap_or(connection.namespace());
        let target = Kind::LEASE.within(namespace).named(&options.leader_elect_resource_name);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let elector = Self {
            options: options.clone(),
            // Half the deadline, so that one hung call leaves time for another.
            client: connection
                .urgent_client("leader-election", options.leader_elect_renew_deadline / 2)?,
            watched: watches.start(vec![target.clone().into()]).await?,
            target,
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            lease: Value::Null,
            changed: Instant::now(),
            has_asked: false,
        };
        elector.publish(false);
        Ok(elector)
    }

    /// Waits to become the leader. A first attempt that can never work is an error.
    pub async fn acquire(&mut self) -> Result<Fence, ApiError> {
        let mut doorbell = self.watched.changes();
        let mut reported = String::new();
        loop {
            let asked = Instant::now();
            let is_first = !std::mem::replace(&mut self.has_asked, true);
            let news = match self.claim().await {
                Ok(true) => {
                    tracing::info!(identity = %self.identity, "became the leader");
                    self.publish(true);
                    return Ok(Fence::new(asked + self.options.leader_elect_renew_deadline));
                }
                Ok(false) => format!("standing by while {} leads", printable(self.holder())),
                Err(error) if error.is_lost_race() => reported.clone(),
                Err(error) if is_first && !error.is_transient() => return Err(error),
                Err(error) => error.to_string(),
            };
            if news != reported {
                tracing::info!("{news}");
                reported = news;
            }
            let _ =
                timeout(jittered(self.options.leader_elect_retry_period), doorbell.changed()).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn hold(&mut self, fence: &Fence) {
        let renewing = self.options.leader_elect_renew_deadline;
        loop {
            let period = self.options.leader_elect_retry_period;
            let attempt = async {
                sleep(period).await;
                let asked = Instant::now();
                // Usually our copy is current, which saves the read.
                let held = match self.write_claim().await {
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
                if self.holder() != self.identity {
                    break;
                }
                let mut lease = self.lease.clone();
                lease["spec"]["holderIdentity"] = json!("");
                lease["spec"]["leaseDurationSeconds"] = json!(1);
                match self.client.write::<Value>(&self.target, Write::Replace(&lease)).await {
                    Err(ApiError { failure: Failure::Conflict, .. }) => {}
                    other => return other.map(|_| tracing::info!("released the Lease")),
                }
            }
            Ok(())
        };
        if let Err(error) = released.await {
            tracing::warn!("{error}; the Lease will expire instead");
        }
    }

    /// Takes the Lease if it is free, expired or ours.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        self.read().await?;
        let duration = self.lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default();
        let is_live = self.changed.elapsed() < Duration::from_secs(duration);
        if is_live && !self.holder().is_empty() && self.holder() != self.identity {
            return Ok(false);
        }
        self.write_claim().await.map(|()| true)
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease = self.client.get(&self.target).await?;
        self.observe(lease.unwrap_or_default());
        Ok(())
    }

    /// Our copy's resourceVersion makes this fail if anyone wrote since it was read.
    async fn write_claim(&mut self) -> Result<(), ApiError> {
        let now = json!(format!("{:.6}", jiff::Timestamp::now()));
        let exists = self.lease["spec"].is_object();
        let mut lease = if exists {
            self.lease.clone()
        } else {
            json!({"metadata": {"name": self.target.name}})
        };
        let spec = &mut lease["spec"];
        if self.holder() != self.identity {
            let transitions = spec["leaseTransitions"].as_u64().unwrap_or_default();
            spec["leaseTransitions"] = json!(transitions + u64::from(exists));
            spec["holderIdentity"] = json!(self.identity);
            spec["acquireTime"] = now.clone();
        }
        spec["renewTime"] = now;
        spec["leaseDurationSeconds"] =
            json!(self.options.leader_elect_lease_duration.as_millis().div_ceil(1000) as u64);
        let write = if exists { Write::Replace(&lease) } else { Write::Create(&lease) };
        let written = self.client.write(&self.target, write).await?;
        self.observe(written);
        Ok(())
    }

    fn observe(&mut self, lease: Value) {
        if lease["spec"] != self.lease["spec"] {
            self.changed = Instant::now();
        }
        self.lease = lease;
    }

    fn holder(&self) -> &str {
        self.lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
    }

    fn publish(&self, leading: bool) {
        let name = self.options.leader_elect_resource_name.clone();
        METRICS.leader.get_or_create(&[("name", name)]).set(leading.into());
    }
}
