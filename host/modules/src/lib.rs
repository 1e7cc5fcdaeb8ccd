//! Fetches, verifies and keeps the bytes of a policy's module.
//!
//! Errors quote registries, files and credential helpers as they are. Whoever shows one must make
//! it safe to print first.

mod artifact;
mod config_maps;
mod digest;
mod fetch;
pub mod files;
mod kept;
mod registry;
mod text;
mod thread;
mod verify;

pub use artifact::{Artifact, BUNDLE_SUFFIX, Signature};
pub use config_maps::{CONFIG_MAP_LIMIT, ConfigMaps, MODULE_LABEL};
pub use fetch::{Fetched, bundle_beside, fetch_config_map, fetch_file};
pub use kept::KeptModules;
pub use registry::{Registry, RegistryError, RegistryOptions, Resolved};
pub use thread::on_own_thread;
pub use verify::{Keys, Unverified, Verified};
