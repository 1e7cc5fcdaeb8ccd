//! Queues each namespace at the moment that one of its bindings expires.
//!
//! The queue's own delays are not used. They are rate-limited, and they stand still while the machine
//! is suspended, whereas an expiry is a time on the clock.

use crate::caches::Caches;
use crate::queue::{Priority, Queue};
use jiff::Timestamp;
use parking_lot::Mutex;
use sakeeper_engine::kinds::RoleBinding;
use sakeeper_engine::kinds::owned::Content;
use std::collections::HashMap;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Expiries {
    /// The next one in each namespace that has any.
    next: Mutex<HashMap<String, Timestamp>>,
}

impl Expiries {
    /// Starts from the bindings' records, so that none waits for its turn in a new leader's sweep.
    pub fn recorded_in(caches: &Caches) -> Self {
        let expiries = Self::default();
        if caches.of_kind(&RoleBinding::KIND).is_none() {
            return expiries;
        }
        for namespace in caches.namespaces.buckets() {
            let Some(snapshot) = caches.snapshot(&namespace) else { continue };
            let bindings = snapshot.all::<RoleBinding>().iter();
            let earliest = bindings.filter_map(|binding| binding.content.expires_at()).min();
            expiries.set(&namespace, earliest);
        }
        expiries
    }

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
