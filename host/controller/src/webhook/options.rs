//! The `--webhook-*` flags.

use crate::http::ListenAddress;
use anyhow::{bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use std::path::PathBuf;
use std::time::Duration;
use url::{Host, Url};

#[derive(Clone, Debug)]
pub struct WebhookOptions {
    /// `None`: the webhook is off.
    pub address: Option<ListenAddress>,
    pub url: Option<Url>,
    pub service: Option<String>,
    pub name: String,
    pub protection: Protection,
    pub timeout: Duration,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_period: Duration,
}

/// What the webhook does when someone changes or deletes what a policy manages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Warn,
    Deny,
}

/// How the API server reaches the webhook.
#[derive(Clone, derive_more::Display)]
pub enum Endpoint {
    Url(Url),
    #[display("the Service {namespace}/{name}")]
    Service {
        namespace: String,
        name: String,
    },
}

impl WebhookOptions {
    /// Checks the flags, and says where they send the API server.
    pub(super) fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let seconds = self.timeout.as_secs();
        ensure!((1..=30).contains(&seconds), "--webhook-timeout must be from 1s to 30s");
        if let Some(url) = &self.url {
            let is_plain =
                url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
            ensure!(
                url.scheme() == "https" && is_plain,
                "--webhook-url must be https://HOST[:PORT][/PATH]"
            );
            return Ok(Endpoint::Url(url.clone()));
        }
        let service = self.service.as_deref().unwrap_or_default();
        let Some((namespace, name)) = service.split_once('/') else {
            bail!("--webhook-address needs --webhook-url URL or --webhook-service NAMESPACE/NAME");
        };
        Ok(Endpoint::Service { namespace: namespace.into(), name: name.into() })
    }
}

impl Endpoint {
    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => match url.host() {
                // Without the brackets that it has in a URL.
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => url.host_str().unwrap_or_default().to_owned(),
            },
        }
    }

    pub fn client_config(&self, path: &str, ca_bundle: &[u8]) -> WebhookClientConfig {
        let mut config = WebhookClientConfig::default();
        match self {
            Self::Url(url) => {
                config.url = Some(format!("{}/{path}", url.as_str().trim_end_matches('/')));
            }
            Self::Service { namespace, name } => {
                config.service = Some(ServiceReference {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    path: Some(format!("/{path}")),
                    port: Some(443),
                });
            }
        }
        if !ca_bundle.is_empty() {
            config.ca_bundle = Some(ByteString(ca_bundle.to_vec()));
        }
        config
    }
}
