use std::path::PathBuf;
use std::time::Duration;

/// Each field is a flag, which `--help` explains.
#[derive(Clone, Debug)]
pub struct RegistryOptions {
    pub allow_registry: Vec<String>,
    pub registry_config: Option<PathBuf>,
    pub registry_ca_file: Option<PathBuf>,
    pub plain_http_registry: Vec<String>,
    pub registry_timeout: Duration,
}
