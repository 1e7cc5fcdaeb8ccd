//! The controllers, and the queue and workers that drive them.

pub mod accounts;
pub mod queue;
pub mod status;
pub mod tokens;
mod workers;

use crate::cluster::Fence;
use futures::future::BoxFuture;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// Something that writes to the cluster, and so runs only on the leader.
pub trait Controller: Send + Sync {
    /// Works until the term's `stop`, or with `once` until there is nothing left to do.
    /// Dropping the future stops it on the spot.
    fn run(self: Arc<Self>, term: Term) -> BoxFuture<'static, anyhow::Result<Standing>>;
}

/// One period of being the replica that writes.
#[derive(Clone)]
pub struct Term {
    pub stop: CancellationToken,
    pub fence: Option<Fence>,
    pub workers: usize,
    pub once: bool,
    pub dry_run: bool,
}

impl Term {
    /// Runs a task that has nothing to drain until the term ends.
    pub fn while_it_lasts(
        self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> BoxFuture<'static, anyhow::Result<Standing>> {
        Box::pin(async move {
            self.stop.run_until_cancelled(task).await;
            Ok(Standing::Converged)
        })
    }
}

/// How things stood when a controller ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Converged,
    Unfinished,
}
