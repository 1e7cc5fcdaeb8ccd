//! The check on a CA bundle that we publish, in token Secrets or in webhook configurations.

use anyhow::ensure;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Many can read a published bundle, so a file that also holds a key must not slip through.
pub fn check_authority(pem: &[u8]) -> anyhow::Result<()> {
    ensure!(CertificateDer::from_pem_slice(pem).is_ok(), "it has no certificate in PEM");
    ensure!(PrivateKeyDer::from_pem_slice(pem).is_err(), "it has a private key; remove that");
    Ok(())
}
