//! Fetches a module, verifies it, and only then compiles it.
//!
//! A module that is named by its digest is not fetched if it is in use or was kept, so a restart
//! works while the registry is down. Such a copy is verified like any other.

use super::compiler::{Author, Compiler};
use super::fetcher::Fetcher;
use super::refusal::Refusal;
use crate::cluster::{Client, Cluster};
use anyhow::anyhow;
use parking_lot::Mutex;
use sakeeper_engine::document::{ModuleRef, OciRef};
use sakeeper_engine::model::{digest, printable};
use sakeeper_modules::{
    Artifact, Fetched, KeptModules, Keys, Registry, RegistryOptions, Unverified,
};
use sakeeper_sandbox::{Limits, Module, Runtime, default_cache_dir};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

/// Each field is a flag or a group of flags, which `--help` explains.
#[derive(Clone, Debug)]
pub struct ModuleOptions {
    pub module_key: Vec<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub no_cache: bool,
    pub keep_dir: Option<PathBuf>,
    pub registry: RegistryOptions,
    pub limits: Limits,
}

pub struct Loader {
    pub cluster: Arc<Cluster>,
    fetcher: Fetcher,
    kept: KeptModules,
    keys: Keys,
    /// Private, so that nothing unverified reaches it.
    compiler: Compiler,
    /// The verified modules that are worth keeping, by the digest that pins them.
    in_use: Mutex<HashMap<String, InUse>>,
}

struct InUse {
    module: Weak<Module>,
    artifact: Arc<Artifact>,
}

/// A module that is verified and compiled.
pub struct LoadedModule {
    /// With any tag resolved.
    pub pinned: ModuleRef,
    pub module: Arc<Module>,
    pub artifact: Arc<Artifact>,
    /// The name of the `--module-key`.
    pub verified_by: Option<String>,
}

impl Loader {
    pub fn new(options: &ModuleOptions, cluster: &Arc<Cluster>) -> anyhow::Result<Self> {
        let cache_dir = if options.no_cache {
            None
        } else {
            options.cache_dir.clone().or_else(default_cache_dir)
        };
        let default_keep_dir = cache_dir.as_ref().map(|dir| dir.join("kept"));
        let keep_dir = options.keep_dir.clone().or(default_keep_dir);
        let keys = Keys::read(&options.module_key).map_err(printable_error)?;
        let runtime = Runtime::isolated(options.limits.clone(), cache_dir)?;
        let max_module_size = options.limits.max_module_size;
        Ok(Self {
            cluster: cluster.clone(),
            fetcher: Fetcher {
                cluster: cluster.clone(),
                registry: Registry::new(options.registry.clone()),
                max_module_size,
                wants_signatures: keys.are_given(),
            },
            kept: KeptModules::new(keep_dir, max_module_size.0),
            keys,
            compiler: Compiler::new(runtime, cluster.metrics.clone()),
            in_use: Mutex::default(),
        })
    }

