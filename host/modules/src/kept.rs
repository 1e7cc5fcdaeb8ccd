//! Copies of the accepted modules, so that a restart needs no registry.
//!
//! A module goes into a ConfigMap in the controller's namespace, or into `--keep-dir` if it is too
//! large for one. Neither place is trusted: what is read is checked against its digest here, and
//! the caller verifies its signature again.

use crate::artifact::Artifact;
use crate::config_maps::{CONFIG_MAP_LIMIT, ConfigMaps, MODULE_LABEL};
use crate::digest::digest;
use crate::files;
use crate::registry::Manifest;
use anyhow::Context;
use bytes::Bytes;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use std::collections::BTreeMap;
use std::fs::{self, DirEntry, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use tokio::task::spawn_blocking;

const KEEPER_LABEL: &str = "sakeeper.dev/kept-by";
const NAME_PREFIX: &str = "sakeeper-kept-";
const WASM: &str = "policy.wasm";
const MANIFEST: &str = "manifest.json";
const SIGNATURES: &str = "signatures.json";

/// The keys of a ConfigMap, or the files of a folder.
type Parts = BTreeMap<String, ByteString>;

pub struct KeptModules {
    dir: Option<PathBuf>,
    max_module_size: usize,
    namespace: OnceLock<String>,
}

impl KeptModules {
    pub fn new(dir: Option<PathBuf>, max_module_size: usize) -> Self {
        Self { dir, max_module_size, namespace: OnceLock::new() }
    }

    /// Until the controller's namespace is set, the cluster is not asked. The first call wins.
    pub fn set_namespace(&self, namespace: &str) {
        self.namespace.get_or_init(|| namespace.to_owned());
    }

    pub fn has_namespace(&self) -> bool {
        self.namespace.get().is_some()
    }

    /// `keeper` names this controller among those that share a namespace or a volume.
    pub async fn put(
        &self,
        config_maps: &impl ConfigMaps,
        keeper: &str,
        artifact: &Artifact,
    ) -> anyhow::Result<()> {
        let name = name_of(&artifact.digest());
        let parts = parts_of(artifact)?;
        let size: usize =
            parts.iter().map(|(key, ByteString(bytes))| key.len() + bytes.len()).sum();
        if size <= CONFIG_MAP_LIMIT
            && let Some(namespace) = self.namespace.get()
        {
            return write_config_map(config_maps, namespace, name, keeper, parts).await;
        }
        let dir = self.dir.as_ref().context("it is too large for a ConfigMap; give --keep-dir")?;
        let folder = dir.join(keeper).join(name);
        let written = spawn_blocking(move || write_folder(&folder, &parts)).await?;
        written.with_context(|| format!("--keep-dir {}", dir.display()))
    }

    /// Deletes what this controller has kept, but for these digests.
    pub async fn retain(
        &self,
        config_maps: &impl ConfigMaps,
        keeper: &str,
        digests: &[String],
    ) -> anyhow::Result<()> {
        let wanted: Vec<String> = digests.iter().map(|digest| name_of(digest)).collect();
        let is_unwanted = |name: &String| name.starts_with(NAME_PREFIX) && !wanted.contains(name);
        if let Some(dir) = &self.dir {
            for folder in entries_of(&dir.join(keeper)) {
                if is_unwanted(&folder.file_name().to_string_lossy().into_owned()) {
                    fs::remove_dir_all(folder.path())?;
                }
            }
        }
        if let Some(namespace) = self.namespace.get() {
            let selector = format!("{KEEPER_LABEL}={keeper}");
            for name in config_maps.list_names(namespace, &selector).await? {
                if is_unwanted(&name) {
                    config_maps.delete(namespace, &name).await?;
                }
            }
        }
        Ok(())
    }

    /// Any controller's copy will do.
    pub async fn get_from_disk(&self, digest: &str) -> Option<Artifact> {
        self.copies_on_disk(digest).await.into_iter().find_map(|parts| checked(parts, digest))
    }

    pub async fn get_from_cluster(
        &self,
        config_maps: &impl ConfigMaps,
        digest: &str,
    ) -> Option<Artifact> {
        let namespace = self.namespace.get()?;
        let config_map = config_maps.get(namespace, &name_of(digest)).await.ok()??;
        checked(config_map.binary_data?, digest)
    }

    async fn copies_on_disk(&self, digest: &str) -> Vec<Parts> {
        let Some(dir) = self.dir.clone() else { return Vec::new() };
        let name = name_of(digest);
        let limit = self.max_module_size.max(CONFIG_MAP_LIMIT);
        let reading = spawn_blocking(move || {
            let folders = entries_of(&dir).into_iter().map(|keeper| keeper.path().join(&name));
            folders.filter_map(|folder| read_folder(&folder, limit)).collect()
        });
        reading.await.unwrap_or_default()
    }
}

/// Only hex digits are used, because a digest from a status may hold anything.
fn name_of(digest: &str) -> String {
    let hex = digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit);
    format!("{NAME_PREFIX}{}", String::from_iter(hex.take(32)))
}

