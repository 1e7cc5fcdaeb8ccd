//! The types that wasmtime generates from the WIT interface.

wasmtime::component::bindgen!({ path: "wit/2.0.0", world: "policy", imports: { default: trappable } });

pub use self::exports::sakeeper::policy::decide as wit;
pub use self::sakeeper::policy::log;
