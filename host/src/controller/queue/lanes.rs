//! Which waiting key goes next, so that no namespace's writes keep another waiting.

use super::Key;
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;
use tokio::time::Instant;

/// A turn that has lasted this long is waiting for the server, and gives up its worker.
const STALLED: Duration = Duration::from_millis(250);
/// After a turn this long, the key's next one is in the slow lane.
const SLOW: Duration = Duration::from_secs(2);
/// Of this many turns, one goes to the lowest lane that is waiting.
const CYCLE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Keys whose last turn was slow. They have workers of their own.
    Slow,
    /// Sweeps and retries.
    Background,
    /// Something changed just now.
    Live,
    /// A namespace with no account yet, where no pod can start.
    New,
}

#[derive(Clone, Copy)]
pub struct Concurrency {
    pub workers: usize,
    /// Under a rate limit a turn waits for us, not for the server, and more turns would not help.
    pub is_rate_limited: bool,
}

impl Concurrency {
    pub const ONE: Self = Self { workers: 1, is_rate_limited: true };
}

pub struct Lanes {
    concurrency: Concurrency,
    waiting: [VecDeque<Key>; 4],
    running: HashMap<Key, Turn>,
    slow: HashSet<Key>,
    /// Turns since the background last had one.
    streak: u32,
    takes_newest: bool,
}

struct Turn {
    lane: Lane,
    started: Instant,
    /// How long it took, if it is over and the key is resting.
    took: Option<Duration>,
}

impl Lanes {
    pub fn new(concurrency: Concurrency) -> Self {
        let (waiting, running, slow) = Default::default();
        Self { concurrency, waiting, running, slow, streak: 0, takes_newest: false }
    }

    pub fn lane_for(&self, key: &Key, wanted: Lane) -> Lane {
        if self.slow.contains(key) { Lane::Slow } else { wanted }
    }

    pub fn push(&mut self, key: Key, lane: Lane) {
        self.waiting[lane as usize].push_back(key);
    }

    pub fn pop(&mut self) -> Option<(Key, Lane)> {
        use Lane::{Background, Live, New, Slow};
        let order = match self.streak {
            streak if streak >= CYCLE - 1 => [Slow, Background, Live, New],
            streak if streak == CYCLE / 2 => [Slow, Live, New, Background],
            _ => [Slow, New, Live, Background],
        };
        let is_ready =
            |lane: &Lane| !self.waiting[*lane as usize].is_empty() && self.has_room(*lane);
        let lane = order.into_iter().find(is_ready)?;
        let waiting = &mut self.waiting[lane as usize];
        // From both ends, so that neither a crowd before a new namespace nor one after it hides it.
        self.takes_newest ^= lane == New;
        let key =
            if lane == New && self.takes_newest { waiting.pop_back() } else { waiting.pop_front() };
        Some((key?, lane))
    }

    /// Stalled turns are bounded too, or a slow server would get ever more requests.
    fn has_room(&self, lane: Lane) -> bool {
        let in_progress = match lane {
            Lane::Slow => 1,
            Lane::Background => 4,
            Lane::Live => 16,
            Lane::New => 32,
        };
        let workers = self.concurrency.workers;
        self.turns(lane == Lane::Slow).count() < workers * in_progress
            && (lane == Lane::Slow || self.working_since().count() < workers)
    }

    fn turns(&self, are_slow: bool) -> impl Iterator<Item = &Turn> {
        self.running
            .values()
            .filter(move |turn| turn.took.is_none() && (turn.lane == Lane::Slow) == are_slow)
    }

    /// When each turn that holds a worker began.
    fn working_since(&self) -> impl Iterator<Item = Instant> {
        let (now, is_rate_limited) = (Instant::now(), self.concurrency.is_rate_limited);
        self.turns(false)
            .map(|turn| turn.started)
            .filter(move |started| is_rate_limited || now < *started + STALLED)
    }

    /// When the next turn stalls. Ask before [`Self::pop`], so that none does between the two.
    pub fn alarm(&self) -> Option<Instant> {
        let oldest = self.working_since().min().filter(|_| !self.concurrency.is_rate_limited);
        oldest.map(|started| started + STALLED)
    }

    pub fn start(&mut self, key: Key, lane: Lane) {
        self.streak = match lane {
            Lane::Background => 0,
            Lane::Slow => self.streak,
            Lane::Live | Lane::New => (self.streak + 1) % CYCLE,
        };
        self.running.insert(key, Turn { lane, started: Instant::now(), took: None });
    }

    pub fn rest(&mut self, key: &Key) {
        self.running
            .get_mut(key)
            .into_iter()
            .for_each(|turn| turn.took = Some(turn.started.elapsed()));
    }

    /// The lane that the turn was in, and how long it took.
    pub fn finish(&mut self, key: &Key) -> Option<(Lane, Duration)> {
        let Turn { lane, started, took } = self.running.remove(key)?;
        let took = took.unwrap_or(started.elapsed());
        if took >= SLOW && !self.concurrency.is_rate_limited {
            self.slow.insert(key.clone());
        } else {
            self.slow.remove(key);
        }
        Some((lane, took))
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }

    pub fn ages(&self) -> impl Iterator<Item = Duration> {
        self.running.values().map(|turn| turn.started.elapsed())
    }

    pub fn shrink(&mut self) {
        self.waiting.iter_mut().for_each(|lane| lane.shrink_to(1024));
    }
}
