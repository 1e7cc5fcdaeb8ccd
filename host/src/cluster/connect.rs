use super::Client;
use crate::metrics::Metrics;
use crate::model::with_causes;
use crate::pacer::Pacer;
use anyhow::anyhow;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

#[derive(Clone, Debug)]
pub struct ClusterOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub kube_api_qps: f64,
    pub kube_api_burst: u32,
    pub kube_api_timeout: Duration,
}

/// Where the cluster is and who we are to it. Offline commands need no kubeconfig, so it is read
/// on first use.
pub struct Cluster {
    options: ClusterOptions,
    pub metrics: Arc<Metrics>,
    config: OnceCell<Config>,
    client: OnceCell<Client>,
}

impl Cluster {
    pub fn new(options: ClusterOptions) -> Arc<Self> {
        let (config, client) = Default::default();
        Arc::new(Self { options, metrics: Metrics::new(), config, client })
    }

    /// A command's one client.
    pub async fn client(&self) -> anyhow::Result<&Client> {
        self.client.get_or_try_init(|| self.client_for("policy")).await
    }

    /// A client with its own connections, rate limit and user agent.
    pub async fn client_for(&self, component: &str) -> anyhow::Result<Client> {
        let ClusterOptions { kube_api_qps, kube_api_burst, kube_api_timeout, .. } = self.options;
        let pacer = (kube_api_qps > 0.0).then(|| Pacer::new(kube_api_qps, kube_api_burst));
        Client::new(self.config(component).await?, self.metrics.clone(), kube_api_timeout, pacer)
    }

    /// One that no rate limit delays, for calls that must be quick or fail.
    pub async fn urgent_client(&self, component: &str, limit: Duration) -> anyhow::Result<Client> {
        Client::new(self.config(component).await?, self.metrics.clone(), limit, None)
    }

    async fn config(&self, component: &str) -> anyhow::Result<Config> {
        let config = self.config.get_or_try_init(|| self.options.load()).await;
        let mut config = config.cloned().map_err(|cause| {
            let file = self.options.kubeconfig.iter().map(|file| format!(" {}", file.display()));
            anyhow!(
                "cannot use the kubeconfig{}: {cause}; name a working one with --kubeconfig or \
                 KUBECONFIG, and its context with --context",
                file.collect::<String>()
            )
        })?;
        // Retries belong to the work queue; kube's own would outlast any deadline.
        config.default_retry = false;
        config.connect_timeout = Some(self.options.kube_api_timeout.min(Duration::from_secs(10)));
        let agent = format!("sakeeper/{} {component}", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, agent.parse()?));
        Ok(config)
    }
}

impl ClusterOptions {
    async fn load(&self) -> Result<Config, String> {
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
