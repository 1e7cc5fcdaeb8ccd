//! Notices another controller undoing our writes, and slows ours down so that the two do not spin.

use crate::metrics::Metrics;
use crate::model::hash;
use crate::pacer::backoff;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// Writes of the same thing to the same object that are never slowed.
const FREE_WRITES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A write that stands this long past its pause ends the fight.
const TRUCE: Duration = Duration::from_secs(10);

pub struct Fights {
    /// Which of our writers this is, for the metric.
    writer: &'static str,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By a hash of the object's identity, because a sweep passes every object through here.
    streaks: HashMap<u64, Streak>,
    pruned_at_length: usize,
}

struct Streak {
    /// A policy that changes its mind is not in a fight.
    intent: u64,
    writes: u32,
    paused_until: Instant,
    is_reported: bool,
}

impl Streak {
    fn is_over(&self) -> bool {
        self.paused_until.elapsed() > TRUCE
    }
}

impl Fights {
    pub fn new(writer: &'static str, metrics: &Arc<Metrics>) -> Self {
        drop(metrics.fights.get_or_create(&[("writer", writer)]));
        Self { writer, metrics: metrics.clone(), state: Mutex::default() }
    }

    /// What to tell people of a fight over an object.
    pub fn message(object: impl std::fmt::Display) -> String {
        format!(
            "something keeps undoing sakeeper's changes to {object}, so repairs are slowed; \
             `kubectl get -o yaml --show-managed-fields` names the other writer"
        )
    }

    /// How long a write must still wait, if it must, and whether this is the first it has heard.
    pub fn pause(&self, object: impl Hash, intent: u64) -> Option<(Duration, bool)> {
        let mut state = self.state.lock();
        let streak = state.streaks.get_mut(&hash(object)).filter(|it| it.intent == intent)?;
        let left = streak
            .paused_until
            .checked_duration_since(Instant::now())
            .filter(|it| !it.is_zero())?;
        let is_news = !std::mem::replace(&mut streak.is_reported, true);
        self.metrics.fights.get_or_create(&[("writer", self.writer)]).inc_by(is_news.into());
        Some((left, is_news))
    }

    /// The same for a writer that has only the log to report in.
    pub fn pause_and_warn(&self, object: &str, intent: u64) -> Option<Duration> {
        let (pause, is_news) = self.pause(object, intent)?;
        if is_news {
            tracing::warn!(reason = "Fight", "{}", Self::message(object));
        }
        Some(pause)
    }

    pub fn wrote(&self, object: impl Hash, intent: u64) {
        let (state, key) = (&mut *self.state.lock(), hash(object));
        let streak =
            state.streaks.get(&key).filter(|streak| streak.intent == intent && !streak.is_over());
        let writes = streak.map_or(1, |streak| streak.writes.saturating_add(1));
        let pause = writes.checked_sub(FREE_WRITES).map(|n| backoff(FIRST_PAUSE, n, LONGEST_PAUSE));
        let paused_until = Instant::now() + pause.unwrap_or_default();
        state.streaks.insert(key, Streak { intent, writes, paused_until, is_reported: false });
        if state.streaks.len() > 2 * state.pruned_at_length + 64 {
            state.streaks.retain(|_, streak| !streak.is_over());
            state.pruned_at_length = state.streaks.len();
        }
    }
}
