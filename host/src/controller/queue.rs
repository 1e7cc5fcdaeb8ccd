//! The work queue. kube 5.3's scheduler is not used because it has no priorities.

use crate::metrics::Metrics;
use crate::pacer::{Pacer, backoff};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// After this many live keys in a row, a background key gets a turn.
const LIVE_STREAK: u32 = 7;
/// For all keys together, so that a fault in every namespace is no flood of requests.
const RETRIES_PER_SECOND: f64 = 10.0;
const RETRY_BURST: u32 = 100;

/// Makes queues, and keeps an eye on those that exist.
pub struct Queues {
    metrics: Arc<Metrics>,
    all: Mutex<Vec<Weak<Queue>>>,
}

pub type Key = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Sweeps and retries.
    Background,
    /// Something changed just now.
    Live,
}

/// What to do with a key after its turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Done,
    /// Again, after a delay that doubles with each failure.
    Retry,
    After(Duration),
}

/// Keys wait at most once each, and are never handed to two workers at a time.
pub struct Queue {
    labels: [(&'static str, &'static str); 1],
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    wake: Notify,
    idle: Notify,
}

struct State {
    entries: HashMap<Key, Entry>,
    running: HashMap<Key, Instant>,
    live: VecDeque<Key>,
    /// May hold keys that were since promoted; their entries tell.
    background: VecDeque<Key>,
    delayed: BTreeSet<(Instant, Key)>,
    live_streak: u32,
    retries: Pacer,
    last_progress: Instant,
}

#[derive(Default)]
struct Entry {
    waiting: Option<(Lane, Instant)>,
    due: Option<Instant>,
    failures: u32,
}

