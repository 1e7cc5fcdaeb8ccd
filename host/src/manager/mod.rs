//! Puts the pipeline together and runs it: `sakeeper run`.

mod admin;
mod leader;
mod lease;
mod replica;
mod selection;
mod signals;

pub use leader::LeaderOptions;
pub use selection::check_controller;

use crate::controller::queue::{Concurrency, Queues};
use crate::controller::tokens::TokenOptions;
use crate::controller::{Completion, Leadership};
use crate::ledger::Ledger;
use crate::model::Grants;
use crate::modules::Modules;
use crate::rollout::Source;
use crate::webhook::WebhookOptions;
use replica::Replica;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub once: bool,
    pub dry_run: bool,
    pub workers: u16,
    pub controllers: Vec<String>,
    pub admin_address: Option<SocketAddr>,
    pub watch_timeout: Duration,
    pub resync_period: Duration,
    pub upgrade_crd: bool,
    pub grants: Grants,
    pub leader: LeaderOptions,
    pub tokens: TokenOptions,
    pub webhook: WebhookOptions,
}

/// Ends with `Unfinished` only if `--once` left something undone.
pub async fn run(
    options: RunOptions,
    source: Source,
    modules: Modules,
    ledger: Arc<Ledger>,
) -> anyhow::Result<Completion> {
    let stop = signals::stop_on_signal()?;
    let RunOptions { once, dry_run, workers, .. } = options;
    let (mut background, queues) = (JoinSet::new(), Queues::new(modules.cluster.metrics.clone()));
    let is_rate_limited = modules.cluster.is_rate_limited();
    let start = Replica::start(options, source, modules.into(), ledger, &queues, &mut background);
    let completion = match stop.run_until_cancelled(start).await {
        None => Completion::Unfinished,
        Some(replica) => {
            let (fence, concurrency) =
                (None, Concurrency { workers: workers.into(), is_rate_limited });
            tokio::select! {
                ended = replica?.serve(Leadership { stop, fence, queues, concurrency, once, dry_run }) => ended?,
                Some(ended) = background.join_next() => anyhow::bail!("a background task has ended: {ended:?}"),
            }
        }
    };
    Ok(if once { completion } else { Completion::Converged })
}
