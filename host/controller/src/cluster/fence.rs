use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::Instant;

/// The time until which a leader may write. It is checked at each write, because a process that
/// was paused may run its workers before it notices that the Lease is gone.
#[derive(Clone)]
pub struct Fence(Arc<Mutex<Instant>>);

impl Fence {
    pub fn new(deadline: Instant) -> Self {
        Self(Arc::new(Mutex::new(deadline)))
    }

    pub fn deadline(&self) -> Instant {
        *self.0.lock()
    }

    pub fn move_to(&self, deadline: Instant) {
        *self.0.lock() = deadline;
    }
}
