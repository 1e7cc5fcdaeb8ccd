//! Fills and cleans up legacy token Secrets, as Kubernetes' token controller does.

mod controller;
mod issuer;
mod reconcile;
mod secret;
mod signer;

pub use controller::TokenController;
pub use issuer::{Issuer, TokenOptions};
