use super::replica::Replica;
use super::{RunOptions, signals};
use crate::leadership::{Completion, Leadership};
use crate::loader::Loader;
use crate::policies::PolicyHandle;
use crate::policy_source::PolicySource;
use crate::queue::{Concurrency, Queues};
use std::sync::Arc;
use tokio::task::JoinSet;

/// Ends with `Unfinished` only if `--once` left something undone. `on_start` is called when start-up
/// has ended, so that the caller can show progress.
pub async fn run(
    options: RunOptions,
    source: PolicySource,
    loader: Loader,
    on_start: impl FnOnce(PolicyHandle),
) -> anyhow::Result<Completion> {
    let leadership = Leadership {
        stop: signals::stop_on_signal()?,
        fence: None,
        queues: Queues::new(loader.cluster.metrics.clone()),
        concurrency: Concurrency {
            workers: options.workers.into(),
            is_rate_limited: loader.cluster.is_rate_limited(),
        },
        once: options.once,
        dry_run: options.dry_run,
    };
    let mut background = JoinSet::new();
    let loader = Arc::new(loader);
    let start = Replica::start(&options, &source, &loader, &leadership.queues, &mut background);
    let mut completion = Completion::Unfinished;
    if let Some(started) = leadership.stop.run_until_cancelled(start).await {
        let replica = started?;
        on_start(replica.policies.clone());
        completion = tokio::select! {
            ended = replica.serve(leadership) => ended?,
            Some(ended) = background.join_next() => {
                anyhow::bail!("a background task has ended: {ended:?}")
            }
        };
    }
    Ok(if options.once { completion } else { Completion::Converged })
}
