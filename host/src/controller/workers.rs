use super::queue::{Next, Queue};
use super::{Completion, Leadership};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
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
    let stop = leadership.stop.child_token();
    let gave_up = Arc::new(AtomicBool::new(false));
    let mut workers = JoinSet::new();
    for _ in 0..leadership.workers {
        let (queue, reconciler, stop) = (queue.clone(), reconciler.clone(), stop.clone());
        let (once, gave_up) = (leadership.once, gave_up.clone());
        workers.spawn(async move {
            while let Some((key, failures)) = stop.run_until_cancelled(queue.take()).await {
                let next = match reconciler.reconcile(&key).await {
                    TurnEnd::Rest(pause) if !once => {
                        tokio::spawn(rest(queue.clone(), key, pause));
                        continue;
                    }
                    TurnEnd::Done | TurnEnd::Rest(_) => Next::Done,
                    TurnEnd::Revisit(delay) if !once => Next::After(delay),
                    TurnEnd::Failed if !once => Next::Retry,
                    TurnEnd::FailedForNow if !once || failures < RETRIES_IN_ONE_SHOT => Next::Retry,
                    TurnEnd::Failed | TurnEnd::FailedForNow | TurnEnd::Revisit(_) => {
                        gave_up.store(true, Ordering::Relaxed);
                        Next::Done
                    }
                };
                queue.finish(key, next);
            }
        });
    }
    let mut drained = false;
    loop {
        tokio::select! {
            () = queue.drained(), if leadership.once && !drained => {
                drained = true;
                stop.cancel();
            }
            worker = workers.join_next() => match worker {
                Some(ended) => ended?,
                None => break,
            },
        }
    }
    let converged = drained && !gave_up.load(Ordering::Relaxed);
    Ok(if converged { Completion::Converged } else { Completion::Unfinished })
}

/// Holds a key back without holding a worker.
async fn rest(queue: Arc<Queue>, key: super::queue::Key, pause: Duration) {
    tokio::time::sleep(pause).await;
    queue.finish(key, Next::Done);
}
