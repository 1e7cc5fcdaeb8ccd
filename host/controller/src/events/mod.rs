//! Kubernetes Events: for tenants about their namespace, and for operators about a policy.

mod namespace_events;
mod policy_events;
mod send;

pub use namespace_events::NamespaceEvents;
pub use policy_events::PolicyEvents;
