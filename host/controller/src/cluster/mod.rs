//! The API server: calls, watches, and the caches that they fill.

mod buckets;
mod client;
mod connect;
mod connection;
mod credentials;
mod discovery;
mod error;
mod exec_plugin;
mod fence;
mod kubeconfig;
mod layers;
mod list;
mod listeners;
mod proxy;
mod repair;
mod request_info;
mod store;
mod taken_names;
mod trimmed_api;
mod watch;
mod whole;

pub use client::Client;
pub use connect::{Cluster, ClusterOptions};
pub use discovery::{Unserved, discover};
pub use error::{ApiError, Denial, DenialCause, Failure};
pub use fence::Fence;
pub use list::list_readable;
pub use listeners::{Listeners, OnNamespace, Subscription};
pub use repair::read_repairing;
pub use store::Store;
pub use trimmed_api::TrimmedApi;
pub use watch::{WatchTarget, Watches};
pub use whole::{Whole, WholeWire};
