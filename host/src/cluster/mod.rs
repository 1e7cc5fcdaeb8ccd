//! The API server: calls, watches, and the caches that they fill.

mod caches;
mod client;
mod connect;
mod error;
mod kind;
mod store;
mod watch;

pub use caches::Caches;
pub use client::{Client, Fence, Write};
pub use connect::{ClusterOptions, Connection};
pub use error::{ApiError, Failure};
pub use kind::{Kind, Target};
pub use store::{Store, Subscription};
pub use watch::{Part, Watches};

/// The current time, as the API writes it.
pub fn timestamp() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
