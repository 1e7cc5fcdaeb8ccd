//! One controller's queue.
//!
//! A key waits at most once, and is never reconciled twice at a time. If a namespace changes three
//! times while it is being reconciled, it is reconciled once more afterwards, at the highest of the
//! three priorities.

use super::retries::{Retries, ScheduledRetry};
use super::scheduler::Scheduler;
use super::types::{Concurrency, Key, Next, Priority};
use crate::metrics::Metrics;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

/// How many keys an idle queue keeps memory for.
const IDLE_CAPACITY: usize = 1024;

pub struct Queue {
    labels: [(&'static str, &'static str); 1],
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    /// Wakes [`Self::take`].
    changed: Notify,
    /// Wakes [`Self::drained`].
    emptied: Notify,
}

struct State {
    /// Every key that is waiting, running or due to be retried.
    entries: HashMap<Key, Entry>,
    scheduler: Scheduler,
    retries: Retries,
    /// When a reconcile last started or finished.
    last_progress: Instant,
}

#[derive(Default)]
struct Entry {
    waiting: Option<Waiting>,
    retry: Option<ScheduledRetry>,
    /// How often the key has failed in a row.
    failures: u32,
}

#[derive(Clone, Copy)]
struct Waiting {
    priority: Priority,
    since: Instant,
}

/// A key whose reconcile may begin.
struct Started {
    key: Key,
    failures: u32,
    waited: Duration,
}

impl Queue {
    pub(super) fn new(name: &'static str, concurrency: Concurrency, metrics: Arc<Metrics>) -> Self {
        let labels = [("name", name)];
        // An alert on a rate misses a series that first appears at 1.
        drop(metrics.queue_retries.get_or_create(&labels));
        let state = State {
            entries: HashMap::new(),
            scheduler: Scheduler::new(concurrency),
            retries: Retries::new(),
            last_progress: Instant::now(),
        };
        Self {
            labels,
            metrics,
            state: Mutex::new(state),
            changed: Notify::new(),
            emptied: Notify::new(),
        }
    }

    pub fn add(&self, key: &str, priority: Priority) {
        let is_new = self.state.lock().enqueue(key.into(), priority);
        if is_new {
            self.metrics.queue_adds.get_or_create(&self.labels).inc();
        }
        self.changed.notify_one();
    }

    /// The next key to reconcile, and how often it has failed in a row. Give it back with
    /// [`Self::finish`]. Only one task may call this at a time.
    pub async fn take(&self) -> (Key, u32) {
        loop {
            let changed = self.changed.notified();
            let wake_at = {
                let mut state = self.state.lock();
                state.enqueue_due_retries();
                let next_stall = state.scheduler.next_stall();
                if let Some(started) = state.start_next() {
                    let waited = started.waited.as_secs_f64();
                    self.metrics.queue_wait.get_or_create(&self.labels).observe(waited);
                    return (started.key, started.failures);
                }
                let next_retry = state.retries.next_due();
                [next_stall, next_retry].into_iter().flatten().min()
            };
            match wake_at {
                Some(deadline) => {
                    let _ = timeout_at(deadline, changed).await;
                }
                None => changed.await,
            }
        }
    }

    /// For a running key that is about to read the caches again: the changes until now need no
    /// reconcile of their own.
    pub fn absorb(&self, key: &str) {
        if let Some(entry) = self.state.lock().entries.get_mut(key) {
            entry.waiting = None;
        }
    }

    /// Tells how a write went, from which the queue finds how many reconciles to run at once.
    /// `was_throttled`: the server answered 429.
    pub fn observe(&self, took: Duration, was_throttled: bool) {
        let mut state = self.state.lock();
        if was_throttled {
            state.scheduler.limit.record_throttling();
        } else {
            state.scheduler.record_latency(took);
        }
    }

    /// Whether the server has lately answered 429.
    pub fn is_holding_back(&self) -> bool {
        self.state.lock().scheduler.limit.is_throttled()
    }

    /// Ends a reconcile, but keeps the key from its next one for a while. That takes no worker.
    pub async fn rest(&self, key: Key, pause: Duration) {
        self.state.lock().scheduler.rest(&key);
        self.changed.notify_one();
        sleep(pause).await;
        self.finish(key, Next::Done);
    }

