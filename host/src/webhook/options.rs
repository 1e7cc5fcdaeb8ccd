use crate::flags;
use anyhow::{bail, ensure};
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use url::{Host, Url};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Webhook")]
pub struct WebhookOptions {
    /// Turn the admission webhook on, and serve it here
    #[arg(long = "webhook-address", value_name = "HOST:PORT", value_parser = flags::address)]
    #[arg(conflicts_with_all = ["once", "dry_run"])]
    pub(super) address: Option<SocketAddr>,
    /// The https:// URL at which the API server reaches it
    #[arg(long = "webhook-url", value_name = "URL", requires = "address")]
    url: Option<Url>,
    /// Or the Service through which it does, on port 443
    #[arg(
        long = "webhook-service",
        value_name = "NAMESPACE/NAME",
        requires = "address",
        conflicts_with = "url"
    )]
    service: Option<String>,
    /// The name of the two webhook configurations and, with -tls, of the certificate's Secret
    #[arg(long = "webhook-name", value_name = "NAME", default_value = "sakeeper", value_parser = flags::object_name)]
    pub(super) name: String,
    /// The answer to someone deleting or changing what the policy wants
    #[arg(long = "webhook-protection", value_enum, default_value = "warn")]
    pub(super) protection: Protection,
    /// How long the API server waits before it goes on without an answer
    #[arg(long = "webhook-timeout", value_name = "DURATION", default_value = "2s", value_parser = flags::duration)]
    pub(super) timeout: Duration,
    /// A certificate chain in PEM, reloaded when it changes [default: a self-managed certificate]
    #[arg(long = "webhook-cert-file", value_name = "FILE", requires = "key_file")]
    pub(super) cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long = "webhook-key-file", value_name = "FILE", requires = "cert_file")]
    pub(super) key_file: Option<PathBuf>,
    /// What the API server should trust it by [default: the chain itself]
    #[arg(long = "webhook-ca-file", value_name = "FILE", requires = "cert_file")]
    pub(super) ca_file: Option<PathBuf>,
    /// How long each self-managed certificate serves
    #[arg(long = "webhook-cert-period", value_name = "DURATION", default_value = "90d", value_parser = flags::duration)]
    pub(super) cert_period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Protection {
    Warn,
    Deny,
}

/// How the API server reaches the webhook.
#[derive(Clone)]
pub enum Endpoint {
    Url(Url),
    Service { namespace: String, name: String },
}

impl WebhookOptions {
    pub(super) fn endpoint(&self) -> anyhow::Result<Endpoint> {
        ensure!(
            (1..=30).contains(&self.timeout.as_secs()),
            "--webhook-timeout must be from 1s to 30s"
        );
        match (&self.url, self.service.as_deref().and_then(|service| service.split_once('/'))) {
            (Some(url), _) => {
                let plain =
                    url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
                ensure!(
                    url.scheme() == "https" && plain,
                    "--webhook-url must be https://HOST[:PORT][/PATH]"
                );
                Ok(Endpoint::Url(url.clone()))
            }
            (None, Some((namespace, name))) => {
                Ok(Endpoint::Service { namespace: namespace.into(), name: name.into() })
            }
            (None, None) => bail!(
                "--webhook-address needs --webhook-url URL or --webhook-service NAMESPACE/NAME"
            ),
        }
    }
}

impl Endpoint {
    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => match url.host() {
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => url.host_str().unwrap_or_default().to_owned(),
            },
        }
    }

    pub fn client_config(&self, path: &str, bundle: &str) -> Value {
        match self {
            Self::Url(url) => {
                json!({"url": format!("{}/{path}", url.as_str().trim_end_matches('/')), "caBundle": bundle})
            }
            Self::Service { namespace, name } => json!({
                "service": {"namespace": namespace, "name": name, "path": format!("/{path}"), "port": 443},
                "caBundle": bundle,
            }),
        }
    }
}
