//! All the queues of the process, for the metrics and the liveness check.

use super::types::Concurrency;
use super::work_queue::Queue;
use crate::metrics::Metrics;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub struct Queues {
    pub metrics: Arc<Metrics>,
    /// A queue goes away when its controller stops.
    all: Mutex<Vec<Weak<Queue>>>,
}

impl Queues {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { metrics, all: Mutex::default() })
    }

    pub fn create(&self, name: &'static str, concurrency: Concurrency) -> Arc<Queue> {
        let queue = Arc::new(Queue::new(name, concurrency, self.metrics.clone()));
        let mut queues = self.all.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// Updates the gauges, and returns the longest that any queue has had work and done none.
    pub fn inspect(&self) -> Duration {
        // Queues that are gone must leave no series behind.
        self.metrics.queue_depth.clear();
        self.metrics.queue_unfinished.clear();
        self.metrics.queue_longest.clear();
        self.metrics.workers.clear();

        let queues: Vec<Arc<Queue>> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let mut longest = Duration::ZERO;
        for queue in queues {
            queue.update_gauges();
            longest = longest.max(queue.time_without_progress());
        }
        longest
    }
}
