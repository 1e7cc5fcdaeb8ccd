use super::Client;
use crate::flags;
use crate::model::text::with_causes;
use crate::pacer::Pacer;
use anyhow::anyhow;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use std::env;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Most API calls a second for each controller; with 0, only --workers limits them
    #[arg(long, value_name = "N", default_value = "0", value_parser = rate)]
    kube_api_qps: f64,
    /// API calls that may exceed that rate in a burst
    #[arg(long, value_name = "N", default_value = "30")]
    kube_api_burst: u32,
    /// Deadline for one API call
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::duration)]
    kube_api_timeout: Duration,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite()).ok_or("give a number")
}

/// Where the cluster is and who we are to it.
#[derive(Clone)]
pub struct Connection {
    config: Config,
    options: ClusterOptions,
}

impl ClusterOptions {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let mut config = self.config().await.map_err(|cause| {
            let file = self.kubeconfig.iter().map(|file| format!(" {}", file.display()));
            anyhow!(
                "cannot use the kubeconfig{}: {cause}; name a working one with --kubeconfig or \
                 KUBECONFIG, and its context with --context",
                file.collect::<String>()
            )
        })?;
        // Retries belong to the work queue; kube's own would outlast any deadline.
        config.default_retry = false;
        config.connect_timeout = Some(self.kube_api_timeout.min(Duration::from_secs(10)));
        Ok(Connection { config, options: self.clone() })
    }

    async fn config(&self) -> Result<Config, String> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let chosen = self.kubeconfig.is_some()
            || self.context.is_some()
            || env::var_os("KUBECONFIG").is_some_and(|value| !value.is_empty());
        match file {
            Ok(file) => {
                let options =
                    KubeConfigOptions { context: self.context.clone(), ..Default::default() };
                let config = Config::from_custom_kubeconfig(file, &options).await;
                config.map_err(|error| with_causes(&error))
            }
            Err(_) if !chosen && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Config::incluster().map_err(|error| with_causes(&error))
            }
            Err(error) => Err(with_causes(&error)),
        }
    }
}

impl Connection {
    /// A client with its own connections, rate limit and user agent.
    pub fn client(&self, component: &str) -> anyhow::Result<Client> {
        let ClusterOptions { kube_api_qps, kube_api_burst, kube_api_timeout, .. } = self.options;
        let pacer = (kube_api_qps > 0.0).then(|| Pacer::new(kube_api_qps, kube_api_burst));
        Client::new(self.config.clone(), component, kube_api_timeout, pacer)
    }

    /// A client that no rate limit delays, for calls that must be quick or fail.
    pub fn urgent_client(&self, component: &str, timeout: Duration) -> anyhow::Result<Client> {
        Client::new(self.config.clone(), component, timeout, None)
    }

    /// The context's namespace, or in a pod the pod's.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The certificates by which we trust the API server, as DER.
    pub fn root_certificates(&self) -> &[Vec<u8>] {
        self.config.root_cert.as_deref().unwrap_or_default()
    }
}
