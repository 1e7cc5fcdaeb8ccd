//! Runs policies in wasmtime, within limits.
//!
//! A [`Runtime`] compiles bytes into a [`Module`], which with settings becomes a [`Guest`].

mod abi;
mod batches;
mod child;
mod disk_cache;
mod embedded;
mod engine_config;
mod error;
mod guest;
mod instance;
mod limits;
mod pool;
mod runtime;
mod version;

pub use abi::Description;
pub use child::{COMPILE_COMMAND, run_compile_command};
pub use disk_cache::default_cache_dir;
pub use embedded::{BUILTIN, KYVERNO, is_embedded};
pub use error::{Phase, PolicyError};
pub use guest::Guest;
pub use instance::{LogLine, Usage};
pub use limits::{Limits, TABLE_SLOT};
pub use runtime::{Module, Runtime, Urgency};
pub use sakeeper_engine::model::Size;
pub use version::INTERFACE_VERSION;

/// Wraps the core module that cargo builds into a component.
pub fn componentize(core_module: &[u8]) -> anyhow::Result<Vec<u8>> {
    wit_component::ComponentEncoder::default().validate(true).module(core_module)?.encode()
}
