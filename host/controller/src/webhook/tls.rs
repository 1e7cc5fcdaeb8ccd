//! The certificate that the webhook presents, kept current while it serves.

use super::certificates::{KeyPair, SharedSecret, TlsMaterial};
use super::options::{Endpoint, WebhookOptions};
use crate::certificate_authority::check_authority;
use crate::cluster::{ApiError, Client, WatchTarget, Watches};
use crate::file_watch::FileWatch;
use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use sakeeper_modules::files;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub struct Identity {
    source: CertificateSource,
    presented: Arc<PresentedCertificate>,
    /// In PEM: what the API server must trust. Empty until there is a certificate.
    pub(super) ca_bundle: watch::Sender<Vec<u8>>,
}

enum CertificateSource {
    /// Someone else, such as cert-manager, keeps them current.
    Files(CertificateFiles),
    /// We make the certificates ourselves.
    Secret(SharedSecret),
}

struct CertificateFiles {
    certificate: PathBuf,
    key: PathBuf,
    ca_bundle: PathBuf,
}

#[derive(Debug, Default)]
struct PresentedCertificate {
    current: Mutex<Option<Arc<CertifiedKey>>>,
}

impl ResolvesServerCert for PresentedCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.lock().clone()
    }
}

impl Identity {
    pub(super) async fn start(
        options: &WebhookOptions,
        endpoint: &Endpoint,
        client: &Client,
        watches: &Watches,
    ) -> anyhow::Result<Arc<Self>> {
        let source = match CertificateFiles::from_options(options) {
            Some(files) => CertificateSource::Files(files),
            None => {
                CertificateSource::Secret(watch_secret(options, endpoint, client, watches).await?)
            }
        };
        let identity =
            Self { source, presented: Arc::default(), ca_bundle: watch::Sender::default() };
        // Files have to be good from the start, whereas the leader will mend the Secret.
        if identity.secret().is_none() {
            identity.reload()?;
        }
        Ok(Arc::new(identity))
    }

    /// Whether there is a certificate to present.
    pub fn is_ready(&self) -> bool {
        self.presented.current.lock().is_some()
    }

    /// `None` if the certificate comes from files.
    pub(super) fn secret(&self) -> Option<&SharedSecret> {
        match &self.source {
            CertificateSource::Secret(secret) => Some(secret),
            CertificateSource::Files(_) => None,
        }
    }

    pub(super) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.presented.clone());
        Ok(Arc::new(config).into())
    }

    /// Reloads the certificate whenever its source changes. It never returns.
    pub(super) async fn follow(self: Arc<Self>) {
        match &self.source {
            CertificateSource::Files(files) => {
                let mut watch = FileWatch::default();
                watch.track(&files.certificate);
                watch.track(&files.key);
                watch.track(&files.ca_bundle);
                loop {
                    self.reload_or_warn();
                    watch.changed().await;
                    watch.settled().await;
                }
            }
            CertificateSource::Secret(secret) => {
                let mut changes = secret.store.changes();
                loop {
                    self.reload_or_warn();
                    let _ = changes.changed().await;
                }
            }
        }
    }

    fn reload_or_warn(&self) {
        if let Err(error) = self.reload() {
            tracing::warn!("keeping the webhook's certificate: {error:#}");
        }
    }

    /// After an error, the certificate from before is still presented.
    pub(super) fn reload(&self) -> anyhow::Result<()> {
        match &self.source {
            CertificateSource::Files(files) => {
                let origin =
                    format!("{} with {}", files.certificate.display(), files.key.display());
                self.present(files.read()?, &origin)
            }
            CertificateSource::Secret(secret) => match secret.material() {
                Some(material) => self.present(material, &secret.to_string()),
                None => Ok(()),
            },
        }
    }

    fn present(&self, material: TlsMaterial, origin: &str) -> anyhow::Result<()> {
        let certified = material.pair.certified_key().context(format!("cannot use {origin}"))?;
        check_authority(&material.ca_bundle).context(format!("the CA for {origin}"))?;
        let before = self.presented.current.lock().replace(certified.clone());
        if before.is_none_or(|before| before.cert != certified.cert) {
            tracing::info!("the webhook has a new certificate from {origin}");
        }
        self.ca_bundle.send_if_modified(|ca_bundle| {
            let has_changed = *ca_bundle != material.ca_bundle;
            *ca_bundle = material.ca_bundle;
            has_changed
        });
        Ok(())
    }
}

async fn watch_secret(
    options: &WebhookOptions,
    endpoint: &Endpoint,
    client: &Client,
    watches: &Watches,
) -> Result<SharedSecret, ApiError> {
    let namespace = match endpoint {
        Endpoint::Service { namespace, .. } => namespace.clone(),
        Endpoint::Url(_) => client.config().default_namespace.clone(),
    };
    let name = format!("{}-tls", options.name);
    let target = WatchTarget::named::<Secret>(Some(&namespace), &name);
    let store = watches.start(vec![target]).await?;
    Ok(SharedSecret { namespace, name, store, host: endpoint.host(), period: options.cert_period })
}

impl CertificateFiles {
    fn from_options(options: &WebhookOptions) -> Option<Self> {
        let certificate = options.cert_file.clone()?;
        let key = options.key_file.clone()?;
        // A self-signed certificate is its own CA.
        let ca_bundle = options.ca_file.clone().unwrap_or(certificate.clone());
        Some(Self { certificate, key, ca_bundle })
    }

    fn read(&self) -> anyhow::Result<TlsMaterial> {
        let certificate = read_file(&self.certificate)?;
        let key = read_file(&self.key)?;
        let ca_bundle = read_file(&self.ca_bundle)?;
        Ok(TlsMaterial { pair: KeyPair { certificate, key }, ca_bundle })
    }
}

fn read_file(file: &Path) -> anyhow::Result<Vec<u8>> {
    files::read(file).context(format!("cannot read {}", file.display()))
}