    /// `document` is the file that names the module, if a file does.
    pub async fn get(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<LoadedModule, Refusal> {
        self.get_for(Author::Operator, reference, document).await
    }

    pub async fn get_for(
        &self,
        author: Author,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<LoadedModule, Refusal> {
        if let ModuleRef::Oci(oci) = reference
            && let Some(digest) = oci.0.digest()
        {
            self.fetcher.check_allowed(oci)?;
            if let Some(loaded) = self.get_kept(author, reference, digest).await {
                return Ok(loaded);
            }
        }
        let fetched = self.fetcher.fetch(reference, document).await?;
        self.verify_and_compile(author, reference, fetched).await
    }

    /// What `reference` held when it had this digest, if that is in use or was kept, and verifies.
    pub async fn get_kept(
        &self,
        author: Author,
        reference: &ModuleRef,
        digest: &str,
    ) -> Option<LoadedModule> {
        let artifact = self.find_copy(digest).await?;
        let is_from_registry = artifact.manifest.is_some();
        if is_from_registry != matches!(reference, ModuleRef::Oci(_)) {
            return None;
        }
        self.verify_and_compile(author, reference, Fetched { artifact, may_vanish: true })
            .await
            .ok()
    }

    /// The built-in, or a module that is compiled already if the reference still stands for it.
    pub async fn get_if_compiled(&self, reference: &ModuleRef) -> Option<Arc<Module>> {
        match reference {
            ModuleRef::Builtin => Some(self.get(reference, None).await.ok()?.module),
            ModuleRef::Oci(oci) => {
                if let Some(module) = oci.0.digest().and_then(|digest| self.module_in_use(digest)) {
                    return Some(module);
                }
                let resolved = self.fetcher.registry.resolve(&oci.0).await.ok()?;
                self.compiler.find(resolved.wasm_digest())
            }
            _ => {
                let artifact = self.fetch(reference, None).await.ok()?;
                self.compiler.find(&digest(&artifact.wasm))
            }
        }
    }

    pub fn in_use(&self, digest: &str) -> Option<Arc<Artifact>> {
        Some(self.in_use.lock().get(digest)?.artifact.clone())
    }

    /// Names the controller's namespace, where modules are kept in ConfigMaps. The first call wins.
    pub fn look_for_kept_in(&self, namespace: &str) {
        self.kept.set_namespace(namespace);
    }

    /// `keeper` names this controller among those that share a namespace or a volume.
    pub async fn keep(
        &self,
        client: &Client,
        keeper: &str,
        artifact: &Artifact,
    ) -> anyhow::Result<()> {
        self.kept.put(client, keeper, artifact).await.map_err(printable_error)
    }

    /// Deletes what this controller has kept, but for these digests.
    pub async fn retain_kept(
        &self,
        client: &Client,
        keeper: &str,
        digests: &[String],
    ) -> anyhow::Result<()> {
        self.kept.retain(client, keeper, digests).await.map_err(printable_error)
    }

    /// The module's bytes as they are now, neither verified nor compiled.
    pub async fn fetch(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<Artifact, Refusal> {
        Ok(self.fetcher.fetch(reference, document).await?.artifact)
    }

    /// Uploads a module to a registry, and returns the reference that pins it.
    pub async fn push(
        &self,
        oci: &OciRef,
        artifact: &Artifact,
        module: &Module,
    ) -> anyhow::Result<OciRef> {
        let exports = [format!("sakeeper:policy/decide@{}", module.interface_version())];
        let pushed = self.fetcher.registry.push(&oci.0, artifact, &exports, &module.imports).await;
        Ok(oci.pinned(&pushed.map_err(printable_error)?))
    }

    fn module_in_use(&self, digest: &str) -> Option<Arc<Module>> {
        self.in_use.lock().get(digest)?.module.upgrade()
    }

    async fn find_copy(&self, digest: &str) -> Option<Artifact> {
        if let Some(artifact) = self.in_use(digest) {
            return Some(Artifact::clone(&artifact));
        }
        if let Some(artifact) = self.kept.get_from_disk(digest).await {
            return Some(artifact);
        }
        // A command that works offline must not read the kubeconfig.
        if !self.kept.has_namespace() {
            return None;
        }
        let client = self.cluster.client().await.ok()?;
        self.kept.get_from_cluster(client, digest).await
    }

    async fn verify_and_compile(
        &self,
        author: Author,
        reference: &ModuleRef,
        fetched: Fetched,
    ) -> Result<LoadedModule, Refusal> {
        let Fetched { mut artifact, may_vanish } = fetched;
        let mut verified_by = None;
        if self.keys.are_given() && !reference.is_embedded() {
            let verified = self.keys.verify(&artifact).map_err(|cause| match cause {
                Unverified::NotFetched(why) => Refusal::cannot_fetch(reference, &why, true),
                cause => Refusal::Unverified(Box::new(reference.clone()), cause),
            })?;
            verified_by = Some(verified.key_name);
            // The other signatures are not worth keeping.
            artifact.signatures = vec![verified.signature];
        }
        let module = self.compiler.compile(artifact.wasm.clone(), author).await?;
        let artifact = Arc::new(artifact);

        let mut in_use = self.in_use.lock();
        in_use.retain(|_, entry| entry.module.strong_count() > 0);
        if may_vanish {
            let entry = InUse { module: Arc::downgrade(&module), artifact: artifact.clone() };
            in_use.insert(artifact.digest(), entry);
        }
        let pinned = match reference {
            ModuleRef::Oci(oci) => ModuleRef::Oci(oci.pinned(&artifact.digest())),
            other => other.clone(),
        };
        Ok(LoadedModule { pinned, module, artifact, verified_by })
    }
}

/// The errors of `sakeeper-modules` quote registries and files as they are.
fn printable_error(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow!(printable(&format!("{:#}", error.into())))
}
