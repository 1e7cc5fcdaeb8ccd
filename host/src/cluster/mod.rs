//! The API server: calls, watches, and the caches that they fill.

mod caches;
mod client;
mod connect;
pub mod crd;
mod credentials;
mod error;
mod kind;
mod kubeconfig;
mod proxy;
mod secrets;
mod store;
mod typed;
mod watch;

pub use caches::Caches;
pub use client::{Client, Fence, Write};
pub use connect::{Cluster, ClusterOptions};
pub use error::{ApiError, Failure};
pub use kind::{Kind, Target};
pub use store::Store;
pub use watch::{Part, Watches};
