//! From a module's reference to its code: fetch the bytes, verify them, then compile them.

mod artifact;
mod compile;
mod edits;
mod fetch;
mod kept;
pub mod registry;
mod thread;
mod verify;

pub use artifact::{Artifact, BUNDLE_SUFFIX};
pub use edits::Edits;
pub use fetch::bundle_beside;
pub use kept::{CONFIG_MAP_LIMIT, MODULE_LABEL};

use crate::cluster::Cluster;
use crate::document::status::Status;
use crate::document::{ModuleRef, OciRef, OciVersion};
use crate::model::{digest, printable};
use crate::sandbox::{self, Limits, Module, PolicyError, Runtime};
use compile::Compiler;
use fetch::Fetcher;
use kept::Kept;
use parking_lot::Mutex;
use registry::{Registry, RegistryOptions};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use verify::{Keys, Unverified};

#[derive(Clone, Debug)]
pub struct ModuleOptions {
    pub module_key: Vec<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub no_cache: bool,
    pub keep_dir: Option<PathBuf>,
    pub registry: RegistryOptions,
    pub limits: Limits,
}

pub struct Modules {
    pub cluster: Arc<Cluster>,
    pub fetcher: Fetcher,
    pub kept: Kept,
    keys: Keys,
    /// Private, so that nothing unverified reaches it.
    compiler: Compiler,
    /// The verified modules that are worth keeping, by the digest that pins them.
    in_use: Mutex<HashMap<String, InUse>>,
}

type InUse = (Weak<Module>, Arc<Artifact>);

/// A module that is verified and compiled.
pub struct Got {
    /// With any tag resolved.
    pub pinned: ModuleRef,
    pub module: Arc<Module>,
    pub artifact: Arc<Artifact>,
    pub verified_by: Option<String>,
}

impl Modules {
    pub fn new(options: &ModuleOptions, cluster: &Arc<Cluster>) -> anyhow::Result<Self> {
        let cache = options
            .cache_dir
            .clone()
            .or_else(sandbox::default_cache_dir)
            .filter(|_| !options.no_cache);
        let dir = options.keep_dir.clone().or(cache.as_ref().map(|dir| dir.join("kept")));
        let (keys, limit) = (Keys::read(&options.module_key)?, options.limits.max_module_size);
        let (registry, wants_signatures) = (Registry(options.registry.clone()), keys.are_given());
        Ok(Self {
            cluster: cluster.clone(),
            fetcher: Fetcher { cluster: cluster.clone(), registry, limit, wants_signatures },
            kept: Kept { cluster: cluster.clone(), dir, limit, namespace: Default::default() },
            keys,
            compiler: Compiler::new(
                Runtime::new(options.limits.clone(), cache)?,
                cluster.metrics.clone(),
            ),
            in_use: Mutex::default(),
        })
    }

