//! The types in which controllers talk to a queue.

use std::sync::Arc;
use std::time::Duration;

/// A namespace's name.
pub type Key = Arc<str>;

/// From the lowest to the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Keys whose last reconcile was slow. They have workers of their own.
    Slow,
    /// Resyncs and retries.
    Background,
    /// Something changed just now.
    Live,
    /// A namespace with no account yet, where no pod can start.
    New,
}

/// What to do with a key after its reconcile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Done,
    /// Reconcile it again, after a delay that doubles with each failure.
    Retry,
    /// Like `Retry`, but behind those keys, because it will fail until someone steps in.
    RetryRefused,
    /// Reconcile it again after this long.
    After(Duration),
}

#[derive(Clone, Copy)]
pub struct Concurrency {
    /// The most workers that a queue may use.
    pub workers: usize,
    /// Under a client-side rate limit a reconcile waits for us, not for the server, and starting
    /// more of them would not help.
    pub is_rate_limited: bool,
}

impl Concurrency {
    pub const ONE: Self = Self { workers: 1, is_rate_limited: true };
}
