//! The settings that compiled code depends on. The build script compiles this file too.

pub fn engine_config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config
        .consume_fuel(true)
        .wasm_backtrace_max_frames(None)
        // Only backtraces and profilers read these, and they would stay in memory with the code.
        .generate_address_map(false)
        .native_unwind_info(false)
        .debug_symbols(false)
        .wasm_memory64(false)
        // The same answer on every processor.
        .relaxed_simd_deterministic(true)
        .cranelift_nan_canonicalization(true);
    config
}
