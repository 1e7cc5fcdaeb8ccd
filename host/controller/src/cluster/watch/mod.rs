//! List, then watch, for ever.

mod continuity;
mod damage_log;
mod reflector;
mod target;
mod watched;
mod watcher;
mod watches;

pub use target::WatchTarget;
pub use watches::Watches;
