//! From a module's reference to its code, in two steps: fetch the bytes, then compile them.

mod compile;
mod fetch;
pub mod registry;

pub use compile::Compiler;
pub use fetch::{Fetcher, read_module};

use crate::cluster::Cluster;
use crate::document::ModuleRef;
use crate::sandbox::{self, Limits, Module, PolicyError, Runtime};
use registry::{Registry, RegistryOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct ModuleOptions {
    pub cache_dir: Option<PathBuf>,
    pub no_cache: bool,
    pub registry: RegistryOptions,
    pub limits: Limits,
}

pub struct Modules {
    pub cluster: Arc<Cluster>,
    pub fetcher: Fetcher,
    pub compiler: Compiler,
}

impl Modules {
    pub fn new(options: &ModuleOptions, cluster: &Arc<Cluster>) -> Result<Self, PolicyError> {
        let cache = options.cache_dir.clone().or_else(sandbox::default_cache_dir);
        let runtime = Runtime::new(options.limits.clone(), cache.filter(|_| !options.no_cache))?;
        let (registry, limit) =
            (Registry(options.registry.clone()), options.limits.max_module_size);
        let fetcher = Fetcher { cluster: cluster.clone(), registry, limit };
        let compiler = Compiler::new(runtime, cluster.metrics.clone());
        Ok(Self { cluster: cluster.clone(), fetcher, compiler })
    }

    /// The module, and its reference with any tag resolved. `document` is the file that names it.
    pub async fn get(
        &self,
        reference: &ModuleRef,
        document: Option<&Path>,
    ) -> Result<(ModuleRef, Arc<Module>), Refusal> {
        if let Some(module) = self.compiler.find(&reference.to_string()) {
            return Ok((reference.clone(), module));
        }
        let located = self.fetcher.locate(reference, document).await?;
        let module = match self.compiler.find(&located.digest) {
            Some(module) => module,
            None => self.compiler.compile(self.fetcher.download(&located).await?).await?,
        };
        if matches!(located.pinned, ModuleRef::Oci(_)) {
            self.compiler.remember(located.pinned.to_string(), &module);
        }
        Ok((located.pinned, module))
    }

    /// The built-in, or a module that is compiled already if the reference still stands for it.
    pub async fn get_if_compiled(&self, reference: &ModuleRef) -> Option<Arc<Module>> {
        match self.compiler.find(&reference.to_string()) {
            None if *reference == ModuleRef::Builtin => {
                Some(self.get(reference, None).await.ok()?.1)
            }
            None => self.compiler.find(&self.fetcher.locate(reference, None).await.ok()?.digest),
            pinned => pinned,
        }
    }
}

/// Why a policy cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    InvalidSpec(String),
    #[error("spec.module: cannot get {module}: {cause}")]
    Fetch { module: String, cause: String, transient: bool },
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("in namespace {namespace}, which the policy before it handled, {error}")]
    Trial { namespace: String, error: PolicyError },
}

impl Refusal {
    /// Whether trying again could help, with the spec as it is.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Fetch { transient, .. } => *transient,
            Self::Policy(error) => !error.is_guest_fault(),
            Self::InvalidSpec(_) | Self::Trial { .. } => false,
        }
    }

    /// The `reason` of the resource's Ready condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::Fetch { .. } => "FetchFailed",
            Self::Policy(PolicyError::SettingsRefused(_) | PolicyError::SettingsTooLarge(_)) => {
                "SettingsRefused"
            }
            Self::Policy(_) => "LoadFailed",
            Self::Trial { .. } => "TrialFailed",
        }
    }
}
