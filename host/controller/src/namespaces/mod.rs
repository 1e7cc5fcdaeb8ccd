//! The namespace controller: evaluate, authorize, compose, plan, write. Start at `reconcile.rs`.

mod api_writer;
mod controller;
mod drift;
mod expiries;
mod progress;
mod reconcile;
mod writes;

pub use api_writer::{ApiWriter, Write};
pub use controller::NamespaceController;
