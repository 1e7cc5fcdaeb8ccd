//! List, then watch, for ever.

mod reflector;
mod target;
mod watcher;
mod watches;

pub use target::WatchTarget;
pub use watches::Watches;
