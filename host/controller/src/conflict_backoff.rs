//! Notices another controller undoing our writes, and slows ours down so that the two do not spin.
//!
//! The sign of a conflict is that we write the same thing to the same object again and again. Say
//! that another operator removes a pull secret each time we add it. Our first six writes go out at
//! once. The seventh waits a second, the eighth two, and so on up to a minute. The count starts
//! over when we want something else of the object, or when a write of ours is left alone.
//!
//! Callers describe what they want as an `intent`, a hash that is equal for equal writes.

use crate::metrics::Metrics;
use crate::rate_limit::backoff;
use parking_lot::Mutex;
use sakeeper_engine::model::hash;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// Writes of the same thing to the same object that are never slowed.
const FREE_WRITES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A write that stands this long past its pause ends the conflict.
const QUIET_PERIOD: Duration = Duration::from_secs(10);

pub struct ConflictBackoff {
    /// Which of our writers this is, for the metric.
    writer: &'static str,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By a hash of the object's identity, because a resync passes every object through here.
    objects: HashMap<u64, RepeatedWrites>,
    length_after_pruning: usize,
}

/// Our latest writes to one object, all with the same intent.
struct RepeatedWrites {
    intent: u64,
    count: u32,
    paused_until: Instant,
    is_reported: bool,
}

impl RepeatedWrites {
    fn is_over(&self) -> bool {
        self.paused_until.elapsed() > QUIET_PERIOD
    }
}

impl ConflictBackoff {
    pub fn new(writer: &'static str, metrics: &Arc<Metrics>) -> Self {
        // An alert on a rate misses a series that first appears at 1.
        drop(metrics.fights.get_or_create(&[("writer", writer)]));
        Self { writer, metrics: metrics.clone(), state: Mutex::default() }
    }

    /// What to tell people of a conflict over an object.
    pub fn message(object: impl std::fmt::Display) -> String {
        format!(
            "something keeps undoing sakeeper's changes to {object}, so repairs are slowed; \
             `kubectl get -o yaml --show-managed-fields` names the other writer"
        )
    }

    /// How long a write must still wait, if it must, and whether this pause has yet to be reported.
    pub fn pause(&self, object: impl Hash, intent: u64) -> Option<(Duration, bool)> {
        let mut state = self.state.lock();
        let writes = state.objects.get_mut(&hash(object))?;
        let remaining = writes.paused_until.saturating_duration_since(Instant::now());
        if writes.intent != intent || remaining.is_zero() {
            return None;
        }
        let should_report = !writes.is_reported;
        if should_report {
            writes.is_reported = true;
            self.metrics.fights.get_or_create(&[("writer", self.writer)]).inc();
        }
        Some((remaining, should_report))
    }

    /// Like [`Self::pause`], for a writer that has only the log to report in.
    pub fn pause_and_warn(&self, object: &str, intent: u64) -> Option<Duration> {
        let (pause, should_report) = self.pause(object, intent)?;
        if should_report {
            tracing::warn!(reason = "Fight", "{}", Self::message(object));
        }
        Some(pause)
    }

    /// Counts a write that the server accepted.
    pub fn wrote(&self, object: impl Hash, intent: u64) {
        let key = hash(object);
        let mut state = self.state.lock();
        let count = match state.objects.get(&key) {
            Some(earlier) if earlier.intent == intent && !earlier.is_over() => {
                earlier.count.saturating_add(1)
            }
            _ => 1,
        };
        let pause = match count.checked_sub(FREE_WRITES) {
            Some(excess) => backoff(FIRST_PAUSE, excess, LONGEST_PAUSE),
            None => Duration::ZERO,
        };
        let paused_until = Instant::now() + pause;
        let writes = RepeatedWrites { intent, count, paused_until, is_reported: false };
        state.objects.insert(key, writes);
        state.prune();
    }
}

impl State {
    /// Forgets the conflicts that are over, each time that the map has doubled.
    fn prune(&mut self) {
        if self.objects.len() > 2 * self.length_after_pruning + 64 {
            self.objects.retain(|_, writes| !writes.is_over());
            self.length_after_pruning = self.objects.len();
        }
    }
}
