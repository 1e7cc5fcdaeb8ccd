//! Registers the webhook with the API server, and keeps that and its certificate current.

mod registrar;
mod scope;
mod webhooks;
mod writer;

pub use registrar::Registrar;
