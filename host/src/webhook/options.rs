use anyhow::{bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use url::{Host, Url};

#[derive(Clone, Debug)]
pub struct WebhookOptions {
    pub address: Option<SocketAddr>,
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
    pub(super) fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let seconds = self.timeout.as_secs();
        ensure!((1..=30).contains(&seconds), "--webhook-timeout must be from 1s to 30s");
        match (&self.url, self.service.as_deref().and_then(|service| service.split_once('/'))) {
            (Some(url), _) => {
                let plain =
                    url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
                let usage = "--webhook-url must be https://HOST[:PORT][/PATH]";
                ensure!(url.scheme() == "https" && plain, usage);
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

    pub fn client_config(&self, path: &str, bundle: Vec<u8>) -> WebhookClientConfig {
        let (url, service) = match self.clone() {
            Self::Url(url) => {
                (Some(format!("{}/{path}", url.as_str().trim_end_matches('/'))), None)
            }
            Self::Service { namespace, name } => {
                let (path, port) = (Some(format!("/{path}")), Some(443));
                (None, Some(ServiceReference { namespace, name, path, port }))
            }
        };
        WebhookClientConfig {
            url,
            service,
            ca_bundle: (!bundle.is_empty()).then_some(ByteString(bundle)),
        }
    }
}
