//! The flags of the options that other modules take as plain structs.

/// Makes a struct from another module a set of flags. The fields must be exactly its own.
macro_rules! flags_for {
    ($options:ident { heading: $heading:literal, $($(#[$meta:meta])* $field:ident: $type:ty,)* }) => {
        const _: () = {
            #[derive(clap::Args)]
            #[group(skip)]
            #[command(next_help_heading = $heading)]
            struct Flags { $($(#[$meta])* $field: $type,)* }

            impl clap::Args for $options {
                fn augment_args(command: clap::Command) -> clap::Command {
                    Flags::augment_args(command)
                }

                fn augment_args_for_update(command: clap::Command) -> clap::Command {
                    Flags::augment_args_for_update(command)
                }
            }

            impl clap::FromArgMatches for $options {
                fn from_arg_matches(matches: &clap::ArgMatches) -> clap::error::Result<Self> {
                    Flags::from_arg_matches(matches).map(|Flags { $($field),* }| Self { $($field),* })
                }

                fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> clap::error::Result<()> {
                    Self::from_arg_matches(matches).map(|options| *self = options)
                }
            }
        };
    };
}

mod policy;
mod run;
pub mod values;

pub use policy::{ModuleFlags, OfflineFlags, PolicyFlags};

use crate::cluster::ClusterOptions;
use crate::model::{Grants, Role, SecretGrant, Subject};
use crate::modules::ModuleOptions;
use crate::modules::registry::RegistryOptions;
use crate::sandbox::{Limits, Size, TABLE_SLOT};
use std::path::PathBuf;
use std::time::Duration;
use values::{duration, namespace_name, object_name, rate, registry_host};

flags_for!(Grants {
    heading: "Grants",
    /// Watch only these namespaces, which needs rights only in them
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = namespace_name)]
    namespaces: Vec<String>,
    /// Let the policy bind this role, such as ClusterRole/edit or Role/releaser (repeatable)
    #[arg(long = "allow-role", value_name = "KIND/NAME")]
    roles: Vec<Role>,
    /// Let it bind to Group/NAME, User/NAME or ServiceAccount/NAMESPACE/NAME; * is a wildcard (repeatable)
    #[arg(long = "allow-subject", value_name = "KIND/NAME")]
    subjects: Vec<Subject>,
    /// With no --allow-role, insist on the rights to watch and delete the RoleBindings that sakeeper created
    #[arg(long)]
    revoke_bindings: bool,
    /// Let it copy this Secret, under its own name or as COPY (repeatable)
    #[arg(long = "allow-secret", value_name = "NAMESPACE/NAME[=COPY]")]
    secrets: Vec<SecretGrant>,
    /// Delete the copies of this name that sakeeper created and may no longer make (repeatable)
    #[arg(long = "revoke-secret", value_name = "COPY", value_parser = object_name)]
    revoke_secrets: Vec<String>,
    #[arg(skip)]
    earlier_secrets: Vec<String>,
    #[arg(skip)]
    lenient: bool,
});

flags_for!(ClusterOptions {
    heading: "Cluster",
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
});

flags_for!(ModuleOptions {
    heading: "Modules",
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
    registry: RegistryOptions,
    #[command(flatten)]
    limits: Limits,
});

flags_for!(RegistryOptions {
    heading: "Registry",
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
});

flags_for!(Limits {
    heading: "Policy limits",
    /// Largest module
    #[arg(long, value_name = "SIZE", default_value_t = Limits::DEFAULT.max_module_size)]
    max_module_size: Size,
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
});
