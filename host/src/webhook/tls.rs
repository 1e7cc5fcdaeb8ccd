//! The certificate that the webhook presents, kept current while it serves.

use super::certificates::{self, SharedSecret};
use super::options::{Endpoint, WebhookOptions};
use crate::cluster::{Client, Kind, Watches};
use crate::controller::tokens::check_authority;
use crate::file_watch::FileWatch;
use anyhow::Context;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub struct Identity {
    source: Source,
    presented: Arc<Presented>,
    /// In PEM: what the API server must trust. Empty until there is a certificate.
    pub(super) bundle: watch::Sender<Vec<u8>>,
}

enum Source {
    /// The chain, the key, and the authority.
    Files([PathBuf; 3]),
    Secret(SharedSecret),
}

#[derive(Debug, Default)]
struct Presented(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Presented {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

impl Identity {
    pub(super) async fn start(
        options: &WebhookOptions,
        endpoint: &Endpoint,
        client: &Client,
        watches: &Watches,
    ) -> anyhow::Result<Arc<Self>> {
        let source = match options.cert_file.clone().zip(options.key_file.clone()) {
            Some((chain, key)) => {
                Source::Files([chain.clone(), key, options.ca_file.clone().unwrap_or(chain)])
            }
            None => {
                let namespace = match endpoint {
                    Endpoint::Service { namespace, .. } => namespace,
                    Endpoint::Url(_) => &client.config().default_namespace,
                };
                let target = Kind::SECRET.within(namespace).named(&format!("{}-tls", options.name));
                let store = watches.start(vec![target.clone().into()]).await?;
                Source::Secret(SharedSecret {
                    target,
                    store,
                    host: endpoint.host(),
                    period: options.cert_period,
                })
            }
        };
        let identity = Self { source, presented: Arc::default(), bundle: watch::Sender::default() };
        // Files have to be good from the start, whereas the leader will mend the Secret.
        if identity.secret().is_none() {
            identity.reload()?;
        }
        Ok(Arc::new(identity))
    }

    pub fn is_ready(&self) -> bool {
        self.presented.0.lock().is_some()
    }

    pub(super) fn secret(&self) -> Option<&SharedSecret> {
        match &self.source {
            Source::Secret(secret) => Some(secret),
            Source::Files(_) => None,
        }
    }

    pub(super) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.presented.clone());
        Ok(Arc::new(config).into())
    }

    pub(super) async fn follow(self: Arc<Self>) {
        let reload = || {
            if let Err(error) = self.reload() {
                tracing::warn!("keeping the webhook's certificate: {error:#}");
            }
        };
        match &self.source {
            Source::Files(files) => {
                let mut watch = FileWatch::default();
                files.iter().for_each(|file| watch.track(file));
                loop {
                    reload();
                    watch.changed().await;
                    watch.settled().await;
                }
            }
            Source::Secret(secret) => {
                let mut changes = secret.store.changes();
                loop {
                    reload();
                    let _ = changes.changed().await;
                }
            }
        }
    }

    pub(super) fn reload(&self) -> anyhow::Result<()> {
        let (material, origin) = match &self.source {
            Source::Files(files) => {
                let [chain, key, bundle] = files.each_ref().map(|file| {
                    crate::files::read(file).context(format!("cannot read {}", file.display()))
                });
                let origin = format!("{} with {}", files[0].display(), files[1].display());
                ([chain?, key?, bundle?], origin)
            }
            Source::Secret(secret) => match secret.material() {
                Some(material) => (material, secret.target.to_string()),
                None => return Ok(()),
            },
        };
        let [chain, key, bundle] = material;
        let certified =
            certificates::certified(&chain, &key).context(format!("cannot use {origin}"))?;
        check_authority(&bundle).context(format!("the CA for {origin}"))?;
        let before = self.presented.0.lock().replace(certified.clone());
        if before.is_none_or(|before| before.cert != certified.cert) {
            tracing::info!("the webhook has a new certificate from {origin}");
        }
        self.bundle.send_if_modified(|known| std::mem::replace(known, bundle.clone()) != bundle);
        Ok(())
    }
}
