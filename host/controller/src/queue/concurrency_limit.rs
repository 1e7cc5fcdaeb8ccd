//! How many reconciles to run at once, found from the server's latency and its 429s.
//!
//! A server that has room answers many requests as fast as few. One that has none queues them, and
//! its other clients wait behind ours. So the limit is held where writes are only a little slower
//! than at their best. If they took 10 ms at best, it rises while they take less than 30 ms, and
//! falls while they take more. A 429 halves it.

use std::time::Duration;
use tokio::time::Instant;

const INITIAL_LIMIT: usize = 8;
/// Latency alone never takes the limit lower, because it may be someone else's doing.
const LOWEST_LIMIT_FROM_LATENCY: usize = 4;
/// Writes may get slower than at their best by this much or by half, whichever is more.
const ALLOWED_QUEUEING: Duration = Duration::from_millis(20);
/// 429s that come this close together answer the same burst.
const SAME_BURST: Duration = Duration::from_secs(1);
/// For this long after a 429, the limit rises by only one each [`THROTTLED_STEP`].
const THROTTLED_PERIOD: Duration = Duration::from_secs(60);
const THROTTLED_STEP: Duration = Duration::from_secs(5);

pub struct ConcurrencyLimit {
    current: usize,
    max: usize,
    /// Of the writes since the limit was last adjusted.
    latencies: Vec<Duration>,
    /// The lowest mean since the queue was last empty.
    best_latency: Duration,
    last_throttled: Option<Instant>,
    /// When the limit was last halved, or raised by one after that.
    last_step: Instant,
}

impl ConcurrencyLimit {
    pub fn new(max: usize) -> Self {
        Self {
            current: INITIAL_LIMIT.min(max),
            max,
            latencies: Vec::new(),
            best_latency: Duration::MAX,
            last_throttled: None,
            last_step: Instant::now(),
        }
    }

    pub fn get(&self) -> usize {
        self.current
    }

    /// Whether the server has lately answered 429.
    pub fn is_throttled(&self) -> bool {
        self.last_throttled.is_some_and(|time| time.elapsed() < THROTTLED_PERIOD)
    }

    /// A write was answered while so many reconciles were `running`.
    pub fn record_latency(&mut self, took: Duration, running: usize) {
        self.latencies.push(took);
        if self.latencies.len() >= 2 * self.current.max(INITIAL_LIMIT) {
            let mean = self.take_mean_latency();
            self.adjust(mean, running);
        }
    }

    /// Leaves out the slowest tenth, so that a few slow namespaces do not count as a slow server.
    fn take_mean_latency(&mut self) -> Duration {
        let counted = self.latencies.len() * 9 / 10;
        let (fastest, _, _) = self.latencies.select_nth_unstable(counted);
        let total: Duration = fastest.iter().sum();
        self.latencies.clear();
        total / counted as u32
    }

    fn adjust(&mut self, mean: Duration, running: usize) {
        self.best_latency = self.best_latency.min(mean);
        let goal = self.best_latency + ALLOWED_QUEUEING.max(self.best_latency / 2);
        let factor = goal.div_duration_f64(mean.max(Duration::from_micros(1))).clamp(0.75, 1.3);
        let proposed = (self.current as f64 * factor).round() as usize;
        if proposed <= self.current {
            let floor = LOWEST_LIMIT_FROM_LATENCY.min(self.current);
            self.current = proposed.max(floor);
        } else if self.is_throttled() {
            if self.last_step.elapsed() >= THROTTLED_STEP {
                self.current = (self.current + 1).min(self.max);
                self.last_step = Instant::now();
            }
        } else if 2 * running >= self.current {
            // Quick answers show that there is room only if much of the limit was in use.
            self.current = proposed.min(self.max);
        }
    }

    /// The server answered 429.
    pub fn record_throttling(&mut self) {
        if self.last_throttled.is_some_and(|time| time.elapsed() < SAME_BURST) {
            return;
        }
        let now = Instant::now();
        self.current = (self.current / 2).max(1);
        self.last_throttled = Some(now);
        self.last_step = now;
        self.latencies.clear();
    }

    /// For when the queue is empty: the next burst of work may meet another server.
    pub fn reset_unless_throttled(&mut self) {
        if !self.is_throttled() {
            *self = Self::new(self.max);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Against a server so many milliseconds away that does `rate` writes a second.
    fn settle(limit: &mut ConcurrencyLimit, distance: u64, rate: u64) -> usize {
        for _ in 0..20_000 {
            let queued = Duration::from_micros(limit.get() as u64 * 1_000_000 / rate);
            limit.record_latency(queued.max(Duration::from_millis(distance)), limit.get());
        }
        limit.get()
    }

    #[tokio::test(start_paused = true)]
    async fn it_fills_the_server_and_queues_little_in_it() {
        for (distance, rate, expected) in
            [(1, 2000, 40..=56), (20, 2000, 70..=90), (100, 500, 70..=80), (1, 50, 4..=12)]
        {
            let found = settle(&mut ConcurrencyLimit::new(128), distance, rate);
            assert!(expected.contains(&found), "{found} at {distance} ms and {rate} a second");
        }
        assert_eq!(settle(&mut ConcurrencyLimit::new(3), 20, 2000), 3);
        let mut limit = ConcurrencyLimit::new(128);
        settle(&mut limit, 1, 2000);
        assert_eq!(settle(&mut limit, 1, 20), LOWEST_LIMIT_FROM_LATENCY, "the server has slowed");
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_429s_halves_it_once_and_it_returns_slowly() {
        let mut limit = ConcurrencyLimit::new(64);
        assert_eq!(settle(&mut limit, 20, 9000), 64);
        for _ in 0..50 {
            limit.record_throttling();
        }
        limit.reset_unless_throttled();
        assert_eq!(settle(&mut limit, 20, 9000), 32);
        tokio::time::advance(THROTTLED_STEP).await;
        assert_eq!(settle(&mut limit, 20, 9000), 33);
        tokio::time::advance(THROTTLED_PERIOD).await;
        assert_eq!(settle(&mut limit, 20, 9000), 64);
    }
}
