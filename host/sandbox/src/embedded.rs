//! The policies that are part of the binary. `make generate` builds them.

use wasmtime::Engine;
use wasmtime::component::Component;

/// The built-in policy, from `policies/default`.
pub static BUILTIN: &[u8] = include_bytes!("../builtin.wasm");

/// From `policies/kyverno`. It is compiled when it is first used, so that it costs others nothing.
pub static KYVERNO: &[u8] = include_bytes!("../kyverno.wasm");

pub fn is_embedded(module: &[u8]) -> bool {
    module == BUILTIN || module == KYVERNO
}

/// `None` if the build script made no code, or this engine needs other code.
pub fn precompiled_builtin(engine: &Engine) -> Option<Component> {
    let compiled = include_bytes!(concat!(env!("OUT_DIR"), "/builtin.compiled"));
    #[allow(unsafe_code, reason = "wasmtime cannot verify native code")]
    // SAFETY: these bytes are part of this binary, and this same wasmtime made them.
    unsafe { Component::deserialize(engine, compiled) }.ok()
}
