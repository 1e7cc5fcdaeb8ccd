//! What the parent and the child agree on.

/// The child's first argument. The parent's process ID and the memory limit in bytes follow it.
pub const COMPILE_COMMAND: &str = "__compile";

// The child's exit codes.
/// Standard output has the compiled component.
pub const COMPILED: i32 = 0;
/// Standard output says what is wrong with the module.
pub const INVALID: i32 = 10;
pub const OUT_OF_MEMORY: i32 = 11;
/// The fault is not the module's. Standard output says what failed.
pub const HOST_FAILED: i32 = 12;
