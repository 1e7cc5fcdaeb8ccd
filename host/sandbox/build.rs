//! Compiles the built-in policy ahead of time. At start that would take half a second and a quarter
//! of the controller's peak memory.

#[cfg(feature = "precompile")]
#[path = "src/engine_config.rs"]
mod engine_config;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["builtin.wasm", "src/engine_config.rs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let compiled = precompile().unwrap_or_else(|error| {
        println!("cargo::warning=the built-in policy will be compiled at start instead: {error}");
        Vec::new()
    });
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("builtin.compiled"), compiled)?;
    Ok(())
}

#[cfg(feature = "precompile")]
fn precompile() -> Result<Vec<u8>, Box<dyn Error>> {
    let mut config = engine_config::engine_config();
    // Naming the target keeps this machine's processor features out of the code.
    let engine = wasmtime::Engine::new(config.target(&env::var("TARGET")?)?)?;
    Ok(engine.precompile_component(&fs::read("builtin.wasm")?)?)
}

#[cfg(not(feature = "precompile"))]
fn precompile() -> Result<Vec<u8>, Box<dyn Error>> {
    Ok(Vec::new())
}
