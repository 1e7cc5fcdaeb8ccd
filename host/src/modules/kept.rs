//! Copies of the accepted modules, so that a restart needs no registry.
//!
//! Neither place is trusted: what is read is checked against its digest, and then verified.

use super::artifact::Artifact;
use super::registry::Manifest;
use crate::cluster::{ApiError, Client, Cluster};
use crate::model::digest;
use crate::sandbox::Size;
use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub const CONFIG_MAP_LIMIT: Size = Size(1 << 20);
pub const MODULE_LABEL: &str = "sakeeper.dev/module";
const KEEPER_LABEL: &str = "sakeeper.dev/kept-by";
const PREFIX: &str = "sakeeper-kept-";
const PARTS: [&str; 3] = ["policy.wasm", "manifest.json", "signatures.json"];

/// The keys of a ConfigMap, or the files of a folder.
type Parts = BTreeMap<String, ByteString>;

pub struct Kept {
    pub(super) cluster: Arc<Cluster>,
    pub(super) dir: Option<PathBuf>,
    pub(super) limit: Size,
    /// The controller's. Until it is set, the cluster is not asked.
    pub namespace: OnceLock<String>,
}

impl Kept {
    /// `keeper` names this controller among those that share a namespace or a volume.
    pub async fn put(
        &self,
        client: &Client,
        keeper: &str,
        artifact: &Artifact,
    ) -> anyhow::Result<()> {
        let (name, parts) = (name_of(&artifact.digest()), parts_of(artifact));
        let size = Size(parts.iter().map(|(key, bytes)| key.len() + bytes.0.len()).sum());
        let Some(namespace) = self.namespace.get().filter(|_| size <= CONFIG_MAP_LIMIT) else {
            let dir =
                self.dir.as_ref().context("it is too large for a ConfigMap; give --keep-dir")?;
            let (folder, shown) = (dir.join(keeper).join(name), dir.display().to_string());
            let writing = tokio::task::spawn_blocking(move || write_folder(&folder, &parts));
            return writing.await?.context(format!("--keep-dir {shown}"));
        };
        let api = client.api_in::<ConfigMap>(namespace);
        match ApiError::unless_gone(api.get(&name).await)? {
            Some(found) if found.binary_data.as_ref() == Some(&parts) => return Ok(()),
            Some(_) => drop(ApiError::unless_gone(api.delete(&name, &Default::default()).await)?),
            None => {}
        }
        let mut wanted =
            ConfigMap { immutable: Some(true), binary_data: Some(parts), ..Default::default() };
        let labels = [(MODULE_LABEL, "kept"), (KEEPER_LABEL, keeper)];
        wanted.metadata.labels = Some(labels.map(|(key, value)| (key.into(), value.into())).into());
        wanted.metadata.name = Some(name);
        Ok(api.create(&Default::default(), &wanted).await.map(drop).map_err(ApiError::from)?)
    }

    /// Deletes what this controller has kept, but for these digests.
    pub async fn retain(
        &self,
        client: &Client,
        keeper: &str,
        digests: &[String],
    ) -> anyhow::Result<()> {
        let is_spare =
            |name: &str| name.starts_with(PREFIX) && !digests.iter().any(|it| name_of(it) == name);
        let folders =
            self.dir.iter().flat_map(|dir| dir.join(keeper).read_dir()).flatten().flatten();
        for folder in
            Vec::from_iter(folders.filter(|it| is_spare(&it.file_name().to_string_lossy())))
        {
            std::fs::remove_dir_all(folder.path())?;
        }
        let Some(namespace) = self.namespace.get() else { return Ok(()) };
        let (api, own) =
            (client.api_in::<ConfigMap>(namespace), format!("{KEEPER_LABEL}={keeper}"));
        let all = api.list(&ListParams::default().labels(&own)).await.map_err(ApiError::from)?;
        for name in
            all.items.into_iter().filter_map(|it| it.metadata.name).filter(|it| is_spare(it))
        {
            ApiError::unless_gone(api.delete(&name, &Default::default()).await)?;
        }
        Ok(())
    }

    pub(super) async fn get(&self, digest: &str) -> Option<Artifact> {
        let (name, dir, limit) = (name_of(digest), self.dir.clone(), self.limit);
        let intact = |parts| {
            let artifact = artifact_of(parts).filter(|it| it.digest() == digest);
            if artifact.is_none() {
                tracing::warn!("ignoring {name}, which is not the module {digest}");
            }
            artifact
        };
        let folder = name.clone();
        let on_disk = tokio::task::spawn_blocking(move || {
            let keepers = dir.iter().flat_map(|dir| dir.read_dir()).flatten().flatten();
            Vec::from_iter(keepers.filter_map(|it| read_folder(&it.path().join(&folder), limit)))
        });
        if let Some(artifact) = on_disk.await.ok()?.into_iter().find_map(intact) {
            return Some(artifact);
        }
        let namespace = self.namespace.get()?;
        let api = self.cluster.client().await.ok()?.api_in::<ConfigMap>(namespace);
        intact(api.get(&name).await.ok()?.binary_data?)
    }
}

/// A digest from a status may hold anything.
fn name_of(digest: &str) -> String {
    let hex = digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit);
    format!("{PREFIX}{}", String::from_iter(hex.take(32)))
}

fn parts_of(Artifact { wasm, manifest, signatures }: &Artifact) -> Parts {
    let signatures = serde_json::to_vec(signatures).unwrap_or_default();
    let contents = [Some(wasm.to_vec()), manifest.as_deref().map(Vec::from), Some(signatures)];
    let part = |(name, content): (&str, Option<_>)| Some((name.to_owned(), ByteString(content?)));
    PARTS.into_iter().zip(contents).filter_map(part).collect()
}

fn artifact_of(mut parts: Parts) -> Option<Artifact> {
    let [wasm, manifest, signatures] = PARTS.map(|name| parts.remove(name).map(|it| it.0));
    let wasm = wasm?;
    if let Some(manifest) = &manifest {
        (Manifest::parse(manifest).ok()?.module().ok()?.digest == digest(&wasm)).then_some(())?;
    }
    let signatures = serde_json::from_slice(&signatures?).ok()?;
    Some(Artifact { wasm: wasm.into(), manifest: manifest.map(Into::into), signatures })
}

fn read_folder(folder: &Path, limit: Size) -> Option<Parts> {
    let read = |name: &&str| {
        let bytes =
            crate::files::read_up_to(&folder.join(name), limit.max(CONFIG_MAP_LIMIT)).ok()?;
        Some((name.to_string(), ByteString(bytes)))
    };
    folder.is_dir().then(|| PARTS.iter().filter_map(read).collect())
}

fn write_folder(folder: &Path, parts: &Parts) -> std::io::Result<()> {
    if read_folder(folder, Size(usize::MAX)).as_ref() == Some(parts) {
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    parts.iter().try_for_each(|(name, bytes)| {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut file, &bytes.0)?;
        // The next pod may have another user of the same group.
        file.as_file().set_permissions(PermissionsExt::from_mode(0o640))?;
        file.as_file().sync_all()?;
        Ok(file.persist(folder.join(name)).map(drop)?)
    })
}
