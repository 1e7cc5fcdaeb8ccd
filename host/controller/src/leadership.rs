//! What the controllers are given when this replica becomes the leader.
//!
//! Controllers write, so they run only on the leader. Dropping a controller's future stops it at
//! once.

use crate::cluster::Fence;
use crate::queue::{Concurrency, Queues};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// One period of being the replica that writes.
#[derive(Clone)]
pub struct Leadership {
    /// Asks the controllers to finish the reconciles in progress and return.
    pub stop: CancellationToken,
    /// Stops writes when the Lease runs out. `None` without leader election.
    pub fence: Option<Fence>,
    pub queues: Arc<Queues>,
    pub concurrency: Concurrency,
    /// End when there is nothing left to do.
    pub once: bool,
    pub dry_run: bool,
}

/// How things stood when a controller ended. For several controllers, take the maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Completion {
    Converged,
    Unfinished,
}
