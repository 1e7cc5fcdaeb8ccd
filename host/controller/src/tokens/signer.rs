//! Signs JSON Web Tokens.
//!
//! It is done here directly, because the JWT libraries lack ES512 or need the `rsa` crate, which has
//! a timing advisory.

use anyhow::{Context, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair};
use base64::prelude::*;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

pub struct Signer {
    key: Key,
    /// Every token's header, encoded.
    header: String,
}

enum Key {
    Rsa(RsaKeyPair),
    Ecdsa { pair: EcdsaKeyPair, algorithm: &'static str },
}

impl Signer {
    /// The errors quote nothing from the key.
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        let key = Key::from_pem(pem).ok_or_else(|| {
            anyhow!(
                "it has no unencrypted RSA (2048 bits or more) or P-256, P-384 or P-521 key in PEM"
            )
        })?;
        let key_id = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, &key.public_key_der()?));
        let header = json!({"alg": key.algorithm(), "kid": key_id});
        Ok(Self { key, header: BASE64_URL_SAFE_NO_PAD.encode(header.to_string()) })
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &Value) -> anyhow::Result<String> {
        let payload = BASE64_URL_SAFE_NO_PAD.encode(claims.to_string());
        let message = format!("{}.{payload}", self.header);
        let signature = self.key.sign(message.as_bytes()).context("cannot sign a token")?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl Key {
    fn from_pem(pem: &[u8]) -> Option<Self> {
        let private_key = PrivateKeyDer::from_pem_slice(pem).ok()?;
        let der = private_key.secret_der();
        if let Ok(pair) = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)) {
            return Some(Self::Rsa(pair));
        }
        let curves = [
            ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            ("ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
        ];
        for (algorithm, curve) in curves {
            if let Ok(pair) = EcdsaKeyPair::from_private_key_der(curve, der) {
                return Some(Self::Ecdsa { pair, algorithm });
            }
        }
        None
    }

    /// As a token's header names it.
    fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RS256",
            Self::Ecdsa { algorithm, .. } => algorithm,
        }
    }

    fn public_key_der(&self) -> Result<Vec<u8>, Unspecified> {
        let der = match self {
            Self::Rsa(pair) => pair.public_key().as_der()?.as_ref().to_vec(),
            Self::Ecdsa { pair, .. } => pair.public_key().as_der()?.as_ref().to_vec(),
        };
        Ok(der)
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Unspecified> {
        let random = SystemRandom::new();
        match self {
            Self::Rsa(pair) => {
                let mut bytes = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut bytes)?;
                Ok(bytes)
            }
            Self::Ecdsa { pair, .. } => Ok(pair.sign(&random, message)?.as_ref().to_vec()),
        }
    }
}
