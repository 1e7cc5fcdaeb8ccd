//! The work queue. kube 5.3's scheduler is not used because it has no priorities.

mod lanes;
mod level;
mod retries;
#[cfg(test)]
mod tests;

pub use lanes::{Concurrency, Lane};

use crate::metrics::Metrics;
use lanes::Lanes;
use parking_lot::Mutex;
use retries::{Retries, Ticket};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub type Key = Arc<str>;

/// What to do with a key after its turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Done,
    /// Again, after a delay that doubles with each failure.
    Retry,
    /// The same, behind those, because it will fail until someone steps in.
    RetryRefused,
    After(Duration),
}

/// Makes queues, and keeps an eye on those that exist.
pub struct Queues {
    pub metrics: Arc<Metrics>,
    all: Mutex<Vec<Weak<Queue>>>,
}

/// Keys wait at most once each, and never have two turns at a time.
pub struct Queue {
    labels: [(&'static str, &'static str); 1],
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    wake: Notify,
    idle: Notify,
}

struct State {
    entries: HashMap<Key, Entry>,
    lanes: Lanes,
    retries: Retries,
    last_progress: Instant,
}

#[derive(Default)]
struct Entry {
    waiting: Option<(Lane, Instant)>,
    delayed: Option<Ticket>,
    failures: u32,
}

impl Queues {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { metrics, all: Mutex::default() })
    }

    pub fn create(&self, name: &'static str, concurrency: Concurrency) -> Arc<Queue> {
        let (lanes, retries) = (Lanes::new(concurrency), Retries::new());
        let state =
            State { entries: HashMap::new(), lanes, retries, last_progress: Instant::now() };
        let (labels, metrics) = ([("name", name)], self.metrics.clone());
        drop(metrics.queue_retries.get_or_create(&labels));
        let (wake, idle) = Default::default();
        let queue = Arc::new(Queue { labels, metrics, state: Mutex::new(state), wake, idle });
        let mut queues = self.all.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// Updates the gauges, and returns the longest that any queue has had work and done none.
    pub fn inspect(&self) -> Duration {
        let Metrics { queue_depth, queue_unfinished, queue_longest, workers, .. } = &*self.metrics;
        queue_depth.clear();
        queue_unfinished.clear();
        queue_longest.clear();
        workers.clear();
        let queues: Vec<Arc<Queue>> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let stalls = queues.iter().map(|queue| {
            let state = queue.state.lock();
            let waiting = || state.entries.values().filter_map(|entry| Some(entry.waiting?.1));
            let ages = || state.lanes.ages().map(|age| age.as_secs_f64());
            workers.get_or_create(&queue.labels).set(state.lanes.level.get() as i64);
            queue_depth.get_or_create(&queue.labels).set(waiting().count() as i64);
            queue_unfinished.get_or_create(&queue.labels).set(ages().fold(0.0, |a, b| a + b));
            queue_longest.get_or_create(&queue.labels).set(ages().fold(0.0, f64::max));
            waiting()
                .min()
                .map(|oldest| oldest.max(state.last_progress).elapsed())
                .unwrap_or_default()
        });
        stalls.max().unwrap_or_default()
    }
}

impl Queue {
    pub fn add(&self, key: &str, lane: Lane) {
        if self.state.lock().enqueue(key.into(), lane) {
            self.metrics.queue_adds.get_or_create(&self.labels).inc();
        }
        self.wake.notify_one();
    }

    /// The next key that may have a turn, and how often it has failed in a row. Give it back with
    /// [`Self::finish`]. One task takes at a time.
    pub async fn take(&self) -> (Key, u32) {
        loop {
            let woken = self.wake.notified();
            let alarm = {
                let mut state = self.state.lock();
                while let Some((key, lane)) = state.retries.pop() {
                    state.enqueue(key, lane);
                }
                let stall = state.lanes.alarm();
                if let Some((key, failures, waited)) = state.pop() {
                    self.metrics
                        .queue_wait
                        .get_or_create(&self.labels)
                        .observe(waited.as_secs_f64());
                    return (key, failures);
                }
                state.retries.alarm().into_iter().chain(stall).min()
            };
            match alarm {
                Some(alarm) => drop(timeout_at(alarm, woken).await),
                None => woken.await,
            }
        }
    }

