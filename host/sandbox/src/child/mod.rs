//! Compiles a module in a child process, because wasmtime bounds neither the time nor the memory
//! that this takes. For example, 26 components that each instantiate the one before twice are 690
//! bytes, and take gigabytes.
//!
//! The child is this same program. It reads the module from standard input and answers on standard
//! output, so it needs no file. It watches its own memory, and the parent watches the clock.

mod command;
mod parent;
mod protocol;

pub use command::run_compile_command;
pub use parent::compile_in_child;
pub use protocol::COMPILE_COMMAND;
