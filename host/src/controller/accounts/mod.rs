//! The controller that gives each namespace what the policy wants for it.

pub mod apply;
mod events;
mod holds;
pub mod reconcile;

use super::status::StatusWriter;
use super::{Completion, Leadership, workers};
use crate::cluster::{Client, Kind};
use crate::document::status::Status;
use crate::model::counted;
use crate::pacer::jittered;
use crate::rollout::Rollout;
use apply::ApiWriter;
use futures::future::OptionFuture;
use reconcile::Reconciler;
use serde_json::Value;
use std::time::Duration;
use tokio::sync::SetOnce;

pub struct AccountController {
    pub client: Client,
    /// For status and Events, which must not use up the rate limit of real work.
    pub reports: Client,
    pub rollout: Rollout,
    /// The resource's name, if the policy is one.
    pub policy_name: Option<String>,
    pub status: Option<StatusWriter>,
    pub resync_period: Duration,
}

impl AccountController {
    pub async fn run(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let reports = self.reports.fenced(leadership.fence.clone());
        let (saved, has_taken_over) = (self.saved_status().await?, SetOnce::new());
        let status = self.status.as_ref().map(|it| it.keep_current(&reports, &has_taken_over));
        let work = async {
            let take_over = self.rollout.take_over(saved.as_ref());
            if leadership.stop.run_until_cancelled(take_over).await.is_none() {
                return Ok(Completion::Unfinished);
            }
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
    async fn saved_status(&self) -> anyhow::Result<Option<Status>> {
        let Some(name) = &self.policy_name else { return Ok(None) };
        let live = self.reports.get::<Value>(&Kind::POLICY.all().named(name)).await;
        let resource = match (live, &self.status) {
            (Err(_), Some(writer)) => writer.follower.store.only().map(|it| it.json.clone()),
            (live, _) => live?,
        };
        Ok(Some(Status::of_resource(&resource.unwrap_or_default())))
    }

    async fn work(&self, leadership: &Leadership, reports: &Client) -> anyhow::Result<Completion> {
        let Rollout { caches, ledger, active, metrics, .. } = self.rollout.clone();
        let client = self.client.fenced(leadership.fence.clone());
        let writer = ApiWriter { client, caches: caches.clone(), ledger: ledger.clone(), metrics };
        let reconciler = Reconciler::start(writer, &caches, &ledger, &active, leadership);
        let announcing = (reconciler.announcements.as_ref())
            .map(|queue| events::announce(reports, &caches, &ledger, queue));
        let resyncing = async {
            loop {
                tokio::time::sleep(jittered(self.resync_period)).await;
                reconciler.resync();
            }
        };
        let completion = tokio::select! {
            completion = workers::work(&reconciler.queue, reconciler.clone(), leadership) => completion?,
            Some(never) = OptionFuture::from(announcing) => never,
            never = self.announce_holds(reports), if !leadership.once => never,
            never = resyncing, if !leadership.once => never,
        };
        let counts = ledger.counts();
        if leadership.once {
            let hold = active.budget.lock().hold();
            hold.iter().for_each(|hold| tracing::warn!("{}", hold.message(None)));
            let (served, failing) = (counted(counts.in_scope, "namespace"), counts.failing);
            let (held, left) = (counted(counts.held_removals, "removal"), counts.leftovers);
            tracing::info!("{served} in scope, {failing} failing, {held} held, {left} left over");
        }
        let undone = counts.failing + counts.held_removals + ledger.missing_sources().len();
        Ok(if undone > 0 { Completion::Unfinished } else { completion })
    }
}
