//! From a module's reference to its code: fetch the bytes, verify them, then compile them.

mod compiler;
mod config_map_watch;
mod config_maps;
mod fetcher;
mod load;
mod refusal;

pub use compiler::Author;
pub use config_map_watch::ConfigMapWatch;
pub use load::{LoadedModule, Loader, ModuleOptions};
pub use refusal::Refusal;
