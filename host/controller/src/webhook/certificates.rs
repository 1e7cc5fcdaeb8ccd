//! The self-managed certificate, in a Secret that all replicas share.
//!
//! The Secret holds the next certificate beside the current one, and the API server trusts both and
//! the previous. Say that A is served and B is next. A renewal serves B, makes C the next, and has
//! the API server trust A, B and C. So no call fails, whichever replica switches first.

use crate::cluster::{Store, Whole};
use anyhow::{anyhow, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

// The keys of the Secret's data. Times are in seconds since 1970.
const CA_BUNDLE: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const NEXT_CERTIFICATE: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const HOST: &str = "host";
const RENEW_AT: &str = "renew-at";
const NEXT_USABLE_UNTIL: &str = "next-usable-until";

pub type SecretData = BTreeMap<String, ByteString>;

pub struct SharedSecret {
    pub namespace: String,
    pub name: String,
    pub store: Arc<Store<Whole<Secret>>>,
    /// The name that the certificates are for.
    pub host: String,
    /// How long each certificate is served.
    pub period: Duration,
}

/// A certificate and its key, in PEM.
pub struct KeyPair {
    /// With its chain, if it has one.
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// What the webhook presents, and the bundle that the API server must trust for it, in PEM.
pub struct TlsMaterial {
    pub pair: KeyPair,
    pub ca_bundle: Vec<u8>,
}

impl SharedSecret {
    /// `None` if the Secret lacks any of it.
    pub fn material(&self) -> Option<TlsMaterial> {
        let data = self.data();
        let pair = pair_in(&data, CERTIFICATE, KEY)?;
        Some(TlsMaterial { pair, ca_bundle: bytes_in(&data, CA_BUNDLE)? })
    }

    /// Whether it is for this host and its time has come, as against being damaged.
    pub fn is_due(&self) -> bool {
        self.time_in(&self.data(), RENEW_AT).is_some_and(|time| since_epoch() >= time)
    }

    /// The data that the Secret should have instead, if it is due, damaged or for another host.
    pub fn renewal(&self) -> anyhow::Result<Option<SecretData>> {
        let data = self.data();
        let now = since_epoch();
        let is_before = |key| self.time_in(&data, key).is_some_and(|time| now < time);
        let current = pair_in(&data, CERTIFICATE, KEY).filter(KeyPair::is_usable);
        let next = pair_in(&data, NEXT_CERTIFICATE, NEXT_KEY).filter(KeyPair::is_usable);
        let is_whole = current.is_some() && next.is_some() && data.contains_key(CA_BUNDLE);
        if is_whole && is_before(RENEW_AT) {
            return Ok(None);
        }

        let new_current = match next {
            Some(next) if is_before(NEXT_USABLE_UNTIL) => next,
            _ => self.issue()?,
        };
        let new_next = self.issue()?;
        let mut ca_bundle = current.map(|pair| pair.certificate).unwrap_or_default();
        ca_bundle.extend(&new_current.certificate);
        ca_bundle.extend(&new_next.certificate);

        let time_after = |periods: u32| (now + self.period * periods).as_secs().to_string();
        let entries = [
            (CA_BUNDLE, ca_bundle),
            (CERTIFICATE, new_current.certificate),
            (KEY, new_current.key),
            (NEXT_CERTIFICATE, new_next.certificate),
            (NEXT_KEY, new_next.key),
            (HOST, self.host.clone().into_bytes()),
            (RENEW_AT, time_after(1).into_bytes()),
            (NEXT_USABLE_UNTIL, time_after(2).into_bytes()),
        ];
        Ok(Some(entries.map(|(key, bytes)| (key.to_owned(), ByteString(bytes))).into()))
    }

    /// Valid for two periods of waiting, one of serving and one to spare, with a day for skew.
    fn issue(&self) -> anyhow::Result<KeyPair> {
        let mut parameters = rcgen::CertificateParams::new([self.host.clone()])?;
        let now = rcgen::date_time_ymd(1970, 1, 1) + since_epoch();
        parameters.not_before = now - DAY;
        parameters.not_after = now + self.period * 4 + DAY;
        parameters.distinguished_name.push(rcgen::DnType::CommonName, "sakeeper webhook");
        let key = rcgen::KeyPair::generate()?;
        let certificate = parameters.self_signed(&key)?;
        Ok(KeyPair {
            certificate: certificate.pem().into_bytes(),
            key: key.serialize_pem().into_bytes(),
        })
    }

    /// Empty if there is no such Secret.
    fn data(&self) -> SecretData {
        self.store.only().and_then(|secret| secret.object.data.clone()).unwrap_or_default()
    }

    /// `None` also if the Secret was made for another host, since its times then mean nothing.
    fn time_in(&self, data: &SecretData, key: &str) -> Option<Duration> {
        if bytes_in(data, HOST)? != self.host.as_bytes() {
            return None;
        }
        let text = String::from_utf8(bytes_in(data, key)?).ok()?;
        Some(Duration::from_secs(text.parse().ok()?))
    }
}

impl fmt::Display for SharedSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "secrets {:?} in namespace {:?}", self.name, self.namespace)
    }
}

impl KeyPair {
    /// Fails unless the key is the certificate's. The errors quote nothing from the key.
    pub fn certified_key(&self) -> anyhow::Result<Arc<CertifiedKey>> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.certificate).collect();
        let chain = chain.unwrap_or_default();
        ensure!(!chain.is_empty(), "there is no certificate in PEM");
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| anyhow!("there is no private key in PEM"))?;
        Ok(Arc::new(CertifiedKey::from_der(chain, key, &default_provider())?))
    }

    fn is_usable(&self) -> bool {
        self.certified_key().is_ok()
    }
}

fn pair_in(data: &SecretData, certificate: &str, key: &str) -> Option<KeyPair> {
    Some(KeyPair { certificate: bytes_in(data, certificate)?, key: bytes_in(data, key)? })
}

fn bytes_in(data: &SecretData, key: &str) -> Option<Vec<u8>> {
    let ByteString(bytes) = data.get(key)?;
    Some(bytes.clone())
}

fn since_epoch() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
