//! What is watched in the namespaces, and the one writer for all of it.

mod all;
mod kind_cache;
mod objects;
mod sources;
mod writer;

pub use all::Caches;
pub use kind_cache::{Cache, KindCache};
pub use objects::{ObjectCaches, Served};
pub use sources::Sources;
pub use writer::{Written, api_resource};
