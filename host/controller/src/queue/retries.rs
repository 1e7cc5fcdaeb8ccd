//! Keys that wait to be reconciled again.
//!
//! Each key has its own back-off. Once that is over, the keys share one rate limit, and those that
//! are likeliest to succeed go first. So a namespace that has failed once does not wait behind 200
//! that have been forbidden for an hour.

use super::types::{Key, Next, Priority};
use crate::rate_limit::{TokenBucket, backoff};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// For all keys together, so that a fault in every namespace is no flood of requests.
const PER_SECOND: f64 = 10.0;
const BURST: u32 = 100;
/// After an event, this many retries of a transient failure keep their priority and need no token.
const PROMPT_RETRIES: u32 = 5;

/// Identifies a retry, so that it can be cancelled.
#[derive(Clone, Copy)]
pub struct ScheduledRetry {
    due: DueTime,
    rank: Rank,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DueTime {
    at: Instant,
    /// Breaks ties in the order of scheduling.
    serial: u64,
}

/// The order in which keys get tokens, lowest first. The fields are compared from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    was_refused: bool,
    failures: u32,
    serial: u64,
}

struct Delayed {
    key: Key,
    rank: Rank,
    priority: Priority,
}

pub struct Retries {
    backing_off: BTreeMap<DueTime, Delayed>,
    waiting_for_token: BTreeMap<Rank, Key>,
    tokens: TokenBucket,
    last_serial: u64,
}

impl Retries {
    pub fn new() -> Self {
        Self {
            backing_off: BTreeMap::new(),
            waiting_for_token: BTreeMap::new(),
            tokens: TokenBucket::new(PER_SECOND, BURST),
            last_serial: 0,
        }
    }

    /// `priority` is that of the reconcile that has ended, and `failures` are those before it.
    pub fn schedule(
        &mut self,
        key: Key,
        next: Next,
        failures: u32,
        priority: Priority,
    ) -> ScheduledRetry {
        let delay = match next {
            Next::After(delay) => delay,
            _ => backoff(FIRST_RETRY, failures, SLOWEST_RETRY),
        };
        let is_prompt =
            next == Next::Retry && failures < PROMPT_RETRIES && priority >= Priority::Live;
        let priority = if is_prompt { priority } else { Priority::Background };

        self.last_serial += 1;
        let serial = self.last_serial;
        let due = DueTime { at: Instant::now() + delay, serial };
        let rank = Rank { was_refused: next == Next::RetryRefused, failures, serial };
        self.backing_off.insert(due, Delayed { key, rank, priority });
        ScheduledRetry { due, rank }
    }

    pub fn cancel(&mut self, retry: ScheduledRetry) {
        self.backing_off.remove(&retry.due);
        self.waiting_for_token.remove(&retry.rank);
    }

    /// A retry that worked earns tokens for two more, so recovery gathers speed.
    pub fn succeeded(&mut self) {
        self.tokens.refund(2.0);
    }

    /// A key that may be queued again now, and its priority.
    pub fn pop(&mut self) -> Option<(Key, Priority)> {
        while let Some(delayed) = self.pop_backed_off() {
            if delayed.priority != Priority::Background {
                return Some((delayed.key, delayed.priority));
            }
            self.waiting_for_token.insert(delayed.rank, delayed.key);
        }
        if self.waiting_for_token.is_empty() || !self.tokens.wait().is_zero() {
            return None;
        }
        self.tokens.reserve();
        let (_, key) = self.waiting_for_token.pop_first()?;
        Some((key, Priority::Background))
    }

    /// A key whose back-off is over.
    fn pop_backed_off(&mut self) -> Option<Delayed> {
        let first = self.backing_off.first_entry()?;
        if first.key().at <= Instant::now() { Some(first.remove()) } else { None }
    }

    /// When [`Self::pop`] may have more.
    pub fn next_due(&mut self) -> Option<Instant> {
        let backoff_ends = self.backing_off.keys().next().map(|due| due.at);
        if self.waiting_for_token.is_empty() {
            return backoff_ends;
        }
        let next_token = Instant::now() + self.tokens.wait();
        Some(backoff_ends.map_or(next_token, |time| time.min(next_token)))
    }
}
