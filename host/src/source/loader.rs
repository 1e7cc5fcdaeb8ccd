use super::registry::{Registry, RegistryOptions};
use super::{Policy, Refusal};
use crate::cluster::{Client, ClusterOptions, Kind};
use crate::document::{ModuleRef, OciRef, OciVersion, Spec};
use crate::model::text::{digest, printable};
use crate::sandbox::{self, AllowedRoles, Limits, Module, PolicyError, Runtime, Size};
use crate::telemetry::metrics::METRICS;
use base64::prelude::*;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use tokio::sync::OnceCell;

#[derive(Clone, Debug, clap::Args)]
pub struct LoaderOptions {
    #[command(flatten)]
    pub cluster: ClusterOptions,
    #[command(flatten)]
    registry: RegistryOptions,
    #[command(flatten)]
    limits: Limits,
    /// Where to keep compiled modules [default: ~/.cache/sakeeper]
    #[arg(long, value_name = "DIR", env = "SAKEEPER_CACHE_DIR", help_heading = "Module cache")]
    cache_dir: Option<PathBuf>,
    /// Compile every time
    #[arg(long, help_heading = "Module cache")]
    no_cache: bool,
}

pub struct Loader {
    pub runtime: Arc<Runtime>,
    pub registry: Registry,
    allowed: AllowedRoles,
    cluster: ClusterOptions,
    /// Made on first use, so that offline commands need no kubeconfig.
    client: OnceCell<Client>,
    compiled: Arc<Mutex<Compiled>>,
    /// Compilation cannot be cancelled, so quick edits queue here rather than pile up.
    compiling: Arc<tokio::sync::Mutex<()>>,
}

/// The modules in memory, so that a change of settings neither fetches nor compiles.
#[derive(Default)]
struct Compiled {
    /// By the module's digest, and by any registry reference that is pinned to it.
    by_name: HashMap<String, Weak<Module>>,
    /// Kept even if its settings were refused, because a correction is likely to follow.
    latest: Option<Arc<Module>>,
}

impl Compiled {
    fn get(&self, name: &str) -> Option<Arc<Module>> {
        self.by_name.get(name)?.upgrade()
    }

    fn remember(&mut self, name: String, module: &Arc<Module>) {
        self.latest = Some(module.clone());
        self.by_name.retain(|_, module| module.strong_count() > 0);
        self.by_name.insert(name, Arc::downgrade(module));
    }
}

impl Loader {
    pub fn new(options: &LoaderOptions, allowed: AllowedRoles) -> Result<Self, PolicyError> {
        let cache = options.cache_dir.clone().or_else(sandbox::default_cache_dir);
        Ok(Self {
            runtime: Runtime::new(options.limits.clone(), cache.filter(|_| !options.no_cache))?,
            registry: Registry::new(options.registry.clone()),
            allowed,
            cluster: options.cluster.clone(),
            client: OnceCell::new(),
            compiled: Arc::default(),
            compiling: Arc::default(),
        })
    }

    pub async fn client(&self) -> anyhow::Result<&Client> {
        self.client
            .get_or_try_init(|| async { self.cluster.connect().await?.client("policy") })
            .await
    }

    /// `document` is the file that the spec came from, if it came from one.
    pub async fn load(&self, spec: &Spec, document: Option<&Path>) -> Result<Policy, Refusal> {
        let (pinned, module) = self.module(&spec.module, document).await?;
        let evaluator = self.configure(module, spec.settings.clone().into()).await?;
        Ok(Policy { spec: Spec { module: pinned, ..spec.clone() }, evaluator })
    }

    pub async fn configure(
        &self,
        module: Arc<Module>,
        settings: Value,
    ) -> Result<Arc<sandbox::Evaluator>, PolicyError> {
        let allowed = self.allowed.clone();
        self.runtime.offload(move || module.configure(&settings, allowed)).await?.map(Arc::new)
    }

