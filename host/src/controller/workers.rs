use super::queue::{Next, Queue};
use super::{Standing, Term};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::task::JoinSet;

/// How often `--once` retries a failure that may pass: about five seconds of back-off.
const RETRIES_IN_ONE_SHOT: u32 = 8;

/// How one turn at a key ended.
pub enum Outcome {
    Done,
    /// Done, and the key's next turn must wait this long.
    Rest(Duration),
    /// Not done; come back after this long.
    Revisit(Duration),
    Failed {
        transient: bool,
    },
}

pub trait Reconcile: Send + Sync + 'static {
    fn reconcile(&self, namespace: &str) -> impl Future<Output = Outcome> + Send;
}

/// Works through the queue until the term ends, then lets the turns in progress finish.
pub async fn work(
    queue: &Arc<Queue>,
    reconciler: Arc<impl Reconcile>,
    term: &Term,
) -> anyhow::Result<Standing> {
    let stop = term.stop.child_token();
    let gave_up = Arc::new(AtomicBool::new(false));
    let mut workers = JoinSet::new();
    for _ in 0..term.workers {
        let (queue, reconciler, stop) = (queue.clone(), reconciler.clone(), stop.clone());
        let (once, gave_up) = (term.once, gave_up.clone());
        workers.spawn(async move {
            while let Some((key, failures)) = stop.run_until_cancelled(queue.take()).await {
                let next = match reconciler.reconcile(&key).await {
                    Outcome::Rest(pause) if !once => {
                        tokio::spawn(rest(queue.clone(), key, pause));
                        continue;
                    }
                    Outcome::Done | Outcome::Rest(_) => Next::Done,
                    Outcome::Revisit(delay) if !once => Next::After(delay),
                    Outcome::Failed { transient }
                        if !once || (transient && failures < RETRIES_IN_ONE_SHOT) =>
                    {
                        Next::Retry
                    }
                    Outcome::Failed { .. } | Outcome::Revisit(_) => {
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
            () = queue.drained(), if term.once && !drained => {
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
    Ok(if converged { Standing::Converged } else { Standing::Unfinished })
}

/// Holds a key back without holding a worker.
async fn rest(queue: Arc<Queue>, key: super::queue::Key, pause: Duration) {
    tokio::time::sleep(pause).await;
    queue.finish(key, Next::Done);
}
