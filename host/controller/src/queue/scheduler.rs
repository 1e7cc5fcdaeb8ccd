//! Chooses which waiting key goes next, so that no namespace's writes keep another waiting.
//!
//! Higher priorities go first, but each priority gets a share. A reconcile that waits long for the
//! server has *stalled*: it goes on, but no longer counts as using a worker. Say that an admission
//! webhook hangs in 200 namespaces. Their reconciles stall after 250 ms, so a new namespace still
//! gets its account within a second. From then on those 200 are `Slow`, and share workers of their
//! own.

use super::concurrency_limit::ConcurrencyLimit;
use super::types::{Concurrency, Key, Priority};
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;
use tokio::time::Instant;

/// A reconcile that has lasted this long is waiting for the server, and gives up its worker.
const STALL_AFTER: Duration = Duration::from_millis(250);
/// Longer than the usual Retry-After, which is no reason to start more reconciles.
const STALL_AFTER_WHILE_THROTTLED: Duration = Duration::from_secs(3);
/// After a reconcile this long, the key's next one has the priority `Slow`.
const SLOW_RECONCILE: Duration = Duration::from_secs(2);
/// Events and new namespaces have this many workers, however slow a resync finds the server.
const RESERVED_WORKERS: usize = 16;
/// Of this many reconciles, one goes to the lowest priority that is waiting.
const CYCLE: u32 = 8;

pub struct Scheduler {
    concurrency: Concurrency,
    pub limit: ConcurrencyLimit,
    /// Indexed by priority.
    waiting: [VecDeque<Key>; 4],
    running: HashMap<Key, Running>,
    slow_keys: HashSet<Key>,
    /// How many reconciles have started since the last one in the background, modulo [`CYCLE`].
    place_in_cycle: u32,
    /// Whether the last `New` key was taken from the back of its list.
    took_newest: bool,
}

struct Running {
    priority: Priority,
    started: Instant,
    /// How long the reconcile took, if it is over and the key is resting.
    took: Option<Duration>,
}

impl Scheduler {
    pub fn new(concurrency: Concurrency) -> Self {
        Self {
            concurrency,
            limit: ConcurrencyLimit::new(concurrency.workers),
            waiting: Default::default(),
            running: HashMap::new(),
            slow_keys: HashSet::new(),
            place_in_cycle: 0,
            took_newest: false,
        }
    }

    pub fn priority_for(&self, key: &Key, wanted: Priority) -> Priority {
        if self.slow_keys.contains(key) { Priority::Slow } else { wanted }
    }

    pub fn push(&mut self, key: Key, priority: Priority) {
        self.waiting[priority as usize].push_back(key);
    }

    /// The next waiting key for which there is a worker.
    pub fn pop(&mut self) -> Option<(Key, Priority)> {
        let mut priorities = self.order_of_priorities().into_iter();
        let priority = priorities.find(|&priority| self.can_start(priority))?;
        let keys = &mut self.waiting[priority as usize];
        let key = if priority == Priority::New {
            // From both ends, so that a crowd before or after a new namespace does not hide it.
            self.took_newest = !self.took_newest;
            if self.took_newest { keys.pop_back() } else { keys.pop_front() }
        } else {
            keys.pop_front()
        };
        Some((key?, priority))
    }

    /// `Slow` is always first, because it takes no worker from the others.
    fn order_of_priorities(&self) -> [Priority; 4] {
        use Priority::{Background, Live, New, Slow};
        if self.place_in_cycle >= CYCLE - 1 {
            [Slow, Background, Live, New]
        } else if self.place_in_cycle == CYCLE / 2 {
            [Slow, Live, New, Background]
        } else {
            [Slow, New, Live, Background]
        }
    }

