//! Queues each namespace at the moment that one of its bindings expires.
//!
//! The queue's own delays are not used. They are rate-limited, and they stand still while the machine
//! is suspended, whereas an expiry is a time on the clock.

use crate::queue::{Priority, Queue};
use jiff::Timestamp;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Expiries {
    /// The next one in each namespace that has any.
    next: Mutex<HashMap<String, Timestamp>>,
}

impl Expiries {
    pub fn set(&self, namespace: &str, next: Option<Timestamp>) {
        match next {
            Some(time) => self.next.lock().insert(namespace.to_owned(), time),
            None => self.next.lock().remove(namespace),
        };
    }

    pub async fn queue_when_due(&self, queue: &Queue) -> ! {
        loop {
            tokio::time::sleep(TICK).await;
            let now = Timestamp::now();
            for (namespace, _) in self.next.lock().extract_if(|_, time| *time <= now) {
                queue.add(&namespace, Priority::Live);
            }
        }
    }
}
