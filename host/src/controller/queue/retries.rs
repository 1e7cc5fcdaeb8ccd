//! Keys that wait for their time. Those that are due share a rate limit, best prospects first.

use super::{Key, Lane, Next};
use crate::pacer::{Pacer, backoff};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// For all keys together, so that a fault in every namespace is no flood of requests.
const PER_SECOND: f64 = 10.0;
const BURST: u32 = 100;
/// After an event, this many retries of what may pass keep their lane and need no token.
const PROMPT_RETRIES: u32 = 5;

/// One key's place.
#[derive(Clone, Copy)]
pub struct Ticket {
    due: Instant,
    /// Whether it was refused, and how often it has failed.
    rank: (bool, u32),
    serial: u64,
}

pub struct Retries {
    early: BTreeMap<(Instant, u64), (Key, Ticket, Lane)>,
    due: BTreeMap<((bool, u32), u64), Key>,
    pacer: Pacer,
    serial: u64,
}

impl Retries {
    pub fn new() -> Self {
        let pacer = Pacer::new(PER_SECOND, BURST);
        Self { early: BTreeMap::new(), due: BTreeMap::new(), pacer, serial: 0 }
    }

    /// `lane` is the one that the key's turn was in, and `failures` those before that turn.
    pub fn schedule(&mut self, key: Key, next: Next, failures: u32, lane: Lane) -> Ticket {
        let delay = match next {
            Next::After(delay) => delay,
            _ => backoff(FIRST_RETRY, failures, SLOWEST_RETRY),
        };
        let is_prompt = next == Next::Retry && failures < PROMPT_RETRIES && lane >= Lane::Live;
        self.serial += 1;
        let rank = (next == Next::RetryRefused, failures);
        let ticket = Ticket { due: Instant::now() + delay, rank, serial: self.serial };
        let lane = if is_prompt { lane } else { Lane::Background };
        self.early.insert((ticket.due, ticket.serial), (key, ticket, lane));
        ticket
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.early.remove(&(ticket.due, ticket.serial));
        self.due.remove(&(ticket.rank, ticket.serial));
    }

    /// A retry that worked pays for two more, so recovery gathers speed.
    pub fn succeeded(&mut self) {
        self.pacer.refund(2.0);
    }

    /// A key whose time has come, and its lane.
    pub fn pop(&mut self) -> Option<(Key, Lane)> {
        while let Some(first) = self.early.first_entry().filter(|it| it.key().0 <= Instant::now()) {
            match first.remove() {
                (key, ticket, Lane::Background) => {
                    self.due.insert((ticket.rank, ticket.serial), key)
                }
                (key, _, lane) => return Some((key, lane)),
            };
        }
        let first = self.due.first_entry().filter(|_| self.pacer.wait().is_zero())?;
        self.pacer.reserve();
        Some((first.remove(), Lane::Background))
    }

    /// When [`Self::pop`] may have more.
    pub fn alarm(&mut self) -> Option<Instant> {
        let paced = (!self.due.is_empty()).then(|| Instant::now() + self.pacer.wait());
        self.early.keys().next().map(|(due, _)| *due).into_iter().chain(paced).min()
    }
}