fn parts_of(artifact: &Artifact) -> serde_json::Result<Parts> {
    let mut parts = Parts::new();
    parts.insert(WASM.into(), ByteString(artifact.wasm.to_vec()));
    parts.insert(SIGNATURES.into(), ByteString(serde_json::to_vec(&artifact.signatures)?));
    if let Some(manifest) = &artifact.manifest {
        parts.insert(MANIFEST.into(), ByteString(manifest.to_vec()));
    }
    Ok(parts)
}

/// `None` if a part is missing, or the manifest is of another module.
fn artifact_of(mut parts: Parts) -> Option<Artifact> {
    let mut take = |name: &str| parts.remove(name).map(|ByteString(bytes)| Bytes::from(bytes));
    let wasm = take(WASM)?;
    let signatures = serde_json::from_slice(&take(SIGNATURES)?).ok()?;
    let manifest = take(MANIFEST);
    if let Some(manifest) = &manifest {
        let layer = Manifest::parse(manifest).ok()?.module().ok()?;
        if layer.digest != digest(&wasm) {
            return None;
        }
    }
    Some(Artifact { wasm, manifest, signatures })
}

fn checked(parts: Parts, digest: &str) -> Option<Artifact> {
    let artifact = artifact_of(parts).filter(|artifact| artifact.digest() == digest);
    if artifact.is_none() {
        let name = name_of(digest);
        tracing::warn!("ignoring {name}, which is not the module {}", digest.escape_debug());
    }
    artifact
}

async fn write_config_map(
    config_maps: &impl ConfigMaps,
    namespace: &str,
    name: String,
    keeper: &str,
    parts: Parts,
) -> anyhow::Result<()> {
    if let Some(existing) = config_maps.get(namespace, &name).await? {
        if existing.binary_data.as_ref() == Some(&parts) {
            return Ok(());
        }
        // It is immutable, so it cannot be corrected in place.
        config_maps.delete(namespace, &name).await?;
    }
    let labels = BTreeMap::from([
        (MODULE_LABEL.into(), "kept".into()),
        (KEEPER_LABEL.into(), keeper.into()),
    ]);
    let config_map = ConfigMap {
        metadata: ObjectMeta { name: Some(name), labels: Some(labels), ..Default::default() },
        immutable: Some(true),
        binary_data: Some(parts),
        ..Default::default()
    };
    config_maps.create(namespace, &config_map).await
}

/// A folder that cannot be read counts as empty.
fn entries_of(folder: &Path) -> Vec<DirEntry> {
    let Ok(entries) = folder.read_dir() else { return Vec::new() };
    entries.flatten().collect()
}

fn read_folder(folder: &Path, limit: usize) -> Option<Parts> {
    if !folder.is_dir() {
        return None;
    }
    let mut parts = Parts::new();
    for name in [WASM, MANIFEST, SIGNATURES] {
        if let Ok(bytes) = files::read_up_to(&folder.join(name), limit) {
            parts.insert(name.into(), ByteString(bytes));
        }
    }
    Some(parts)
}

fn write_folder(folder: &Path, parts: &Parts) -> io::Result<()> {
    if read_folder(folder, usize::MAX).as_ref() == Some(parts) {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    for (name, ByteString(bytes)) in parts {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        // The next pod may have another user of the same group.
        file.as_file().set_permissions(Permissions::from_mode(0o640))?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
    }
    Ok(())
}
