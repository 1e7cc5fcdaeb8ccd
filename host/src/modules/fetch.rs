use super::Refusal;
use super::artifact::{Artifact, BUNDLE_SUFFIX, Signature};
use super::kept::CONFIG_MAP_LIMIT;
use super::registry::{Registry, RegistryError};
use crate::cluster::{ApiError, Cluster};
use crate::document::{ModuleRef, OciRef};
use crate::model::printable;
use crate::sandbox::{BUILTIN, KYVERNO, PolicyError, Size};
use anyhow::Context;
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Gets a module's bytes and signatures from a file, a ConfigMap or a registry.
pub struct Fetcher {
    pub cluster: Arc<Cluster>,
    pub registry: Registry,
    pub limit: Size,
    /// In a registry, looking for them takes requests.
    pub wants_signatures: bool,
}

impl Fetcher {
    /// Also says whether the same bytes might not be there after a restart.
    pub async fn fetch(
        &self,
        module: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<(Artifact, bool), Refusal> {
        let embedded =
            |wasm| (Artifact { wasm: Bytes::from_static(wasm), ..Artifact::default() }, false);
        match module {
            ModuleRef::Builtin => Ok(embedded(BUILTIN)),
            ModuleRef::Kyverno => Ok(embedded(KYVERNO)),
            ModuleRef::File(path) => {
                let document = document.ok_or(Refusal::InvalidSpec(format!(
                    "spec.module: {module} is a file, which only a policy file can name; \
                     `sakeeper policy push` uploads it"
                )))?;
                let (path, limit) = (document.with_file_name(path), self.limit);
                let reading = tokio::task::spawn_blocking(move || read_files(&path, limit));
                Ok((reading.await.map_err(|error| PolicyError::Host(error.to_string()))??, false))
            }
            ModuleRef::ConfigMap { namespace, name, key } => {
                // Transient whatever the cause: the ConfigMap or the rights may yet arrive.
                let found = self.read_config_map(namespace, name, key).await;
                found.map_err(|cause| unavailable(module, format!("{cause:#}"), true))
            }
            ModuleRef::Oci(oci) => {
                let found = self.registry.resolve(oci).await.map_err(failed(oci))?;
                if found.layer.size > self.limit.0 {
                    return Err(PolicyError::ModuleTooLarge(self.limit).into());
                }
                Ok((found.pull(self.wants_signatures).await.map_err(failed(oci))?, true))
            }
        }
    }

    async fn read_config_map(
        &self,
        within: &str,
        name: &str,
        key: &str,
    ) -> anyhow::Result<(Artifact, bool)> {
        let found = self.cluster.client().await?.api_in::<ConfigMap>(within).get(name).await;
        let found = ApiError::unless_gone(found)?.context("there is no such ConfigMap")?;
        let (mut binary, mut text) =
            (found.binary_data.unwrap_or_default(), found.data.unwrap_or_default());
        let fix =
            format!("it has no binaryData key {key:?}; create it with --from-file={key}=FILE");
        let (wasm, key) =
            (binary.remove(key).context(fix)?.0.into(), format!("{key}{BUNDLE_SUFFIX}"));
        let bundle =
            text.remove(&key).map(String::into_bytes).or(binary.remove(&key).map(|it| it.0));
        let signatures = Vec::from_iter(bundle.as_deref().map(Signature::bundle));
        Ok((Artifact { wasm, manifest: None, signatures }, found.immutable != Some(true)))
    }
}

pub fn bundle_beside(module: &Path) -> PathBuf {
    let mut path = module.as_os_str().to_owned();
    path.push(BUNDLE_SUFFIX);
    path.into()
}

fn read_files(path: &Path, limit: Size) -> Result<Artifact, Refusal> {
    let signatures = match crate::files::read_up_to(&bundle_beside(path), CONFIG_MAP_LIMIT) {
        Ok(bundle) => vec![Signature::bundle(&bundle)],
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => vec![Signature::Unreadable(error.to_string())],
    };
    Ok(Artifact { wasm: read_module(path, limit)?, manifest: None, signatures })
}

/// Reads a module file, but no further than the limit.
fn read_module(path: &Path, limit: Size) -> Result<Bytes, Refusal> {
    match crate::files::read_up_to(path, limit) {
        Ok(bytes) => Ok(bytes.into()),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => {
            Err(PolicyError::ModuleTooLarge(limit).into())
        }
        Err(error) => {
            let cause = format!("{error}; correct the path, or run `sakeeper policy build`");
            Err(unavailable(path.display(), cause, false))
        }
    }
}

fn unavailable(module: impl ToString, cause: String, transient: bool) -> Refusal {
    let (module, cause) = (printable(&module.to_string()), printable(&cause));
    Refusal::Fetch { module, cause, transient }
}

pub(super) fn failed(oci: &OciRef) -> impl Fn(RegistryError) -> Refusal {
    move |error| unavailable(oci, error.to_string(), error.is_transient())
}
