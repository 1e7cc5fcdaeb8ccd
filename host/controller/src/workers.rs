//! The loop that takes keys from a queue, reconciles them, and gives them back.

use crate::leadership::{Completion, Leadership};
use crate::queue::{Key, Next, Queue};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// How often `--once` retries a transient failure: about five seconds of back-off.
const RETRIES_WITH_ONCE: u32 = 8;

/// How one reconcile ended. The variants are in order of severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReconcileResult {
    #[default]
    Done,
    /// Done, and the key's next reconcile must wait this long.
    Rest(Duration),
    /// Not done; come back after this long.
    Revisit(Duration),
    /// Failed, and will go on failing until someone steps in.
    Failed,
    /// Failed for a reason that may pass by itself.
    FailedForNow,
}

impl ReconcileResult {
    /// Combines the results of two steps: the more severe one, or the sooner of two revisits.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Revisit(one), Self::Revisit(other)) => Self::Revisit(one.min(other)),
            _ => self.max(other),
        }
    }

    pub fn failed(is_transient: bool) -> Self {
        if is_transient { Self::FailedForNow } else { Self::Failed }
    }
}

pub trait Reconcile: Send + Sync + 'static {
    fn reconcile(&self, namespace: &str) -> impl Future<Output = ReconcileResult> + Send;
}

/// A reconcile that has ended.
struct Finished {
    key: Key,
    /// How often the key had failed in a row before this reconcile.
    failures: u32,
    result: ReconcileResult,
}

/// What becomes of a key after its reconcile.
enum FollowUp {
    Finish(Next),
    Rest(Duration),
    GiveUp,
}

impl Finished {
    fn follow_up(&self, once: bool) -> FollowUp {
        if once {
            return self.follow_up_with_once();
        }
        match self.result {
            ReconcileResult::Done => FollowUp::Finish(Next::Done),
            ReconcileResult::Rest(pause) => FollowUp::Rest(pause),
            ReconcileResult::Revisit(delay) => FollowUp::Finish(Next::After(delay)),
            ReconcileResult::Failed => FollowUp::Finish(Next::RetryRefused),
            ReconcileResult::FailedForNow => FollowUp::Finish(Next::Retry),
        }
    }

    /// `--once` has to end, so it waits for nothing but a few quick retries.
    fn follow_up_with_once(&self) -> FollowUp {
        match self.result {
            ReconcileResult::Done | ReconcileResult::Rest(_) => FollowUp::Finish(Next::Done),
            ReconcileResult::FailedForNow if self.failures < RETRIES_WITH_ONCE => {
                FollowUp::Finish(Next::Retry)
            }
            ReconcileResult::Revisit(_)
            | ReconcileResult::Failed
            | ReconcileResult::FailedForNow => FollowUp::GiveUp,
        }
    }
}

/// Works through the queue until the leadership ends, then lets the reconciles in progress finish.
pub async fn work(
    queue: &Arc<Queue>,
    reconciler: Arc<impl Reconcile>,
    leadership: &Leadership,
) -> anyhow::Result<Completion> {
    let mut running: JoinSet<Finished> = JoinSet::new();
    let mut resting: JoinSet<()> = JoinSet::new();
    let mut completion = Completion::Converged;
    loop {
        let is_stopping = leadership.stop.is_cancelled();
        tokio::select! {
            biased;
            Some(joined) = running.join_next() => {
                let finished = joined?;
                match finished.follow_up(leadership.once) {
                    FollowUp::Finish(next) => queue.finish(finished.key, next),
                    FollowUp::Rest(pause) => {
                        let queue = queue.clone();
                        resting.spawn(async move { queue.rest(finished.key, pause).await });
                    }
                    FollowUp::GiveUp => {
                        completion = Completion::Unfinished;
                        queue.finish(finished.key, Next::Done);
                    }
                }
            }
            Some(_) = resting.join_next(), if !is_stopping => {}
            () = leadership.stop.cancelled(), if !is_stopping => {}
            () = queue.drained(), if leadership.once && !is_stopping => return Ok(completion),
            (key, failures) = queue.take(), if !is_stopping => {
                let reconciler = reconciler.clone();
                running.spawn(async move {
                    let result = reconciler.reconcile(&key).await;
                    Finished { key, failures, result }
                });
                // A reconcile that writes nothing never waits, so probes, the Lease and the webhook
                // get their chance here.
                tokio::task::yield_now().await;
            }
            else => return Ok(Completion::Unfinished),
        }
    }
}
