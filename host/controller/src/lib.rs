//! The thin host: watches, the work queue, writes, status, the Lease and the webhook.
//!
//! There are two controllers. [`policies`] owns the policies and publishes an immutable set of them.
//! `namespaces` reconciles each namespace under that set, and sends back a report. Start reading at
//! `namespaces/reconcile.rs`; `docs/architecture.md` follows a namespace from its event to its writes.

pub mod caches;
mod certificate_authority;
pub mod cluster;
mod conflict_backoff;
mod events;
mod file_watch;
pub mod http;
mod keeper;
pub mod leadership;
pub mod loader;
pub mod manager;
pub mod metrics;
mod namespaces;
pub mod policies;
pub mod policy_set;
pub mod policy_source;
mod queue;
mod rate_limit;
mod report;
pub mod resource;
mod status;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod webhook;
mod workers;

pub use status::set_grants;
