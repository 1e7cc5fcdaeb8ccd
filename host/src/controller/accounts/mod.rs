//! The controller that gives each namespace what the policy wants for it.

pub mod apply;
mod events;
mod fights;
pub mod reconcile;

use super::{Completion, Leadership, workers};
use crate::cluster::Client;
use crate::model::counted;
use crate::rollout::ActivePolicy;
use apply::ApiWriter;
use reconcile::Reconciler;
use std::sync::Arc;

pub struct AccountController {
    pub writer: ApiWriter,
    /// For Events, which must not use up the rate limit of real work.
    pub reports: Client,
    pub active: Arc<ActivePolicy>,
}

impl AccountController {
    pub async fn run(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let Self { writer: ApiWriter { client, caches, ledger, .. }, reports, active } = self;
        let mut policies = active.changes.subscribe();
        if leadership.stop.run_until_cancelled(policies.wait_for(Option::is_some)).await.is_none() {
            return Ok(Completion::Unfinished);
        }
        let [client, reports] = [client, reports].map(|it| it.fenced(leadership.fence.clone()));
        let writer = ApiWriter { client, ..self.writer.clone() };
        let reconciler = Reconciler::start(writer, caches, ledger, active, leadership);
        let announcing = async {
            let Some(queue) = &reconciler.announcements else {
                return std::future::pending().await;
            };
            events::announce(reports, caches, ledger, queue).await
        };
        let completion = tokio::select! {
            completion = workers::work(&reconciler.queue, reconciler.clone(), leadership) => completion?,
            never = announcing => never,
        };
        let counts = ledger.counts();
        if leadership.once {
            let (served, failing) = (counted(counts.in_scope, "namespace"), counts.failing);
            let held = counted(counts.held_removals, "removal");
            tracing::info!("{served} in scope, {failing} failing, {held} held");
        }
        let undone = counts.failing + counts.held_removals;
        Ok(if undone > 0 { Completion::Unfinished } else { completion })
    }
}
