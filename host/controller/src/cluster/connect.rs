use super::client::Client;
use super::credentials::Credentials;
use super::kubeconfig;
use crate::metrics::Metrics;
use crate::rate_limit::TokenBucket;
use anyhow::anyhow;
use kube::Config;
use sakeeper_engine::model::{printable, quoted};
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
    config: OnceCell<(Config, Arc<Credentials>)>,
    client: OnceCell<Client>,
}

impl Cluster {
    pub fn new(options: ClusterOptions) -> Arc<Self> {
        let metrics = Metrics::new();
        Arc::new(Self { options, metrics, config: OnceCell::new(), client: OnceCell::new() })
    }

    /// A command's one client.
    pub async fn client(&self) -> anyhow::Result<&Client> {
        self.client.get_or_try_init(|| self.client_for("policy")).await
    }

    /// A client with its own connections, rate limit and user agent.
    pub async fn client_for(&self, component: &str) -> anyhow::Result<Client> {
        let ClusterOptions { kube_api_qps, kube_api_burst, kube_api_timeout, .. } = self.options;
        let rate_limit = if self.is_rate_limited() {
            Some(TokenBucket::new(kube_api_qps, kube_api_burst))
        } else {
            None
        };
        let (config, credentials) = self.config(component).await?;
        Client::new(config, credentials, self.metrics.clone(), kube_api_timeout, rate_limit)
    }

    /// One that no rate limit delays, for calls that must be quick or fail.
    pub async fn urgent_client(&self, component: &str, limit: Duration) -> anyhow::Result<Client> {
        let (config, credentials) = self.config(component).await?;
        Client::new(config, credentials, self.metrics.clone(), limit, None)
    }

    async fn config(&self, component: &str) -> anyhow::Result<(Config, Arc<Credentials>)> {
        let config = self.config.get_or_try_init(|| self.load()).await;
        let (mut config, credentials) = config.cloned().map_err(|cause| self.unusable(&cause))?;
        // Retries belong to the work queue; kube's own would outlast any deadline.
        config.default_retry = false;
        config.connect_timeout = Some(self.options.kube_api_timeout.min(Duration::from_secs(10)));
        let agent = format!("sakeeper/{} {component}", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, agent.parse()?));
        Ok((config, credentials))
    }

    fn unusable(&self, cause: &str) -> anyhow::Error {
        let file = match &self.options.kubeconfig {
            Some(file) => format!(" {}", file.display()),
            None => String::new(),
        };
        anyhow!(
            "cannot use the kubeconfig{file}: {}; name a working one with --kubeconfig or \
             KUBECONFIG, and its context with --context",
            printable(cause)
        )
    }

    async fn load(&self) -> Result<(Config, Arc<Credentials>), String> {
        let ClusterOptions { kubeconfig, context, .. } = &self.options;
        let (config, credentials) = kubeconfig::load(kubeconfig.as_deref(), context.as_deref())?;
        // Outside any call's deadline, because a plugin may wait for someone to log in.
        let credentials = Arc::new(credentials);
        credentials.get().await.result.as_ref()?;
        Ok((config, credentials))
    }

    /// For a hint, so that pasting it reaches the same cluster.
    pub fn flags(&self) -> String {
        let mut flags = String::new();
        if let Some(file) = &self.options.kubeconfig {
            flags += &format!(" --kubeconfig {}", quoted(file.display()));
        }
        if let Some(context) = &self.options.context {
            flags += &format!(" --context {}", quoted(context));
        }
        flags
    }

    pub fn is_rate_limited(&self) -> bool {
        self.options.kube_api_qps > 0.0
    }
}
