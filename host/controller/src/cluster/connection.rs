//! kube's own client, with its pool of connections. It is replaced whole to drop the pool, or to
//! present a new client certificate.

use super::error::{Failure, causes};
use super::exec_plugin::ClientCertificate;
use base64::prelude::*;
use parking_lot::Mutex;
use sakeeper_engine::model::with_causes;
use std::time::Duration;
use tokio::time::Instant;

pub struct Connection {
    pub config: kube::Config,
    current: Mutex<Current>,
}

struct Current {
    client: kube::Client,
    /// The exec plugin's certificate that the client was built with.
    certificate: Option<ClientCertificate>,
    reconnected_at: Instant,
}

impl Connection {
    pub fn new(config: kube::Config) -> kube::Result<Self> {
        let client = build(&config, None)?;
        let current = Current { client, certificate: None, reconnected_at: Instant::now() };
        Ok(Self { config, current: Mutex::new(current) })
    }

    pub fn client(&self) -> kube::Client {
        self.current.lock().client.clone()
    }

    pub fn use_certificate(&self, certificate: Option<&ClientCertificate>) -> Result<(), Failure> {
        let mut current = self.current.lock();
        if current.certificate.as_ref() != certificate {
            current.client = build(&self.config, certificate)
                .map_err(|error| Failure::NoCredentials(with_causes(&error)))?;
            current.certificate = certificate.cloned();
        }
        Ok(())
    }

    /// Drops the pooled connections and reads certificate files again, at most once a second.
    pub fn reconnect(&self) {
        let mut current = self.current.lock();
        if current.reconnected_at.elapsed() < Duration::from_secs(1) {
            return;
        }
        current.reconnected_at = Instant::now();
        if let Ok(client) = build(&self.config, current.certificate.as_ref()) {
            current.client = client;
        }
    }

    /// Where one connection has gone silent, the idle ones in the pool probably have too.
    pub fn went_silent(&self, after: Duration) -> Failure {
        self.reconnect();
        Failure::Silent { server: self.server(), after }
    }

    pub fn unreachable(&self, error: &kube::Error) -> Failure {
        let root_cause = causes(error).last().unwrap_or(error);
        Failure::Unreachable { server: self.server(), cause: with_causes(root_cause) }
    }

    fn server(&self) -> String {
        self.config.cluster_url.to_string().trim_end_matches('/').to_owned()
    }
}

fn build(
    config: &kube::Config,
    certificate: Option<&ClientCertificate>,
) -> kube::Result<kube::Client> {
    let mut config = config.clone();
    if let Some(ClientCertificate { chain, key }) = certificate {
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    config.try_into()
}
