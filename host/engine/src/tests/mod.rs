//! Seeded property tests of the planner, on objects that are JSON in memory.

mod composition;
mod properties;

use crate::planning::{Follows, Peers};

/// For a controller that runs every policy in the cluster.
fn alone() -> Peers {
    Peers { follows: Follows::AllResources, others: Some(Default::default()) }
}