    /// Whether a key of this priority is waiting, and there is a worker for it.
    fn can_start(&self, priority: Priority) -> bool {
        let waiting = self.waiting[priority as usize].len();
        if waiting == 0 {
            return false;
        }
        let limit = self.limit.get();
        let reserved = self.reserved_workers();

        // Stalled reconciles are bounded too, or a slow server would get ever more requests.
        let max_in_progress = match priority {
            Priority::Slow => return self.slow_in_progress().count() < reserved,
            Priority::Background => 4 * reserved,
            Priority::Live => 16 * reserved,
            Priority::New => 32 * reserved,
        };
        // One more, so that a lone new namespace need not wait for a resync's reconcile to end.
        let spare = if priority == Priority::New && waiting == 1 { 1 } else { 0 };
        if self.others_in_progress().count() >= max_in_progress.max(limit + spare) {
            return false;
        }

        let workers = (limit.max(reserved) + spare).min(self.concurrency.workers);
        if self.using_a_worker().count() >= workers {
            return false;
        }

        // The workers that are reserved beyond the limit are not for background work.
        if priority == Priority::Background && limit < reserved {
            let in_background = self.using_a_worker().filter(|other| other.priority == priority);
            return in_background.count() < limit;
        }
        true
    }

    /// While the server answers 429, nothing may go beyond the limit.
    fn reserved_workers(&self) -> usize {
        if self.limit.is_throttled() {
            self.limit.get()
        } else {
            RESERVED_WORKERS.min(self.concurrency.workers)
        }
    }

    fn in_progress(&self) -> impl Iterator<Item = &Running> {
        self.running.values().filter(|running| running.took.is_none())
    }

    fn slow_in_progress(&self) -> impl Iterator<Item = &Running> {
        self.in_progress().filter(|running| running.priority == Priority::Slow)
    }

    fn others_in_progress(&self) -> impl Iterator<Item = &Running> {
        self.in_progress().filter(|running| running.priority != Priority::Slow)
    }

    /// The reconciles that are neither `Slow` nor stalled.
    fn using_a_worker(&self) -> impl Iterator<Item = &Running> {
        let now = Instant::now();
        let stall_after = self.stall_after();
        self.others_in_progress().filter(move |running| match stall_after {
            Some(stall_after) => now < running.started + stall_after,
            None => true,
        })
    }

    /// After how long a reconcile gives up its worker, if it ever does.
    fn stall_after(&self) -> Option<Duration> {
        if self.concurrency.is_rate_limited {
            None
        } else if self.limit.is_throttled() {
            Some(STALL_AFTER_WHILE_THROTTLED)
        } else {
            Some(STALL_AFTER)
        }
    }

    /// When the next reconcile stalls. Ask before [`Self::pop`], so that none does between the two.
    pub fn next_stall(&self) -> Option<Instant> {
        let stall_after = self.stall_after()?;
        let oldest = self.using_a_worker().map(|running| running.started).min()?;
        Some(oldest + stall_after)
    }

    pub fn start(&mut self, key: Key, priority: Priority) {
        self.place_in_cycle = match priority {
            Priority::Background => 0,
            Priority::Slow => self.place_in_cycle,
            Priority::Live | Priority::New => (self.place_in_cycle + 1) % CYCLE,
        };
        self.running.insert(key, Running { priority, started: Instant::now(), took: None });
    }

    /// Frees the key's worker. The key still counts as running, so it cannot start again.
    pub fn rest(&mut self, key: &Key) {
        if let Some(running) = self.running.get_mut(key) {
            running.took = Some(running.started.elapsed());
        }
    }

    /// Returns the priority that the reconcile had, and how long it took.
    pub fn finish(&mut self, key: &Key) -> Option<(Priority, Duration)> {
        let running = self.running.remove(key)?;
        let took = running.took.unwrap_or(running.started.elapsed());
        // Under a rate limit, ours or the server's, being slow says nothing about the key.
        let is_limited = self.concurrency.is_rate_limited || self.limit.is_throttled();
        if took >= SLOW_RECONCILE && !is_limited {
            self.slow_keys.insert(key.clone());
        } else {
            self.slow_keys.remove(key);
        }
        Some((running.priority, took))
    }

    pub fn record_latency(&mut self, took: Duration) {
        self.limit.record_latency(took, self.running.len());
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }

    /// For how long each running key has been running.
    pub fn ages(&self) -> impl Iterator<Item = Duration> {
        self.running.values().map(|running| running.started.elapsed())
    }

    pub fn shrink_to(&mut self, capacity: usize) {
        for keys in &mut self.waiting {
            keys.shrink_to(capacity);
        }
    }
}
