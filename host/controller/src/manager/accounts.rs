//! `serviceaccount-controller`: all that the leader does for the policies. That is the namespace
//! controller, and beside it the status, the Events and the keeping of modules.

use super::RunOptions;
use super::selection::ACCOUNTS;
use super::startup::Started;
use crate::caches::Caches;
use crate::cluster::Client;
use crate::conflict_backoff::ConflictBackoff;
use crate::events::PolicyEvents;
use crate::keeper::ModuleKeeper;
use crate::leadership::{Completion, Leadership};
use crate::loader::Loader;
use crate::metrics::WebhookState;
use crate::namespaces::{ApiWriter, NamespaceController};
use crate::policies::{Overview, PolicyHandle, for_log};
use crate::policy_source::{PolicyResources, PolicySource, Statuses};
use crate::resource::ServiceAccountPolicy;
use crate::status::StatusWriter;
use crate::workers;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use sakeeper_engine::holds::SpeedLimits;
use sakeeper_engine::model::counted;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

pub struct AccountController {
    client: Client,
    /// For status and Events, which must not use up the rate limit of real work.
    reporting_client: Client,
    policies: PolicyHandle,
    caches: Arc<Caches>,
    /// The resources whose status it writes.
    resources: Option<Arc<PolicyResources>>,
    /// For when it writes none.
    statuses_at_start: Statuses,
    keeper: ModuleKeeper,
    speed_limits: Arc<Mutex<SpeedLimits>>,
    webhook: watch::Receiver<WebhookState>,
    /// `NAMESPACE/NAME`.
    lease: Option<String>,
    resync_period: Duration,
    /// The flags with which `plan` sees what this controller does.
    plan_flags: String,
}

impl AccountController {
    pub async fn new(
        options: &RunOptions,
        source: &PolicySource,
        loader: &Arc<Loader>,
        started: &Started,
        webhook: watch::Receiver<WebhookState>,
    ) -> anyhow::Result<Self> {
        let cluster = &loader.cluster;
        let client = cluster.client_for(ACCOUNTS).await?;
        let leader = &options.leader;
        let lease = format!("{}/{}", leader.namespace(&client), leader.resource_name);
        Ok(Self {
            client,
            reporting_client: cluster.client_for("reports").await?,
            policies: started.policies.clone(),
            caches: started.caches.clone(),
            resources: if options.dry_run { None } else { started.resources.clone() },
            statuses_at_start: started.statuses.clone(),
            keeper: ModuleKeeper::new(
                loader.clone(),
                started.policies.clone(),
                &leader.resource_name,
            ),
            speed_limits: Arc::default(),
            webhook,
            lease: if leader.leader_elect { Some(lease) } else { None },
            resync_period: options.resync_period,
            plan_flags: source.flags() + &options.grants.flags() + &cluster.flags(),
        })
    }

    pub async fn run(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let client = self.reporting_client.fenced(leadership.fence.clone());
        let statuses = self.live_statuses().await;
        let Some(resources) = &self.resources else {
            return self.work(statuses, leadership, &client).await;
        };
        let mut status = StatusWriter {
            client: &client,
            resources,
            policies: &self.policies,
            caches: &self.caches,
            keeper: &self.keeper,
            webhook: &self.webhook,
            lease: self.lease.as_deref(),
            backoff: &ConflictBackoff::new("status", &leadership.queues.metrics),
            memories: HashMap::new(),
        };
        let completion = tokio::select! {
            biased;
            never = status.keep_current() => never,
            completion = self.work(statuses, leadership, &client) => completion?,
        };
        // The next leader starts from this.
        status.finish().await;
        Ok(completion)
    }

    /// Not from the cache, because the last leader may have written them a moment ago.
    async fn live_statuses(&self) -> Statuses {
        let mut statuses = match &self.resources {
            Some(resources) => resources.statuses(),
            None => self.statuses_at_start.clone(),
        };
        let api = self.reporting_client.api::<ServiceAccountPolicy>();
        for (name, status) in &mut statuses {
            if let Ok(live) = api.get(name).await {
                *status = live.status();
            }
        }
        statuses
    }

    async fn work(
        &self,
        statuses: Statuses,
        leadership: &Leadership,
        reporting: &Client,
    ) -> anyhow::Result<Completion> {
        let take_over = async {
            self.policies.take_over(statuses).await;
            // A single pass has no later reconcile in which to finish.
            if leadership.once {
                self.policies.wait_for_slow_counts().await;
            }
        };
        if leadership.stop.run_until_cancelled(take_over).await.is_none() {
            return Ok(Completion::Unfinished);
        }
        let writer = ApiWriter {
            client: self.client.fenced(leadership.fence.clone()),
            caches: self.caches.clone(),
            metrics: leadership.queues.metrics.clone(),
        };
        let namespaces = NamespaceController::start(
            writer,
            self.policies.clone(),
            self.caches.clone(),
            self.speed_limits.clone(),
            leadership,
        );
        let namespace_events =
            namespaces.events.as_ref().map(|events| events.run(reporting, &self.caches));
        let policy_events = PolicyEvents {
            client: reporting,
            policies: &self.policies,
            resources: self.resources.as_deref(),
            plan_flags: &self.plan_flags,
        };
        let statuses = || self.resources.as_ref().map(|all| all.statuses()).unwrap_or_default();
        let is_lasting = !leadership.once;
        let completion = tokio::select! {
            biased;
            never = namespaces.follow_sets() => never,
            never = namespaces.resync_every(self.resync_period), if is_lasting => never,
            never = namespaces.follow_the_clock(), if is_lasting => never,
            never = policy_events.run(), if is_lasting => never,
            never = self.keeper.keep_current(reporting, statuses), if is_lasting && !leadership.dry_run => never,
            Some(never) = OptionFuture::from(namespace_events) => never,
            completion = workers::work(&namespaces.queue, namespaces.clone(), leadership) => completion?,
        };
        if !leadership.once {
            return Ok(completion);
        }
        let overview = self.policies.overview().await;
        self.log_summary(&overview);
        let is_anything_undone = overview.counts.failing > 0
            || overview.held_objects() > 0
            || overview.missing_sources > 0
            || overview.is_any_refused();
        Ok(if is_anything_undone { Completion::Unfinished } else { completion })
    }

    fn log_summary(&self, overview: &Overview) {
        for (name, hold) in overview.holds() {
            tracing::warn!(policy = for_log(&name), "{}", hold.message(Err(&self.plan_flags)));
        }
        tracing::info!(
            "{} in scope, {} failing, {} held, {} left over",
            counted(overview.counts.in_scope, "namespace"),
            overview.counts.failing,
            counted(overview.held_objects(), "removal"),
            overview.counts.leftovers
        );
    }
}