    /// `document` is the file that names it.
    pub async fn get(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<Got, Refusal> {
        if let ModuleRef::Oci(oci @ OciRef { version: OciVersion::Digest(digest), .. }) = reference
        {
            self.fetcher.registry.allows(oci).map_err(fetch::failed(oci))?;
            if let Some(got) = self.get_kept(reference, digest).await {
                return Ok(got);
            }
        }
        let (artifact, may_vanish) = self.fetcher.fetch(reference, document).await?;
        self.admit(reference, artifact, may_vanish).await
    }

    /// What `reference` held when it had this digest, if that is in use or was kept, and verifies.
    pub async fn get_kept(&self, reference: &ModuleRef, digest: &str) -> Option<Got> {
        let artifact = match self.in_use(digest) {
            Some(artifact) => Artifact::clone(&artifact),
            None => self.kept.get(digest).await?,
        };
        let is_of_its_sort = artifact.manifest.is_some() == matches!(reference, ModuleRef::Oci(_));
        self.admit(reference, is_of_its_sort.then_some(artifact)?, true).await.ok()
    }

    pub fn in_use(&self, digest: &str) -> Option<Arc<Artifact>> {
        Some(self.in_use.lock().get(digest)?.1.clone())
    }

    /// Lets a command find what the controller that wrote this status has kept.
    pub fn look_where_kept(&self, status: &Status) {
        if let Some((namespace, _)) = status.lease.as_ref().and_then(|lease| lease.split_once('/'))
        {
            self.kept.namespace.get_or_init(|| namespace.to_owned());
        }
    }

    async fn admit(
        &self,
        reference: &ModuleRef,
        mut artifact: Artifact,
        may_vanish: bool,
    ) -> Result<Got, Refusal> {
        let mut verified_by = None;
        if self.keys.are_given() && !matches!(reference, ModuleRef::Builtin | ModuleRef::Kyverno) {
            let verdict = self.keys.verify(&artifact);
            let (key, signature) =
                verdict.map_err(|cause| Refusal::Unverified(reference.clone(), cause))?;
            (verified_by, artifact.signatures) = (Some(key), vec![signature.clone()]);
        }
        let (module, artifact) =
            (self.compiler.compile(artifact.wasm.clone()).await?, Arc::new(artifact));
        let (mut in_use, mut pinned) = (self.in_use.lock(), reference.clone());
        in_use.retain(|_, (module, _)| module.strong_count() > 0);
        if may_vanish {
            in_use.insert(artifact.digest(), (Arc::downgrade(&module), artifact.clone()));
        }
        if let ModuleRef::Oci(oci) = &mut pinned {
            oci.version = OciVersion::Digest(artifact.digest());
        }
        Ok(Got { pinned, module, artifact, verified_by })
    }

    /// The built-in, or a module that is compiled already if the reference still stands for it.
    pub async fn get_if_compiled(&self, reference: &ModuleRef) -> Option<Arc<Module>> {
        match reference {
            ModuleRef::Builtin => Some(self.get(reference, None).await.ok()?.module),
            ModuleRef::Oci(oci) => {
                let pinned =
                    self.in_use.lock().get(oci.version.as_str()).and_then(|it| it.0.upgrade());
                match pinned {
                    None => self
                        .compiler
                        .find(&self.fetcher.registry.resolve(oci).await.ok()?.layer.digest),
                    pinned => pinned,
                }
            }
            _ => {
                self.compiler.find(&digest(&self.fetcher.fetch(reference, None).await.ok()?.0.wasm))
            }
        }
    }
}

fn how_to_sign(module: &ModuleRef) -> String {
    let sign_blob = "`cosign sign-blob --key KEY --bundle";
    printable(&match module {
        ModuleRef::Oci(oci) => {
            format!("`cosign sign --key KEY {}`", oci.to_string().trim_start_matches("oci://"))
        }
        ModuleRef::ConfigMap { key, .. } => {
            format!("{sign_blob} {key}{BUNDLE_SUFFIX} FILE`, and put that bundle in the ConfigMap")
        }
        file => format!("{sign_blob} {file}{BUNDLE_SUFFIX} {file}`"),
    })
}

/// Why a policy cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    InvalidSpec(String),
    #[error("spec.module: cannot get {module}: {cause}")]
    Fetch { module: String, cause: String, transient: bool },
    #[error("spec.module: {} is unverified: {}; sign it with {}", printable(&.0.to_string()), .1, how_to_sign(.0))]
    Unverified(ModuleRef, Unverified),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("in namespace {namespace}, which the policy before it handled, {error}")]
    Trial { namespace: String, error: PolicyError },
    #[error("{0}")]
    Held(crate::model::Hold),
}

impl Refusal {
    /// Whether trying again could help, with the spec as it is.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Fetch { transient, .. } => *transient,
            // Files and ConfigMaps are watched, but a signature reaches a registry unannounced.
            Self::Unverified(module, _) => matches!(module, ModuleRef::Oci(_)),
            Self::Policy(error) => !error.is_guest_fault(),
            Self::InvalidSpec(_) | Self::Trial { .. } | Self::Held(_) => false,
        }
    }

    /// The `reason` of the resource's Ready condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::Fetch { .. } => "FetchFailed",
            Self::Unverified(..) => "Unverified",
            Self::Policy(PolicyError::SettingsRefused(_) | PolicyError::SettingsTooLarge(_)) => {
                "SettingsRefused"
            }
            Self::Policy(_) => "LoadFailed",
            Self::Trial { .. } => "TrialFailed",
            Self::Held(_) => "Held",
        }
    }
}
