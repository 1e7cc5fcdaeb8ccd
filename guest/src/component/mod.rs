//! Joins a [`Policy`](crate::v2::Policy) to the WIT interface. Policies use it only through
//! `export_policy!`.

mod account_fields;
#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks, reason = "generated")]
pub mod bindings;
mod decision;
mod description;
mod export;
mod others;
mod request;

pub use export::ExportedPolicy;
