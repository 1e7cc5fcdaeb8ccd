//! The work queue: client-go's, with priorities and a number of workers that follows the server.
//!
//! kube 5.3's scheduler is not used because it has no priorities.

mod concurrency_limit;
mod queues;
mod retries;
mod scheduler;
#[cfg(test)]
mod tests;
mod types;
mod work_queue;

pub use queues::Queues;
pub use types::{Concurrency, Key, Next, Priority};
pub use work_queue::Queue;
