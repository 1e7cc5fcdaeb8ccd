//! How many turns to run at once, found from the server's latency and its 429s.
//!
//! A server that has room answers more requests as fast as few. One that has none queues them, and
//! its other clients wait behind ours, so the level is held where writes are only a little slower.

use std::time::Duration;
use tokio::time::Instant;

const START: usize = 8;
/// Latency alone never takes it lower, because it may be someone else's doing.
const LEAST: usize = 4;
/// How much slower than at their best writes may get, if that is more than by half.
const QUEUEING: Duration = Duration::from_millis(20);
/// Refusals that come this close together answer the same burst.
const BURST: Duration = Duration::from_secs(1);
/// For this long after a 429 it rises by only one each `CAUTIOUS_STEP`.
const CAUTION: Duration = Duration::from_secs(60);
const CAUTIOUS_STEP: Duration = Duration::from_secs(5);

pub struct Level {
    now: usize,
    most: usize,
    latencies: Vec<Duration>,
    /// The lowest mean since the queue was last empty.
    best: Duration,
    refused: Option<Instant>,
    raised: Instant,
}

impl Level {
    pub fn new(most: usize) -> Self {
        Self {
            now: START.min(most),
            most,
            latencies: Vec::new(),
            best: Duration::MAX,
            refused: None,
            raised: Instant::now(),
        }
    }

    pub fn get(&self) -> usize {
        self.now
    }

    pub fn was_refused(&self) -> bool {
        self.refused.is_some_and(|at| at.elapsed() < CAUTION)
    }

    /// A write was answered while so many turns were `running`.
    pub fn answered(&mut self, took: Duration, running: usize) {
        self.latencies.push(took);
        if self.latencies.len() < 2 * self.now.max(START) {
            return;
        }
        // Without the slowest tenth, so that a few slow namespaces do not count as a slow server.
        let most = self.latencies.len() * 9 / 10;
        let mean =
            self.latencies.select_nth_unstable(most).0.iter().sum::<Duration>() / most as u32;
        self.latencies.clear();
        self.best = self.best.min(mean);
        let goal = self.best + QUEUEING.max(self.best / 2);
        let factor = goal.div_duration_f64(mean.max(Duration::from_micros(1))).clamp(0.75, 1.3);
        let next = (self.now as f64 * factor).round() as usize;
        if next <= self.now {
            self.now = next.max(LEAST.min(self.now));
        } else if self.was_refused() {
            if self.raised.elapsed() >= CAUTIOUS_STEP {
                (self.now, self.raised) = ((self.now + 1).min(self.most), Instant::now());
            }
        } else if 2 * running >= self.now {
            self.now = next.min(self.most);
        }
    }

    /// The server answered 429.
    pub fn refused(&mut self) {
        if self.refused.is_none_or(|at| at.elapsed() >= BURST) {
            (self.now, self.refused, self.raised) =
                ((self.now / 2).max(1), Some(Instant::now()), Instant::now());
            self.latencies.clear();
        }
    }

    /// The next burst may meet another server.
    pub fn idle(&mut self) {
        if !self.was_refused() {
            *self = Self::new(self.most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Against a server so many milliseconds away that does `rate` writes a second.
    fn settle(level: &mut Level, distance: u64, rate: u64) -> usize {
        for _ in 0..20_000 {
            let queued = Duration::from_micros(level.get() as u64 * 1_000_000 / rate);
            level.answered(queued.max(Duration::from_millis(distance)), level.get());
        }
        level.get()
    }

    #[tokio::test(start_paused = true)]
    async fn it_fills_the_server_and_queues_little_in_it() {
        for (distance, rate, expected) in
            [(1, 2000, 40..=56), (20, 2000, 70..=90), (100, 500, 70..=80), (1, 50, 4..=12)]
        {
            let found = settle(&mut Level::new(128), distance, rate);
            assert!(expected.contains(&found), "{found} at {distance} ms and {rate} a second");
        }
        assert_eq!(settle(&mut Level::new(3), 20, 2000), 3);
        let mut level = Level::new(128);
        settle(&mut level, 1, 2000);
        assert_eq!(settle(&mut level, 1, 20), LEAST, "the server has slowed");
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_refusals_halves_it_once_and_it_returns_slowly() {
        let mut level = Level::new(64);
        assert_eq!(settle(&mut level, 20, 9000), 64);
        (0..50).for_each(|_| level.refused());
        level.idle();
        assert_eq!(settle(&mut level, 20, 9000), 32);
        tokio::time::advance(CAUTIOUS_STEP).await;
        assert_eq!(settle(&mut level, 20, 9000), 33);
        tokio::time::advance(CAUTION).await;
        assert_eq!(settle(&mut level, 20, 9000), 64);
    }
}
