//! Manifests and indexes, as far as they are read.

use super::error::{RegistryError, Result};
use crate::digest::is_digest;
use serde::Deserialize;
use std::collections::BTreeMap;

pub const LARGEST_MANIFEST: usize = 1 << 20;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// A registry answers "not found" for a type that the client does not accept.
pub const ANY_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
pub const CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// What `oras push` writes without `--config`.
pub const NO_CONFIG: &str = "application/vnd.oci.empty.v1+json";
pub const LAYER: &str = "application/wasm";
/// Where `policy push` puts a module's bundle.
pub const BUNDLE_ANNOTATION: &str = "dev.sakeeper.bundle";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub artifact_type: Option<String>,
    pub digest: String,
    pub size: usize,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
pub struct Manifest {
    config: Option<Descriptor>,
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

impl Descriptor {
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.annotations.as_ref()?.get(key).cloned()
    }

    /// A digest becomes part of a URL.
    pub fn is_valid(&self) -> bool {
        is_digest(&self.digest)
    }
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(not_wasm)
    }

    /// The layer that holds the module.
    pub fn module(self) -> Result<Descriptor> {
        if self.manifests.is_some() {
            return Err(not_wasm("it is an image index, not one manifest"));
        }
        let config = self.config.unwrap_or_default().media_type;
        if config != CONFIG && config != NO_CONFIG {
            return Err(not_wasm(format!("its config is {config:?}, not {CONFIG}")));
        }
        match self.layers.as_deref() {
            Some([layer]) if layer.media_type == LAYER && layer.is_valid() => Ok(layer.clone()),
            _ => Err(not_wasm(format!("it needs exactly one {LAYER} layer"))),
        }
    }
}

fn not_wasm(why: impl ToString) -> RegistryError {
    RegistryError::NotWasm(why.to_string())
}
