//! Legacy tokens. Signed here directly, because JWT libraries lack ES512 or need the `rsa` crate,
//! which has a timing advisory.

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair};
use base64::prelude::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct TokenOptions {
    pub service_account_private_key_file: Option<PathBuf>,
    pub root_ca_file: Option<PathBuf>,
}

pub struct Issuer {
    key: Key,
    /// The token's header, encoded.
    header: String,
    /// `ca.crt` in base64. Empty: leave it alone.
    pub(super) authority: String,
}

enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
}

impl TokenOptions {
    /// `trusted` are the kubeconfig's certificates, in DER.
    pub fn issuer(&self, trusted: &[Vec<u8>]) -> anyhow::Result<Option<Issuer>> {
        let Some(file) = &self.service_account_private_key_file else { return Ok(None) };
        let (key, header) = read_key(file)
            .context(format!("--service-account-private-key-file {}", file.display()))?;
        let authority = match &self.root_ca_file {
            Some(file) => {
                let flag = format!("--root-ca-file {}", file.display());
                let pem = crate::files::read(file).context(flag.clone())?;
                check_authority(&pem).context(flag).map(|()| pem)?
            }
            None => {
                let blocks = trusted.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone()));
                let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
                blocks.flat_map(|block| pem::encode_config(&block, unix).into_bytes()).collect()
            }
        };
        Ok(Some(Issuer { key, header, authority: BASE64_STANDARD.encode(authority) }))
    }
}

/// A trust bundle is published, so a file that also holds a key must not slip through.
pub fn check_authority(pem: &[u8]) -> anyhow::Result<()> {
    ensure!(CertificateDer::from_pem_slice(pem).is_ok(), "it has no certificate in PEM");
    ensure!(PrivateKeyDer::from_pem_slice(pem).is_err(), "it has a private key; remove that");
    Ok(())
}

/// The errors quote nothing from the file.
fn read_key(file: &Path) -> anyhow::Result<(Key, String)> {
    let unusable = || {
        anyhow!("it has no unencrypted RSA (2048 bits or more) or P-256, P-384 or P-521 key in PEM")
    };
    let der = PrivateKeyDer::from_pem_slice(&crate::files::read(file)?).map_err(|_| unusable())?;
    let der = der.secret_der();
    let (key, algorithm, public) =
        if let Ok(key) = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)) {
            let public = key.public_key().as_der()?;
            (Key::Rsa(key), "RS256", public.as_ref().to_vec())
        } else {
            let curves = [
                ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
                ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
                ("ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
            ];
            let on_curve =
                |(name, curve)| Some((name, EcdsaKeyPair::from_private_key_der(curve, der).ok()?));
            let (name, key) = curves.into_iter().find_map(on_curve).ok_or_else(unusable)?;
            let public = key.public_key().as_der()?;
            (Key::Ecdsa(key), name, public.as_ref().to_vec())
        };
    let header =
        json!({"alg": algorithm, "kid": BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &public))});
    Ok((key, BASE64_URL_SAFE_NO_PAD.encode(header.to_string())))
}

impl Issuer {
    pub(super) fn token(
        &self,
        namespace: &str,
        account: &str,
        uid: &str,
        secret: &str,
    ) -> anyhow::Result<String> {
        let claims = json!({
            "iss": "kubernetes/serviceaccount",
            "sub": format!("system:serviceaccount:{namespace}:{account}"),
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": account,
            "kubernetes.io/serviceaccount/service-account.uid": uid,
        });
        let signed =
            format!("{}.{}", self.header, BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let random = SystemRandom::new();
        let signature = match &self.key {
            Key::Ecdsa(key) => {
                key.sign(&random, signed.as_bytes()).map(|bytes| bytes.as_ref().to_vec())
            }
            Key::Rsa(key) => {
                let mut bytes = vec![0; key.public_modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut bytes)
                    .map(|()| bytes)
            }
        };
        let signature = signature.context("cannot sign a token")?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
