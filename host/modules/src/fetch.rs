//! Reads a module, and the signature bundle beside it, from a file or a ConfigMap.

use crate::artifact::{Artifact, BUNDLE_SUFFIX, Signature};
use crate::config_maps::{CONFIG_MAP_LIMIT, ConfigMaps};
use crate::files;
use anyhow::Context;
use k8s_openapi::ByteString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub struct Fetched {
    pub artifact: Artifact,
    /// The same bytes might not be there after a restart, so a copy is worth keeping.
    pub may_vanish: bool,
}

pub fn bundle_beside(module: &Path) -> PathBuf {
    let mut path = module.as_os_str().to_owned();
    path.push(BUNDLE_SUFFIX);
    path.into()
}

/// A module of more than `limit` bytes fails with [`ErrorKind::FileTooLarge`].
pub fn fetch_file(path: &Path, limit: usize) -> io::Result<Fetched> {
    let signatures = match files::read_up_to(&bundle_beside(path), CONFIG_MAP_LIMIT) {
        Ok(bundle) => vec![Signature::bundle(&bundle)],
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Signature::Unreadable(error.to_string())],
    };
    let wasm = files::read_up_to(path, limit)?;
    let artifact = Artifact { wasm: wasm.into(), manifest: None, signatures };
    Ok(Fetched { artifact, may_vanish: false })
}

pub async fn fetch_config_map(
    config_maps: &impl ConfigMaps,
    namespace: &str,
    name: &str,
    key: &str,
) -> anyhow::Result<Fetched> {
    let config_map =
        config_maps.get(namespace, name).await?.context("there is no such ConfigMap")?;
    let mut binary_data = config_map.binary_data.unwrap_or_default();
    let data = config_map.data.unwrap_or_default();
    let ByteString(wasm) = binary_data.remove(key).with_context(|| {
        format!("it has no binaryData key {key:?}; create it with --from-file={key}=FILE")
    })?;
    let bundle_key = format!("{key}{BUNDLE_SUFFIX}");
    let signatures = match (data.get(&bundle_key), binary_data.get(&bundle_key)) {
        (Some(text), _) => vec![Signature::bundle(text.as_bytes())],
        (None, Some(ByteString(bytes))) => vec![Signature::bundle(bytes)],
        (None, None) => Vec::new(),
    };
    let artifact = Artifact { wasm: wasm.into(), manifest: None, signatures };
    Ok(Fetched { artifact, may_vanish: config_map.immutable != Some(true) })
}
