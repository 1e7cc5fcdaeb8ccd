//! Notices another controller undoing our writes, and slows ours down so that the two do not spin.

use crate::kinds::{Change, Snapshot};
use crate::model::hash;
use crate::pacer::backoff;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::Instant;

/// Writes of the same thing to the same object that are never slowed.
const FREE_WRITES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A write that stands this long past its pause ends the fight.
const TRUCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Fights(Mutex<State>);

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
}

impl Streak {
    fn is_over(&self) -> bool {
        self.paused_until.elapsed() > TRUCE
    }
}

impl Fights {
    /// How long the change must still wait, if it must.
    pub fn pause(&self, snapshot: &Snapshot, change: &Change) -> Option<Duration> {
        let state = self.0.lock();
        let streak = state.streaks.get(&identity(snapshot, change))?;
        let left = streak.paused_until.saturating_duration_since(Instant::now());
        (!left.is_zero() && streak.intent == change.intent).then_some(left)
    }

    pub fn wrote(&self, snapshot: &Snapshot, change: &Change) {
        // Pods cannot start without it, so it comes back as promptly as Kubernetes would bring it.
        if change.creates_bare_object() {
            return;
        }
        let state = &mut *self.0.lock();
        let (key, intent) = (identity(snapshot, change), change.intent);
        let streak =
            state.streaks.get(&key).filter(|streak| streak.intent == intent && !streak.is_over());
        let writes = streak.map_or(1, |streak| streak.writes.saturating_add(1));
        let pause = writes.checked_sub(FREE_WRITES).map(|n| backoff(FIRST_PAUSE, n, LONGEST_PAUSE));
        let paused_until = Instant::now() + pause.unwrap_or_default();
        state.streaks.insert(key, Streak { intent, writes, paused_until });
        if state.streaks.len() > 2 * state.pruned_at_length + 64 {
            state.streaks.retain(|_, streak| !streak.is_over());
            state.pruned_at_length = state.streaks.len();
        }
    }
}

fn identity(snapshot: &Snapshot, change: &Change) -> u64 {
    hash((&snapshot.namespace.meta.uid, &change.object))
}
