//! Modules in an OCI registry, in the CNCF wasm layout.
//!
//! oci-client 0.18 is not used because it reads manifests and tokens of any size, follows a
//! redirect from HTTPS to HTTP, gives credentials to a host that redirects to itself, and knows
//! no identity tokens. The tests in `registry.rs` hold this client to each.

mod client;
mod credentials;
mod error;
mod keyring;
mod link;
mod listing;
mod manifest;
mod options;
mod session;
mod signatures;

pub use client::{Registry, Resolved};
pub use error::RegistryError;
pub use manifest::Manifest;
pub use options::RegistryOptions;
