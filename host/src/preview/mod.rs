//! What policies would do to the cluster as it is now.

mod caution;
mod collect;
mod groups;
mod holds;
mod left_out;
mod planned;
mod report;
mod role_check;
mod server_check;
mod view;

pub use collect::Preview;
pub use groups::{group_by, of_changes, places};
pub use left_out::{LeftOut, left_out_lines};
pub use planned::PlannedChange;
pub use role_check::RoleCheck;
pub use server_check::ServerCheck;
pub use view::View;