    /// The compiled module, and its reference with any tag resolved.
    pub async fn module(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<(ModuleRef, Arc<Module>), Refusal> {
        if let ModuleRef::Oci(oci) = reference {
            return self.pull(oci).await;
        }
        let bytes = self.fetch(reference, document).await?;
        Ok((reference.clone(), self.compile(bytes).await?))
    }

    /// The built-in, or a module that is compiled already if the reference still stands for it.
    pub async fn loaded(&self, reference: &ModuleRef) -> Option<Arc<Module>> {
        if let Some(pinned) = self.compiled.lock().get(&reference.to_string()) {
            return Some(pinned);
        }
        let digest = match reference {
            ModuleRef::Builtin => {
                return self.compile(Bytes::from_static(sandbox::BUILTIN)).await.ok();
            }
            ModuleRef::Oci(oci) => self.registry.resolve(oci).await.ok()?.layer.digest,
            other => digest(&self.fetch(other, None).await.ok()?),
        };
        self.compiled.lock().get(&digest)
    }

    async fn fetch(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<Bytes, Refusal> {
        match (reference, document) {
            (ModuleRef::Builtin, _) => Ok(Bytes::from_static(sandbox::BUILTIN)),
            (ModuleRef::File(path), Some(document)) => {
                read_module(&document.with_file_name(path), self.runtime.limits().max_module_size)
            }
            (ModuleRef::ConfigMap { namespace, name, key }, _) => {
                // Transient whatever the cause: the ConfigMap or the rights may yet arrive.
                let bytes = self.read_config_map(namespace, name, key).await;
                bytes.map_err(|cause| fetch_failed(reference, format!("{cause:#}"), true))
            }
            _ => Err(Refusal::InvalidSpec(format!(
                "spec.module: {reference} is a file, which only a policy file can name; \
                 `sakeeper policy push` uploads it"
            ))),
        }
    }

    async fn read_config_map(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> anyhow::Result<Bytes> {
        let target = Kind::CONFIG_MAP.within(namespace).named(name);
        let found: Option<Value> = self.client().await?.get(&target).await?;
        let Some(config_map) = found else { anyhow::bail!("there is no such ConfigMap") };
        let Some(encoded) = config_map["binaryData"][key].as_str() else {
            anyhow::bail!("it has no binaryData key {key:?}; create it with --from-file={key}=FILE")
        };
        Ok(BASE64_STANDARD.decode(encoded)?.into())
    }

    async fn pull(&self, oci: &OciRef) -> Result<(ModuleRef, Arc<Module>), Refusal> {
        if let Some(module) = self.compiled.lock().get(&oci.to_string()) {
            return Ok((ModuleRef::Oci(oci.clone()), module));
        }
        let failed = |error: super::registry::RegistryError| {
            fetch_failed(oci, error.to_string(), error.is_transient())
        };
        let artifact = self.registry.resolve(oci).await.map_err(failed)?;
        let limit = self.runtime.limits().max_module_size;
        if artifact.layer.size > limit.0 {
            return Err(PolicyError::ModuleTooLarge(limit).into());
        }
        let known = self.compiled.lock().get(&artifact.layer.digest);
        let module = match known {
            Some(module) => module,
            None => {
                self.compile(self.registry.pull(oci, &artifact.layer).await.map_err(failed)?)
                    .await?
            }
        };
        let pinned =
            OciRef { version: OciVersion::Digest(artifact.manifest_digest), ..oci.clone() };
        self.compiled.lock().remember(pinned.to_string(), &module);
        Ok((ModuleRef::Oci(pinned), module))
    }

    pub async fn compile(&self, bytes: Bytes) -> Result<Arc<Module>, PolicyError> {
        let digest = digest(&bytes);
        if let Some(module) = self.compiled.lock().get(&digest) {
            return Ok(module);
        }
        let turn = self.compiling.clone().lock_owned().await;
        let (runtime, compiled) = (self.runtime.clone(), self.compiled.clone());
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            if let Some(module) = compiled.lock().get(&digest) {
                return Ok(module);
            }
            METRICS.compilations.inc();
            let module = runtime.compile(&bytes)?;
            compiled.lock().remember(digest, &module);
            Ok(module)
        });
        task.await.map_err(|error| PolicyError::Host(error.to_string()))?
    }
}

/// Reads a module file, but no further than the limit.
pub fn read_module(path: &Path, limit: Size) -> Result<Bytes, Refusal> {
    let mut bytes = Vec::new();
    let most = (limit.0 as u64).saturating_add(1);
    let read = std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
    match read {
        Ok(length) if length > limit.0 => Err(PolicyError::ModuleTooLarge(limit).into()),
        Ok(_) => Ok(bytes.into()),
        Err(error) => {
            let cause = format!("{error}; correct the path, or run `sakeeper policy build`");
            Err(fetch_failed(path.display(), cause, false))
        }
    }
}

fn fetch_failed(module: impl ToString, cause: String, transient: bool) -> Refusal {
    Refusal::Fetch { module: printable(&module.to_string()), cause: printable(&cause), transient }
}
