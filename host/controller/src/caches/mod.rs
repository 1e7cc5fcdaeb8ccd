//! What is watched in the namespaces, and the one writer for all of it.

mod all;
mod kind_cache;
mod sources;
mod writer;

pub use all::Caches;
pub use kind_cache::{Cache, KindCache, api_resource};
pub use sources::Sources;
pub use writer::Written;
