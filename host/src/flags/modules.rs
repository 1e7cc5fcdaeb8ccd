//! The flags that say how to reach the cluster, and how to fetch, verify and run a module.

use super::values::{duration, rate, registry_host};
use sakeeper_controller::cluster::{Cluster, ClusterOptions};
use sakeeper_controller::loader::{Loader, ModuleOptions};
use sakeeper_modules::RegistryOptions;
use sakeeper_sandbox::{Limits, Size, TABLE_SLOT};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct ModuleFlags {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    loader: LoaderFlags,
}

impl ModuleFlags {
    pub fn open(&self) -> anyhow::Result<Loader> {
        Loader::new(&self.options(), &Cluster::new(self.cluster.clone().into_options()))
    }

    pub fn options(&self) -> ModuleOptions {
        self.loader.clone().into_options()
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Most API calls a second for each controller; 0 is no limit
    #[arg(long, value_name = "N", default_value = "0", value_parser = rate)]
    kube_api_qps: f64,
    /// API calls that may exceed that rate in a burst
    #[arg(long, value_name = "N", default_value = "30")]
    kube_api_burst: u32,
    /// Deadline for one API call
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    kube_api_timeout: Duration,
}

impl ClusterFlags {
    pub fn into_options(self) -> ClusterOptions {
        ClusterOptions {
            kubeconfig: self.kubeconfig,
            context: self.context,
            kube_api_qps: self.kube_api_qps,
            kube_api_burst: self.kube_api_burst,
            kube_api_timeout: self.kube_api_timeout,
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Modules")]
struct LoaderFlags {
    /// A cosign public key, one of which must have signed each module that is not embedded (repeatable)
    #[arg(long, value_name = "FILE")]
    module_key: Vec<PathBuf>,
    /// Where to keep compiled modules [default: ~/.cache/sakeeper]
    #[arg(long, value_name = "DIR", env = "SAKEEPER_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// Compile every time
    #[arg(long)]
    no_cache: bool,
    /// Where the controller keeps accepted modules that are too large for a ConfigMap [default: in the cache]
    #[arg(long, value_name = "DIR")]
    keep_dir: Option<PathBuf>,
    #[command(flatten)]
    registry: RegistryFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

impl LoaderFlags {
    fn into_options(self) -> ModuleOptions {
        ModuleOptions {
            module_key: self.module_key,
            cache_dir: self.cache_dir,
            no_cache: self.no_cache,
            keep_dir: self.keep_dir,
            registry: self.registry.into_options(),
            limits: self.limits.into_limits(),
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Registry")]
struct RegistryFlags {
    /// Get modules from this registry, and from no other (repeatable) [default: any]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = registry_host)]
    allow_registry: Vec<String>,
    /// A Docker config file with credentials [default: $DOCKER_CONFIG/config.json, or in ~/.docker]
    #[arg(long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
    /// Certificates to trust for registries, beside the system's
    #[arg(long, value_name = "FILE")]
    registry_ca_file: Option<PathBuf>,
    /// Talk to this registry without TLS (repeatable)
    #[arg(long, value_name = "HOST:PORT")]
    plain_http_registry: Vec<String>,
    /// Deadline for one request to a registry
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    registry_timeout: Duration,
}

impl RegistryFlags {
    fn into_options(self) -> RegistryOptions {
        RegistryOptions {
            allow_registry: self.allow_registry,
            registry_config: self.registry_config,
            registry_ca_file: self.registry_ca_file,
            plain_http_registry: self.plain_http_registry,
            registry_timeout: self.registry_timeout,
        }
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Policy limits")]
struct LimitFlags {
    /// Largest module
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_module_size)]
    max_module_size: Size,
    /// Most memory for compiling a module
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_compile_memory)]
    max_compile_memory: Size,
    /// Deadline for compiling a module
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = duration)]
    compile_timeout: Duration,
    /// Largest settings, as JSON
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_settings_size)]
    max_settings_size: Size,
    /// Most memory for one call
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_memory)]
    max_memory: Size,
    /// Largest decision for one namespace
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_decision_size)]
    max_decision_size: Size,
    /// Most accounts to create in one namespace
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.max_accounts)]
    max_accounts: usize,
    /// Most fuel for one call; a unit is about one wasm instruction
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.max_fuel)]
    max_fuel: u64,
    /// Most wasm table elements for one call
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.max_table_elements)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(TABLE_SLOT)))]
    max_table_elements: u32,
    /// Most log lines from one call
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.max_log_lines)]
    max_log_lines: usize,
}

impl LimitFlags {
    fn into_limits(self) -> Limits {
        Limits {
            max_module_size: self.max_module_size,
            max_compile_memory: self.max_compile_memory,
            compile_timeout: self.compile_timeout,
            max_settings_size: self.max_settings_size,
            max_memory: self.max_memory,
            max_decision_size: self.max_decision_size,
            max_accounts: self.max_accounts,
            max_fuel: self.max_fuel,
            max_table_elements: self.max_table_elements,
            max_log_lines: self.max_log_lines,
        }
    }
}
