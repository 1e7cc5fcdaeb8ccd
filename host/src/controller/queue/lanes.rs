//! Which waiting key goes next, so that no namespace's writes keep another waiting.

use super::Key;
use super::level::Level;
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;
use tokio::time::Instant;

/// A turn that has lasted this long is waiting for the server, and gives up its worker.
const STALLED: Duration = Duration::from_millis(250);
/// Longer than the usual Retry-After, which is no reason to start more turns.
const STALLED_IN_OVERLOAD: Duration = Duration::from_secs(3);
/// After a turn this long, the key's next one is in the slow lane.
const SLOW: Duration = Duration::from_secs(2);
/// Events and new namespaces have this many workers, however slow a sweep finds the server.
const RESERVED: usize = 16;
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
    /// At most.
    pub workers: usize,
    /// Under a rate limit a turn waits for us, not for the server, and more turns would not help.
    pub is_rate_limited: bool,
}

impl Concurrency {
    pub const ONE: Self = Self { workers: 1, is_rate_limited: true };
}

pub struct Lanes {
    concurrency: Concurrency,
    pub level: Level,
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
        Self {
            concurrency,
            level: Level::new(concurrency.workers),
            waiting,
            running,
            slow,
            streak: 0,
            takes_newest: false,
        }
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
        let (level, most) = (self.level.get(), self.concurrency.workers);
        let reserved = if self.level.was_refused() { level } else { RESERVED.min(most) };
        let turns = self.turns(lane == Lane::Slow).count();
        if lane == Lane::Slow {
            return turns < reserved;
        }
        // One more, so that a new namespace need not wait for one of a sweep's turns to end.
        let spare = usize::from(lane == Lane::New && self.waiting[lane as usize].len() == 1);
        let sweeping = || self.working().filter(|turn| turn.lane == Lane::Background).count();
        turns < (reserved * in_progress).max(level + spare)
            && self.working().count() < (level.max(reserved) + spare).min(most)
            && (lane != Lane::Background || level >= reserved || sweeping() < level)
    }

    pub fn answered(&mut self, took: Duration) {
        self.level.answered(took, self.running.len());
    }

    fn turns(&self, are_slow: bool) -> impl Iterator<Item = &Turn> {
        self.running
            .values()
            .filter(move |turn| turn.took.is_none() && (turn.lane == Lane::Slow) == are_slow)
    }

    /// After how long a turn gives up its worker, if it ever does.
    fn stall(&self) -> Option<Duration> {
        let stall = if self.level.was_refused() { STALLED_IN_OVERLOAD } else { STALLED };
        (!self.concurrency.is_rate_limited).then_some(stall)
    }

    /// The turns that hold a worker.
    fn working(&self) -> impl Iterator<Item = &Turn> {
        let (now, stall) = (Instant::now(), self.stall());
        self.turns(false).filter(move |turn| stall.is_none_or(|stall| now < turn.started + stall))
    }

    /// When the next turn stalls. Ask before [`Self::pop`], so that none does between the two.
    pub fn alarm(&self) -> Option<Instant> {
        Some(self.working().map(|turn| turn.started).min()? + self.stall()?)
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
        if took >= SLOW && self.stall() == Some(STALLED) {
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

    pub fn idle(&mut self) {
        self.level.idle();
        self.waiting.iter_mut().for_each(|lane| lane.shrink_to(1024));
    }
}
