//! What every kind's planner is given: each policy's answer, and a plan to add to.

mod peers;
mod planner;
mod results;
mod retention;

pub use peers::{Follows, Peers};
pub use planner::{Plan, Planner};
pub use results::{PolicyResult, Results};
pub use retention::Retention;
