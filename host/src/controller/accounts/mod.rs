//! The controller that gives each namespace what the policy wants for it.

pub mod apply;
mod drift;
mod events;
mod policy_events;
pub mod reconcile;

use super::keeper::Keeper;
use super::status::StatusWriter;
use super::{Completion, Leadership, workers};
use crate::cluster::{Client, Kind};
use crate::document::status::Status;
use crate::model::counted;
use crate::pacer::jittered;
use crate::rollout::{Rollout, Statuses, shown};
use apply::ApiWriter;
use futures::future::OptionFuture;
use reconcile::Reconciler;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::SetOnce;

pub struct AccountController {
    pub client: Client,
    /// For status and Events, which must not use up the rate limit of real work.
    pub reports: Client,
    pub rollout: Rollout,
    /// Those of the resources as they were at the start, where they are not followed.
    pub statuses: Statuses,
    pub status: Option<StatusWriter>,
    pub keeper: Arc<Keeper>,
    pub resync_period: Duration,
    /// The flags with which `plan` sees what this controller does.
    pub plan_flags: String,
}

impl AccountController {
    pub async fn run(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let reports = self.reports.fenced(leadership.fence.clone());
        let (saved, has_taken_over) = (self.saved_statuses().await, SetOnce::new());
        let status = self.status.as_ref().map(|it| it.keep_current(&reports, &has_taken_over));
        let work = async {
            let take_over = self.rollout.take_over(&saved);
            let Some(mut slow_counts) = leadership.stop.run_until_cancelled(take_over).await else {
                return Ok(Completion::Unfinished);
            };
            // A single pass has no later turn in which to finish.
            while leadership.once && slow_counts.join_next().await.is_some() {}
            let _ = has_taken_over.set(());
            self.work(leadership, &reports).await
        };
        let completion = tokio::select! {
            biased;
            Some(never) = OptionFuture::from(status) => never,
            completion = work => completion?,
        };
        // The next leader starts from this.
        OptionFuture::from(self.status.as_ref().map(|it| it.finish(&reports, &has_taken_over)))
            .await;
        Ok(completion)
    }

    /// A live read, because the last leader may have written it a moment ago.
    async fn saved_statuses(&self) -> Statuses {
        let mut statuses =
            self.status.as_ref().map_or(self.statuses.clone(), |it| it.follower.statuses());
        for (name, status) in &mut statuses {
            if let Ok(Some(live)) = self.reports.get::<Value>(&Kind::POLICY.all().named(name)).await
            {
                *status = Status::of_resource(&live);
            }
        }
        statuses
    }

    async fn work(&self, leadership: &Leadership, reports: &Client) -> anyhow::Result<Completion> {
        let Rollout { caches, ledger, serving, metrics, .. } = self.rollout.clone();
        let client = self.client.fenced(leadership.fence.clone());
        let writer = ApiWriter { client, caches: caches.clone(), ledger: ledger.clone(), metrics };
        let reconciler = Reconciler::start(writer, &caches, &ledger, &serving, leadership);
        let announcing = (reconciler.announcements.as_ref())
            .map(|queue| events::announce(reports, &caches, &ledger, &reconciler.drift, queue));
        let resyncing = async {
            loop {
                tokio::time::sleep(jittered(self.resync_period)).await;
                reconciler.resync();
            }
        };
        let statuses = || self.status.as_ref().map(|it| it.follower.statuses()).unwrap_or_default();
        let is_lasting = !leadership.once && !leadership.dry_run;
        let completion = tokio::select! {
            never = self.keeper.keep_current(reports, &serving, statuses), if is_lasting => never,
            completion = workers::work(&reconciler.queue, reconciler.clone(), leadership) => completion?,
            Some(never) = OptionFuture::from(announcing) => never,
            never = self.announce_holds(reports), if !leadership.once => never,
            never = self.announce_refusals(reports) => never,
            never = resyncing, if !leadership.once => never,
        };
        let (counts, holds) = (ledger.counts(), serving.holds.lock().all());
        let held: usize = holds.iter().map(|(_, hold)| hold.objects).sum();
        if leadership.once {
            for (name, hold) in &holds {
                tracing::warn!(policy = shown(name), "{}", hold.message(Err(&self.plan_flags)));
            }
            let (served, failing) = (counted(counts.in_scope, "namespace"), counts.failing);
            let (held, left) = (counted(held, "removal"), counts.leftovers);
            tracing::info!("{served} in scope, {failing} failing, {held} held, {left} left over");
        }
        let undone =
            counts.failing + held + ledger.missing_sources().len() + serving.refused.lock().len();
        Ok(if undone > 0 { Completion::Unfinished } else { completion })
    }
}
