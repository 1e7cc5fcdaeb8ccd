//! The controllers, which write and so run only on the leader, and their queue and workers.
//! Dropping a controller's future stops it on the spot.

pub mod accounts;
pub mod fights;
pub mod keeper;
pub mod queue;
pub mod status;
pub mod tokens;
pub mod workers;

use crate::cluster::Fence;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// One period of being the replica that writes.
#[derive(Clone)]
pub struct Leadership {
    pub stop: CancellationToken,
    pub fence: Option<Fence>,
    pub queues: Arc<queue::Queues>,
    pub concurrency: queue::Concurrency,
    /// End when there is nothing left to do.
    pub once: bool,
    pub dry_run: bool,
}

/// How things stood when a controller ended. The later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Completion {
    Converged,
    Unfinished,
}
