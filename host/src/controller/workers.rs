use super::queue::{Key, Next, Queue};
use super::{Completion, Leadership};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// How often `--once` retries a failure that may pass: about five seconds of back-off.
const RETRIES_IN_ONE_SHOT: u32 = 8;

/// How one turn at a key ended. Where several apply, the latest here wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TurnEnd {
    #[default]
    Done,
    /// Done, and the key's next turn must wait this long.
    Rest(Duration),
    /// Not done; come back after this long.
    Revisit(Duration),
    Failed,
    /// Failed for a reason that may pass by itself.
    FailedForNow,
}

impl TurnEnd {
    /// Both at once.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Revisit(one), Self::Revisit(other)) => Self::Revisit(one.min(other)),
            _ => self.max(other),
        }
    }

    pub fn failed(transient: bool) -> Self {
        if transient { Self::FailedForNow } else { Self::Failed }
    }
}

pub trait Reconcile: Send + Sync + 'static {
    fn reconcile(&self, namespace: &str) -> impl Future<Output = TurnEnd> + Send;
}

/// Works through the queue until the leadership ends, then lets the turns in progress finish.
pub async fn work(
    queue: &Arc<Queue>,
    reconciler: Arc<impl Reconcile>,
    leadership: &Leadership,
) -> anyhow::Result<Completion> {
    let (mut turns, mut rests, once) = (JoinSet::new(), JoinSet::new(), leadership.once);
    let mut completion = Completion::Converged;
    loop {
        let is_stopping = leadership.stop.is_cancelled();
        tokio::select! {
            biased;
            Some(ended) = turns.join_next() => {
                let (key, failures, end): (Key, u32, _) = ended?;
                let next = match end {
                    TurnEnd::Rest(pause) if !once => {
                        let queue = queue.clone();
                        rests.spawn(async move { queue.rest(key, pause).await });
                        continue;
                    }
                    TurnEnd::Done | TurnEnd::Rest(_) => Next::Done,
                    TurnEnd::Revisit(delay) if !once => Next::After(delay),
                    TurnEnd::Failed if !once => Next::RetryRefused,
                    TurnEnd::FailedForNow if !once || failures < RETRIES_IN_ONE_SHOT => Next::Retry,
                    TurnEnd::Failed | TurnEnd::FailedForNow | TurnEnd::Revisit(_) => {
                        completion = Completion::Unfinished;
                        Next::Done
                    }
                };
                queue.finish(key, next);
            }
            Some(_) = rests.join_next(), if !is_stopping => {}
            () = leadership.stop.cancelled(), if !is_stopping => {}
            () = queue.drained(), if once && !is_stopping => return Ok(completion),
            (key, failures) = queue.take(), if !is_stopping => {
                let reconciler = reconciler.clone();
                turns.spawn(async move { (key.clone(), failures, reconciler.reconcile(&key).await) });
                // A turn that writes nothing never waits, so probes, the Lease and the webhook get
                // their chance here.
                tokio::task::yield_now().await;
            }
            else => return Ok(Completion::Unfinished),
        }
    }
}
