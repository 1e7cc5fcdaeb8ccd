//! Compiles the built-in policy ahead of time. At start that would take half a second and a quarter
//! of the controller's peak memory.

#[path = "src/sandbox/engine_config.rs"]
mod engine_config;

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=builtin.wasm");
    println!("cargo::rerun-if-changed=src/sandbox/engine_config.rs");
    let (module, target) = (fs::read("builtin.wasm")?, env::var("TARGET")?);
    let mut config = engine_config::engine_config();
    // Naming the target keeps this machine's processor features out of the code.
    let engine = config.target(&target).and_then(|config| wasmtime::Engine::new(config));
    let compiled = engine.and_then(|engine| engine.precompile_component(&module));
    let compiled = compiled.unwrap_or_else(|error| {
        println!("cargo::warning=the built-in policy will be compiled at start instead: {error}");
        Vec::new()
    });
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("builtin.compiled"), compiled)?)
}