impl Queues {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { metrics, all: Mutex::default() })
    }

    pub fn create(&self, name: &'static str) -> Arc<Queue> {
        let state = Mutex::new(State {
            entries: HashMap::new(),
            running: HashMap::new(),
            live: VecDeque::new(),
            background: VecDeque::new(),
            delayed: BTreeSet::new(),
            live_streak: 0,
            retries: Pacer::new(RETRIES_PER_SECOND, RETRY_BURST),
            last_progress: Instant::now(),
        });
        let (labels, metrics) = ([("name", name)], self.metrics.clone());
        drop(metrics.queue_retries.get_or_create(&labels));
        let (wake, idle) = Default::default();
        let queue = Arc::new(Queue { labels, metrics, state, wake, idle });
        let mut queues = self.all.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// Updates the gauges, and returns the longest that any queue has had work and done none.
    pub fn inspect(&self) -> Duration {
        let Metrics { queue_depth, queue_unfinished, queue_longest, .. } = &*self.metrics;
        queue_depth.clear();
        queue_unfinished.clear();
        queue_longest.clear();
        let queues: Vec<Arc<Queue>> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let stalls = queues.iter().map(|queue| {
            let state = queue.state.lock();
            let waiting = || state.entries.values().filter_map(|entry| Some(entry.waiting?.1));
            let ages = || state.running.values().map(|started| started.elapsed().as_secs_f64());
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

    /// The next key and how often it has failed in a row. Give it back with [`Self::finish`].
    pub async fn take(&self) -> (Key, u32) {
        loop {
            let woken = self.wake.notified();
            let alarm = {
                let mut state = self.state.lock();
                let alarm = state.release_due();
                if let Some((key, failures, waited)) = state.pop() {
                    self.metrics
                        .queue_wait
                        .get_or_create(&self.labels)
                        .observe(waited.as_secs_f64());
                    // Another worker takes over what is left, and the alarm.
                    if alarm.is_some() || !state.live.is_empty() || !state.background.is_empty() {
                        self.wake.notify_one();
                    }
                    return (key, failures);
                }
                alarm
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

    pub fn finish(&self, key: Key, next: Next) {
        let state = &mut *self.state.lock();
        state.last_progress = Instant::now();
        if let Some(started) = state.running.remove(&key) {
            self.metrics
                .queue_work
                .get_or_create(&self.labels)
                .observe(started.elapsed().as_secs_f64());
        }
        let mut entry = state.entries.remove(&key).unwrap_or_default();
        let failures = std::mem::take(&mut entry.failures);
        let delay = match next {
            Next::Retry => {
                self.metrics.queue_retries.get_or_create(&self.labels).inc();
                entry.failures = failures.saturating_add(1);
                Some(backoff(FIRST_RETRY, failures, SLOWEST_RETRY))
            }
            Next::After(delay) => Some(delay),
            Next::Done => {
                // A retry that worked pays for two more, so recovery gathers speed.
                state.retries.refund(if failures > 0 { 2.0 } else { 0.0 });
                None
            }
        };
        if let Some((lane, _)) = entry.waiting {
            state.lane(lane).push_back(key.clone());
        } else if let Some(delay) = delay {
            let due = Instant::now() + delay;
            entry.due = Some(due);
            state.delayed.insert((due, key.clone()));
        } else {
            if state.entries.is_empty() {
                // Give back the memory of a large sweep.
                state.entries.shrink_to(1024);
                state.background.shrink_to(1024);
                self.idle.notify_waiters();
            }
            return;
        }
        state.entries.insert(key, entry);
        self.wake.notify_one();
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
    fn lane(&mut self, lane: Lane) -> &mut VecDeque<Key> {
        match lane {
            Lane::Live => &mut self.live,
            Lane::Background => &mut self.background,
        }
    }

    /// False if the key was already waiting.
    fn enqueue(&mut self, key: Key, lane: Lane) -> bool {
        let entry = self.entries.entry(key.clone()).or_default();
        let before = entry.waiting;
        if before.is_some_and(|(waiting_in, _)| waiting_in >= lane) {
            return false;
        }
        entry.waiting = Some((lane, before.map_or_else(Instant::now, |(_, since)| since)));
        if let Some(due) = entry.due.take() {
            self.delayed.remove(&(due, key.clone()));
        }
        if !self.running.contains_key(&key) {
            self.lane(lane).push_back(key);
        }
        before.is_none()
    }

    /// Queues the delayed keys whose time has come, and says when the next one's will.
    fn release_due(&mut self) -> Option<Instant> {
        loop {
            let (due, key) = self.delayed.first()?.clone();
            let now = Instant::now();
            let ready = due.max(now + self.retries.wait());
            if ready > now {
                return Some(ready);
            }
            self.retries.reserve();
            self.delayed.pop_first();
            self.enqueue(key, Lane::Background);
        }
    }

    fn pop(&mut self) -> Option<(Key, u32, Duration)> {
        loop {
            let starved = self.live_streak >= LIVE_STREAK && !self.background.is_empty();
            let lane = if self.live.is_empty() || starved { Lane::Background } else { Lane::Live };
            let key = self.lane(lane).pop_front()?;
            let entry = self.entries.get_mut(&key).filter(|_| !self.running.contains_key(&key));
            let Some(entry) = entry else { continue };
            let Some((_, since)) = entry.waiting.take_if(|(wanted, _)| *wanted == lane) else {
                continue;
            };
            self.live_streak =
                if lane == Lane::Live { self.live_streak.saturating_add(1) } else { 0 };
            self.last_progress = Instant::now();
            self.running.insert(key.clone(), self.last_progress);
            return Some((key, entry.failures, since.elapsed()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    fn take_all(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.take().now_or_never()).map(|(key, _)| key.to_string()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_waits_once_and_never_runs_twice_at_a_time() {
        let queue = Queues::new(Metrics::new()).create("test");
        queue.add("a", Lane::Background);
        queue.add("a", Lane::Live);
        queue.add("a", Lane::Live);
        assert_eq!(take_all(&queue), ["a"]);
        queue.add("a", Lane::Background);
        assert!(take_all(&queue).is_empty());
        queue.finish("a".into(), Next::Done);
        assert_eq!(take_all(&queue), ["a"]);
        assert!(queue.drained().now_or_never().is_none());
        queue.finish("a".into(), Next::Done);
        assert!(queue.drained().now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn live_keys_go_first_without_starving_the_rest() {
        let queue = Queues::new(Metrics::new()).create("test");
        ["x", "y"].iter().for_each(|key| queue.add(key, Lane::Background));
        (0..9).for_each(|key| queue.add(&key.to_string(), Lane::Live));
        assert_eq!(take_all(&queue).concat(), "0123456x78y");
    }

    #[tokio::test(start_paused = true)]
    async fn retries_double_up_to_a_minute_and_an_event_cuts_the_wait_short() {
        let queue = Queues::new(Metrics::new()).create("test");
        queue.add("a", Lane::Live);
        let mut waits = Vec::new();
        for _ in 0..15 {
            let asked = Instant::now();
            let (key, _) = queue.take().await;
            waits.push(asked.elapsed().as_millis());
            queue.finish(key, Next::Retry);
        }
        assert_eq!(waits[..4], [0, 20, 40, 80]);
        assert_eq!(waits[12..], [40_960, 60_000, 60_000]);
        queue.add("a", Lane::Live);
        assert_eq!(take_all(&queue), ["a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn mass_failure_is_retried_slowly_and_recovery_is_quick() {
        let queue = Queues::new(Metrics::new()).create("test");
        (0..1000).for_each(|key| queue.add(&key.to_string(), Lane::Background));
        let started = Instant::now();
        for _ in 0..1200 {
            queue.finish(queue.take().await.0, Next::Retry);
        }
        assert!(started.elapsed() >= Duration::from_secs(10));
        let recovering = Instant::now();
        for _ in 0..1000 {
            queue.finish(queue.take().await.0, Next::Done);
        }
        assert!(recovering.elapsed() < Duration::from_secs(1));
    }
}
