//! What goes into a token Secret: a legacy token, and the cluster's CA.

use super::signer::Signer;
use crate::certificate_authority::check_authority;
use anyhow::Context;
use base64::prelude::*;
use pem::{EncodeConfig, LineEnding, Pem};
use sakeeper_modules::files;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct TokenOptions {
    pub service_account_private_key_file: Option<PathBuf>,
    pub root_ca_file: Option<PathBuf>,
}

pub struct Issuer {
    signer: Signer,
    /// `ca.crt` in base64. Empty: leave it alone.
    pub(super) authority: String,
}

impl TokenOptions {
    /// `None` if there is no key. `trusted` are the kubeconfig's certificates, in DER.
    pub fn issuer(&self, trusted: &[Vec<u8>]) -> anyhow::Result<Option<Issuer>> {
        let Some(key_file) = &self.service_account_private_key_file else { return Ok(None) };
        let signer = read_signer(key_file)
            .context(format!("--service-account-private-key-file {}", key_file.display()))?;
        let authority = match &self.root_ca_file {
            Some(file) => {
                read_authority(file).context(format!("--root-ca-file {}", file.display()))?
            }
            None => certificates_as_pem(trusted),
        };
        Ok(Some(Issuer { signer, authority: BASE64_STANDARD.encode(authority) }))
    }
}

fn read_signer(file: &Path) -> anyhow::Result<Signer> {
    Signer::from_pem(&files::read(file)?)
}

fn read_authority(file: &Path) -> anyhow::Result<Vec<u8>> {
    let bundle = files::read(file)?;
    check_authority(&bundle)?;
    Ok(bundle)
}

fn certificates_as_pem(certificates: &[Vec<u8>]) -> Vec<u8> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let mut bundle = String::new();
    for der in certificates {
        bundle.push_str(&pem::encode_config(&Pem::new("CERTIFICATE", der.clone()), config));
    }
    bundle.into_bytes()
}

impl Issuer {
    pub(super) fn token(
        &self,
        namespace: &str,
        account: &str,
        account_uid: &str,
        secret: &str,
    ) -> anyhow::Result<String> {
        self.signer.sign(&json!({
            "iss": "kubernetes/serviceaccount",
            "sub": format!("system:serviceaccount:{namespace}:{account}"),
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": account,
            "kubernetes.io/serviceaccount/service-account.uid": account_uid,
        }))
    }
}