    /// Ends a reconcile.
    pub fn finish(&self, key: Key, next: Next) {
        let state = &mut *self.state.lock();
        self.changed.notify_one();
        state.last_progress = Instant::now();
        let Some((priority, took)) = state.scheduler.finish(&key) else { return };
        self.metrics.queue_work.get_or_create(&self.labels).observe(took.as_secs_f64());

        let mut entry = state.entries.remove(&key).unwrap_or_default();
        let earlier_failures = std::mem::take(&mut entry.failures);
        match next {
            Next::Retry | Next::RetryRefused => {
                self.metrics.queue_retries.get_or_create(&self.labels).inc();
                entry.failures = earlier_failures.saturating_add(1);
            }
            Next::Done if earlier_failures > 0 => state.retries.succeeded(),
            Next::Done | Next::After(_) => {}
        }

        if let Some(waiting) = &mut entry.waiting {
            // It was added again while it ran, so it does not wait for a retry.
            waiting.priority = state.scheduler.priority_for(&key, waiting.priority);
            state.scheduler.push(key.clone(), waiting.priority);
            state.entries.insert(key, entry);
        } else if next != Next::Done {
            let retry = state.retries.schedule(key.clone(), next, earlier_failures, priority);
            entry.retry = Some(retry);
            state.entries.insert(key, entry);
        } else if state.entries.is_empty() {
            // Give back the memory of a large resync.
            state.entries.shrink_to(IDLE_CAPACITY);
            state.scheduler.shrink_to(IDLE_CAPACITY);
            state.scheduler.limit.reset_unless_throttled();
            self.emptied.notify_waiters();
        }
    }

    /// Waits until nothing is waiting, running or due to be retried.
    pub async fn drained(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.state.lock().entries.is_empty() {
                return;
            }
            emptied.await;
        }
    }

    pub(super) fn update_gauges(&self) {
        let state = self.state.lock();
        let total_age: Duration = state.scheduler.ages().sum();
        let longest_age = state.scheduler.ages().max().unwrap_or_default();
        let metrics = &self.metrics;
        metrics.workers.get_or_create(&self.labels).set(state.scheduler.limit.get() as i64);
        metrics.queue_depth.get_or_create(&self.labels).set(state.waiting().count() as i64);
        metrics.queue_unfinished.get_or_create(&self.labels).set(total_age.as_secs_f64());
        metrics.queue_longest.get_or_create(&self.labels).set(longest_age.as_secs_f64());
    }

    /// For how long a key has waited while no reconcile started or finished.
    pub(super) fn time_without_progress(&self) -> Duration {
        let state = self.state.lock();
        let oldest = state.waiting().map(|waiting| waiting.since).min();
        match oldest {
            Some(since) => since.max(state.last_progress).elapsed(),
            None => Duration::ZERO,
        }
    }
}

impl State {
    fn waiting(&self) -> impl Iterator<Item = Waiting> {
        self.entries.values().filter_map(|entry| entry.waiting)
    }

    /// Makes the key wait, or raises its priority. False if it was already waiting.
    fn enqueue(&mut self, key: Key, wanted: Priority) -> bool {
        let priority = self.scheduler.priority_for(&key, wanted);
        let entry = self.entries.entry(key.clone()).or_default();
        let is_new = entry.waiting.is_none();
        let since = match entry.waiting {
            Some(waiting) if waiting.priority >= priority => return false,
            Some(waiting) => waiting.since,
            None => Instant::now(),
        };
        entry.waiting = Some(Waiting { priority, since });
        if let Some(retry) = entry.retry.take() {
            self.retries.cancel(retry);
        }
        // A running key is handed to the scheduler when it finishes.
        if !self.scheduler.is_running(&key) {
            self.scheduler.push(key, priority);
        }
        is_new
    }

    fn enqueue_due_retries(&mut self) {
        while let Some((key, priority)) = self.retries.pop() {
            self.enqueue(key, priority);
        }
    }

    fn start_next(&mut self) -> Option<Started> {
        loop {
            let (key, priority) = self.scheduler.pop()?;
            // A key whose priority was raised is still listed under the old one too. Skip that.
            if self.scheduler.is_running(&key) {
                continue;
            }
            let Some(entry) = self.entries.get_mut(&key) else { continue };
            let Some(waiting) = entry.waiting.take_if(|waiting| waiting.priority == priority)
            else {
                continue;
            };
            self.last_progress = Instant::now();
            self.scheduler.start(key.clone(), priority);
            let waited = waiting.since.elapsed();
            return Some(Started { key, failures: entry.failures, waited });
        }
    }
}
