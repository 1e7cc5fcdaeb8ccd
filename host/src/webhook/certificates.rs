//! The self-managed certificate, in a Secret that all replicas share.
//!
//! The Secret holds the next certificate beside the current one, and the API server trusts both and
//! the previous. At a renewal, replicas therefore switch to one that is already trusted.

use crate::cluster::{Store, Target};
use crate::model::Whole;
use anyhow::anyhow;
use base64::prelude::*;
use k8s_openapi::ByteString;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct SharedSecret {
    pub target: Target,
    pub store: Arc<Store<Whole>>,
    pub host: String,
    pub period: Duration,
}

/// A certificate and its key, in PEM.
type Pair = [Vec<u8>; 2];

impl SharedSecret {
    /// The current certificate, its key, and the bundle to trust.
    pub fn material(&self) -> Option<[Vec<u8>; 3]> {
        Some([self.field("tls.crt")?, self.field("tls.key")?, self.field("ca.crt")?])
    }

    /// Whether it is for this host and its time has come, as against being damaged.
    pub fn is_due(&self) -> bool {
        let time =
            self.field("renew-at").and_then(|time| String::from_utf8(time).ok()?.parse().ok());
        self.field("host").is_some_and(|host| host == self.host.as_bytes())
            && time.is_some_and(|time| UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() >= time)
    }

    /// The data that the Secret should have instead, if it is due, damaged or for another host.
    pub fn renewal(&self) -> anyhow::Result<Option<BTreeMap<String, ByteString>>> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let number =
            |key| String::from_utf8(self.field(key)?).ok()?.parse().ok().map(Duration::from_secs);
        let is_for_us = self.field("host").is_some_and(|host| host == self.host.as_bytes());
        let is_before = |key| is_for_us && number(key).is_some_and(|time| now < time);
        let (current, next) = (self.pair("tls"), self.pair("next"));
        let is_whole = current.is_some() && next.is_some() && self.field("ca.crt").is_some();
        if is_whole && is_before("renew-at") {
            return Ok(None);
        }
        let promoted = next.filter(|_| is_before("next-usable-until"));
        let promoted = promoted.map_or_else(|| self.issue(), Ok)?;
        let ([certificate, key], [next_certificate, next_key]) = (promoted, self.issue()?);
        let previous = current.map(|[certificate, _]| certificate).unwrap_or_default();
        let after = |periods: u32| (now + self.period * periods).as_secs().to_string().into_bytes();
        let data = [
            ("ca.crt", [&previous[..], &certificate, &next_certificate].concat()),
            ("tls.crt", certificate),
            ("tls.key", key),
            ("next.crt", next_certificate),
            ("next.key", next_key),
            ("host", self.host.clone().into_bytes()),
            ("renew-at", after(1)),
            ("next-usable-until", after(2)),
        ];
        Ok(Some(data.map(|(key, bytes)| (key.to_owned(), ByteString(bytes))).into()))
    }

    /// Valid for two periods of waiting, one of serving and one to spare, with a day for skew.
    fn issue(&self) -> anyhow::Result<Pair> {
        let mut parameters = rcgen::CertificateParams::new([self.host.clone()])?;
        let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
        parameters.not_before = now - DAY;
        parameters.not_after = now + self.period * 4 + DAY;
        parameters.distinguished_name.push(rcgen::DnType::CommonName, "sakeeper webhook");
        let key = rcgen::KeyPair::generate()?;
        Ok([parameters.self_signed(&key)?.pem().into_bytes(), key.serialize_pem().into_bytes()])
    }

    fn pair(&self, stem: &str) -> Option<Pair> {
        let pair = [self.field(&format!("{stem}.crt"))?, self.field(&format!("{stem}.key"))?];
        certified(&pair[0], &pair[1]).is_ok().then_some(pair)
    }

    fn field(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.store.only()?.json["data"][key].as_str()?).ok()
    }
}

/// Fails unless the key is the certificate's. The errors quote nothing from the key.
pub fn certified(chain: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
    let chain = chain.unwrap_or_default();
    anyhow::ensure!(!chain.is_empty(), "there is no certificate in PEM");
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| anyhow!("there is no private key in PEM"))?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &default_provider())?))
}