    /// For a running key that is about to look at the caches again: what was added until now needs
    /// no turn of its own.
    pub fn absorb(&self, key: &str) {
        if let Some(entry) = self.state.lock().entries.get_mut(key) {
            entry.waiting = None;
        }
    }

    /// Tells how a write went, from which the queue finds how many turns to run.
    pub fn observe(&self, took: Duration, was_refused: bool) {
        let lanes = &mut self.state.lock().lanes;
        if was_refused { lanes.level.refused() } else { lanes.answered(took) }
    }

    /// Whether the server has lately answered 429.
    pub fn is_holding_back(&self) -> bool {
        self.state.lock().lanes.level.was_refused()
    }

    /// Ends a turn, but keeps the key from its next one for a while. That takes no worker.
    pub async fn rest(&self, key: Key, pause: Duration) {
        self.state.lock().lanes.rest(&key);
        self.wake.notify_one();
        tokio::time::sleep(pause).await;
        self.finish(key, Next::Done);
    }

    pub fn finish(&self, key: Key, next: Next) {
        let state = &mut *self.state.lock();
        self.wake.notify_one();
        state.last_progress = Instant::now();
        let Some((lane, took)) = state.lanes.finish(&key) else { return };
        self.metrics.queue_work.get_or_create(&self.labels).observe(took.as_secs_f64());
        let mut entry = state.entries.remove(&key).unwrap_or_default();
        let failures = std::mem::take(&mut entry.failures);
        if matches!(next, Next::Retry | Next::RetryRefused) {
            self.metrics.queue_retries.get_or_create(&self.labels).inc();
            entry.failures = failures.saturating_add(1);
        } else if next == Next::Done && failures > 0 {
            state.retries.succeeded();
        }
        if let Some((wanted, _)) = &mut entry.waiting {
            *wanted = state.lanes.lane_for(&key, *wanted);
            state.lanes.push(key.clone(), *wanted);
        } else if next != Next::Done {
            entry.delayed = Some(state.retries.schedule(key.clone(), next, failures, lane));
        } else {
            if state.entries.is_empty() {
                // Give back the memory of a large sweep.
                state.entries.shrink_to(1024);
                state.lanes.idle();
                self.idle.notify_waiters();
            }
            return;
        }
        state.entries.insert(key, entry);
    }

    /// Waits until nothing is waiting, running or due to be retried.
    pub async fn drained(&self) {
        loop {
            let idle = self.idle.notified();
            if self.state.lock().entries.is_empty() {
                return;
            }
            idle.await;
        }
    }
}

impl State {
    /// False if the key was already waiting.
    fn enqueue(&mut self, key: Key, lane: Lane) -> bool {
        let (entry, lane) =
            (self.entries.entry(key.clone()).or_default(), self.lanes.lane_for(&key, lane));
        let before = entry.waiting;
        if before.is_some_and(|(waiting_in, _)| waiting_in >= lane) {
            return false;
        }
        entry.waiting = Some((lane, before.map_or_else(Instant::now, |(_, since)| since)));
        if let Some(ticket) = entry.delayed.take() {
            self.retries.cancel(ticket);
        }
        if !self.lanes.is_running(&key) {
            self.lanes.push(key, lane);
        }
        before.is_none()
    }

    fn pop(&mut self) -> Option<(Key, u32, Duration)> {
        loop {
            let (key, lane) = self.lanes.pop()?;
            // A key that was promoted is still in its old lane too.
            let entry = self.entries.get_mut(&key).filter(|_| !self.lanes.is_running(&key));
            let Some(entry) = entry else { continue };
            let Some((_, since)) = entry.waiting.take_if(|(wanted, _)| *wanted == lane) else {
                continue;
            };
            self.last_progress = Instant::now();
            self.lanes.start(key.clone(), lane);
            return Some((key, entry.failures, since.elapsed()));
        }
    }
}
