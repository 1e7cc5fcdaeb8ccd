//! Where policies come from: files, resources or flags. Commands read them once, and the controller
//! watches them.

mod desired;
mod files;
mod resources;
mod source;

pub use desired::{DesiredPolicy, RequestedAs, history_of};
pub use files::{PolicyFiles, in_file, parse_file, parse_file_up_to, policy_file};
pub use resources::PolicyResources;
pub use source::{
    DesiredPolicies, LoadFailure, LoadedPolicies, PolicySource, Statuses, add_earlier_grants,
    earlier_version, look_for_peers, look_where_kept,
};
