//! Runs policies in wasmtime, and trusts nothing that they return.
//!
//! A [`Runtime`] compiles bytes into a [`Module`], which with settings becomes an [`Evaluator`].

mod call;
mod componentize;
mod disk_cache;
mod engine_config;
mod error;
mod evaluator;
mod guard;
mod limits;
mod runtime;

pub use call::{LogLine, Usage};
pub use componentize::componentize;
pub use disk_cache::default_cache_dir;
pub use error::{Phase, PolicyError};
pub use evaluator::{Description, Evaluation, Evaluator};
pub use guard::AllowedRoles;
pub use limits::{Limits, Size};
pub use runtime::{INTERFACE_VERSION, Module, Runtime};

/// The built-in policy, built from `policies/default` by `make generate`.
pub const BUILTIN: &[u8] = include_bytes!("../../builtin.wasm");

mod bindings {
    wasmtime::component::bindgen!({ path: "../wit", world: "policy", imports: { default: trappable } });
}
use bindings::exports::sakeeper::policy::decide as wit;
