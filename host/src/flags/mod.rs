//! Groups of flags. The other crates know nothing of clap, so each group converts to the plain
//! struct that they take.

mod grants;
mod modules;
mod policy;
mod run;
pub mod values;

pub use grants::GrantFlags;
pub use modules::{ClusterFlags, ModuleFlags};
pub use policy::{OfflineFlags, PolicyFlags};
pub use run::RunFlags;
