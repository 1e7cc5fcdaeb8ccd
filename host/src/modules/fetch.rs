use super::Refusal;
use super::registry::{Descriptor, Registry, RegistryError};
use crate::cluster::{ApiError, Cluster};
use crate::document::{ModuleRef, OciRef, OciVersion};
use crate::model::{digest, printable};
use crate::sandbox::{BUILTIN, KYVERNO, PolicyError, Size};
use anyhow::Context;
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

/// Gets a module's bytes from a file, a ConfigMap or a registry.
pub struct Fetcher {
    pub cluster: Arc<Cluster>,
    pub registry: Registry,
    pub limit: Size,
}

/// A module whose digest is known, which for a registry is before it is downloaded.
pub struct Located {
    /// With any tag resolved.
    pub pinned: ModuleRef,
    pub digest: String,
    content: Content,
}

enum Content {
    Here(Bytes),
    Layer(OciRef, Descriptor),
}

impl Fetcher {
    pub async fn locate(
        &self,
        module: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<Located, Refusal> {
        let bytes = match module {
            ModuleRef::Builtin => Bytes::from_static(BUILTIN),
            ModuleRef::Kyverno => Bytes::from_static(KYVERNO),
            ModuleRef::File(path) => {
                let document = document.ok_or(Refusal::InvalidSpec(format!(
                    "spec.module: {module} is a file, which only a policy file can name; \
                     `sakeeper policy push` uploads it"
                )))?;
                let (path, limit) = (document.with_file_name(path), self.limit);
                let reading = tokio::task::spawn_blocking(move || read_module(&path, limit));
                reading.await.map_err(|error| PolicyError::Host(error.to_string()))??
            }
            ModuleRef::ConfigMap { namespace, name, key } => {
                // Transient whatever the cause: the ConfigMap or the rights may yet arrive.
                let bytes = self.read_config_map(namespace, name, key).await;
                bytes.map_err(|cause| unavailable(module, format!("{cause:#}"), true))?
            }
            ModuleRef::Oci(oci) => {
                let (manifest, layer) = self.registry.resolve(oci).await.map_err(failed(oci))?;
                if layer.size > self.limit.0 {
                    return Err(PolicyError::ModuleTooLarge(self.limit).into());
                }
                let pinned = OciRef { version: OciVersion::Digest(manifest), ..oci.clone() };
                let (digest, content) = (layer.digest.clone(), Content::Layer(oci.clone(), layer));
                return Ok(Located { pinned: ModuleRef::Oci(pinned), digest, content });
            }
        };
        let (digest, content) = (digest(&bytes), Content::Here(bytes));
        Ok(Located { pinned: module.clone(), digest, content })
    }

    pub async fn download(&self, module: &Located) -> Result<Bytes, Refusal> {
        match &module.content {
            Content::Here(bytes) => Ok(bytes.clone()),
            Content::Layer(oci, layer) => self.registry.pull(oci, layer).await.map_err(failed(oci)),
        }
    }

    async fn read_config_map(&self, within: &str, name: &str, key: &str) -> anyhow::Result<Bytes> {
        let found = self.cluster.client().await?.api_in::<ConfigMap>(within).get(name).await;
        let data = ApiError::unless_gone(found)?.context("there is no such ConfigMap")?.binary_data;
        let fix =
            format!("it has no binaryData key {key:?}; create it with --from-file={key}=FILE");
        Ok(data.unwrap_or_default().remove(key).context(fix)?.0.into())
    }
}

/// Reads a module file, but no further than the limit.
pub fn read_module(path: &Path, limit: Size) -> Result<Bytes, Refusal> {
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

fn failed(oci: &OciRef) -> impl Fn(RegistryError) -> Refusal {
    move |error| unavailable(oci, error.to_string(), error.is_transient())
}
