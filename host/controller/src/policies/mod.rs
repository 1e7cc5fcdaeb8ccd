//! The policy controller: load, trial, hold or publish.
//!
//! One task owns the policies, their holds and the namespaces' reports, and publishes an immutable
//! [`PolicySet`](crate::policy_set::PolicySet). Everything else reaches it through a
//! [`PolicyHandle`]. Say someone edits a policy:
//!
//! 1. `follow` sends what the files or the resources ask for now.
//! 2. `sync` sees that one policy has changed, and starts its `rollout`.
//! 3. That loads the new version, gives it its `trial` and its objects a `dry_run`, and offers it.
//! 4. `admit` counts what it would remove, and holds it or puts it in the set.
//! 5. The namespaces are reconciled under the new set, and each sends back a report.

mod admit;
mod controller;
mod dry_run;
pub mod follow;
mod handle;
mod messages;
mod overview;
mod reports;
mod rollout;
mod start;
mod state;
mod swap;
mod sync;
mod take_over;
mod trial;

pub use controller::PolicyController;
pub use handle::PolicyHandle;
pub use messages::{Message, RolloutResult};
pub use overview::{Overview, PolicyOverview, ServingVersion, Sweep, Verdict, for_log};
pub use start::start_with;
pub use swap::{Candidate, Swapper};
