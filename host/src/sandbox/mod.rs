//! Runs policies in wasmtime, within limits.
//!
//! A [`Runtime`] compiles bytes into a [`Module`], which with settings becomes a [`Guest`].

mod abi;
mod batches;
mod call;
mod disk_cache;
mod engine_config;
mod error;
mod guest;
mod limits;
mod runtime;

pub use abi::INTERFACE_VERSION;
pub use call::{LogLine, Usage};
pub use disk_cache::default_cache_dir;
pub use error::{Phase, PolicyError};
pub use guest::{Description, Guest};
pub(crate) use limits::TABLE_SLOT;
pub use limits::{Limits, Size};
pub(crate) use runtime::Urgency;
pub use runtime::{Module, Runtime};

/// The built-in policy, built from `policies/default` by `make generate`.
pub const BUILTIN: &[u8] = include_bytes!("../../builtin.wasm");

/// From `policies/kyverno`. It is compiled when it is first used, so that it costs others nothing.
pub(crate) static KYVERNO: &[u8] = include_bytes!("../../kyverno.wasm");

/// Wraps the core module that cargo builds into a component.
pub fn componentize(core_module: &[u8]) -> anyhow::Result<Vec<u8>> {
    wit_component::ComponentEncoder::default().validate(true).module(core_module)?.encode()
}
