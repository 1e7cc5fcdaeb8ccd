//! Gets a module's bytes and signatures from wherever its reference points.

use super::refusal::Refusal;
use crate::cluster::Cluster;
use bytes::Bytes;
use sakeeper_engine::document::{ModuleRef, OciRef};
use sakeeper_modules::{Artifact, Fetched, Registry, RegistryError, fetch_config_map, fetch_file};
use sakeeper_sandbox::{BUILTIN, KYVERNO, PolicyError, Size};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

pub struct Fetcher {
    pub cluster: Arc<Cluster>,
    pub registry: Registry,
    pub max_module_size: Size,
    /// In a registry, looking for signatures takes more requests.
    pub wants_signatures: bool,
}

impl Fetcher {
    /// `document` is the file that names the module, if a file does.
    pub async fn fetch(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<Fetched, Refusal> {
        match reference {
            ModuleRef::Builtin => Ok(embedded(BUILTIN)),
            ModuleRef::Kyverno => Ok(embedded(KYVERNO)),
            ModuleRef::File(path) => match document {
                Some(document) => self.read_file(&document.with_file_name(path)).await,
                None => Err(Refusal::InvalidSpec(format!(
                    "spec.module: {reference} is a file, which only a policy file can name; \
                     `sakeeper policy push` uploads it"
                ))),
            },
            ModuleRef::ConfigMap { namespace, name, key } => {
                // Transient whatever the cause: the ConfigMap or the rights may yet arrive.
                let result = self.read_config_map(namespace, name, key).await;
                result
                    .map_err(|error| Refusal::cannot_fetch(reference, &format!("{error:#}"), true))
            }
            ModuleRef::Oci(oci) => self.pull(oci).await,
        }
    }

    pub fn check_allowed(&self, oci: &OciRef) -> Result<(), Refusal> {
        self.registry.check_allowed(&oci.0).map_err(|error| registry_refusal(oci, &error))
    }

    async fn read_file(&self, path: &Path) -> Result<Fetched, Refusal> {
        let Size(limit) = self.max_module_size;
        let owned_path = path.to_owned();
        let reading = tokio::task::spawn_blocking(move || fetch_file(&owned_path, limit));
        match reading.await.map_err(|error| PolicyError::Host(error.to_string()))? {
            Ok(fetched) => Ok(fetched),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                Err(PolicyError::ModuleTooLarge(self.max_module_size).into())
            }
            Err(error) => {
                let cause = format!("{error}; correct the path, or run `sakeeper policy build`");
                Err(Refusal::cannot_fetch(path.display(), &cause, false))
            }
        }
    }

    async fn read_config_map(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> anyhow::Result<Fetched> {
        let client = self.cluster.client().await?;
        fetch_config_map(client, namespace, name, key).await
    }

    async fn pull(&self, oci: &OciRef) -> Result<Fetched, Refusal> {
        let refuse = |error: RegistryError| registry_refusal(oci, &error);
        let resolved = self.registry.resolve(&oci.0).await.map_err(refuse)?;
        if Size(resolved.size()) > self.max_module_size {
            return Err(PolicyError::ModuleTooLarge(self.max_module_size).into());
        }
        let artifact = resolved.pull(self.wants_signatures).await.map_err(refuse)?;
        Ok(Fetched { artifact, may_vanish: true })
    }
}

fn embedded(wasm: &'static [u8]) -> Fetched {
    let artifact = Artifact { wasm: Bytes::from_static(wasm), ..Artifact::default() };
    Fetched { artifact, may_vanish: false }
}

fn registry_refusal(oci: &OciRef, error: &RegistryError) -> Refusal {
    Refusal::cannot_fetch(oci, &error.to_string(), error.is_transient())
}
