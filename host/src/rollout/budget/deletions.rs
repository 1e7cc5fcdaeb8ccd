//! The accounts deleted in the last ten minutes.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;
use tokio::time::Instant;

const WINDOW_SECONDS: u64 = 600;
/// Times are rounded up to this, which keeps the status short.
const STEP_SECONDS: u64 = 10;

#[derive(Default)]
pub struct Deletions {
    by_time: BTreeMap<u64, u64>,
    /// How many this process has ever counted.
    pub total: u64,
}

impl Deletions {
    /// A time in the future, from a leader with another clock, counts as now.
    pub fn load(&mut self, saved: &BTreeMap<u64, u64>) {
        self.by_time.clear();
        for (time, count) in saved {
            let sum = self.by_time.entry(this_step().min(*time)).or_default();
            *sum = sum.saturating_add(*count);
        }
    }

    pub fn recent(&self) -> impl Iterator<Item = (u64, u64)> {
        self.by_time.range(now().saturating_sub(WINDOW_SECONDS)..).map(|(time, n)| (*time, *n))
    }

    /// Counts one more unless that would pass the limit, and gives the time that it counts at.
    /// A deletion that is tried again moves from its `earlier` time, so that failures save no room.
    pub fn admit(&mut self, limit: u64, earlier: Option<u64>) -> Option<u64> {
        let step = this_step();
        if earlier == Some(step) {
            return earlier;
        }
        self.by_time = self.recent().collect();
        let counted = earlier.and_then(|time| self.by_time.get_mut(&time));
        let has_moved = counted.map(|count| *count = count.saturating_sub(1)).is_some();
        self.by_time.retain(|_, count| *count > 0);
        let recent = self.by_time.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
        (has_moved || recent < limit).then(|| {
            *self.by_time.entry(step).or_default() += 1;
            self.total += 1;
            step
        })
    }
}

fn this_step() -> u64 {
    (now() + 1).next_multiple_of(STEP_SECONDS)
}

/// Seconds since 1970, on tokio's clock: it never jumps, and tests can pause it.
fn now() -> u64 {
    static START: LazyLock<(Instant, u64)> =
        LazyLock::new(|| (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()));
    START.1 + START.0.elapsed().as_secs()
}
