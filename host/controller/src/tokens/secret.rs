//! A token Secret as it is cached.

use super::issuer::Issuer;
use base64::prelude::*;
use sakeeper_engine::model::{Meta, Metadata, StringMap, Trimmed, digest};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// What a token Secret lacks. The token itself is never kept.
#[derive(Clone)]
pub struct TokenSecret {
    pub meta: Meta,
    /// The name of the ServiceAccount that it is for.
    pub account: String,
    /// Empty until it is filled in.
    account_uid: String,
    has_token: bool,
    has_namespace: bool,
    /// Of `ca.crt`, as base64 text.
    authority_digest: String,
}

#[derive(Clone, Deserialize)]
pub struct SecretWire {
    metadata: Metadata,
    #[serde(default)]
    data: StringMap,
}

impl Trimmed for TokenSecret {
    type Wire = SecretWire;

    fn metadata(wire: &SecretWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(SecretWire { mut metadata, data }: SecretWire) -> Option<Self> {
        let value = |key| data.get(key).map_or("", String::as_str);
        Some(Self {
            account: metadata.annotations.get(ACCOUNT_NAME)?.clone(),
            account_uid: metadata.annotations.get(ACCOUNT_UID).cloned().unwrap_or_default(),
            has_token: !value("token").is_empty(),
            has_namespace: !value("namespace").is_empty(),
            authority_digest: digest(value("ca.crt").as_bytes()),
            meta: metadata.take_meta(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl TokenSecret {
    /// False if it was filled in for an earlier account of the same name.
    pub fn belongs_to(&self, account_uid: &str) -> bool {
        self.account_uid.is_empty() || self.account_uid == account_uid
    }

    /// The merge patch that adds what the Secret lacks, if it lacks anything.
    pub fn patch_to_fill_in(
        &self,
        namespace: &str,
        account_uid: &str,
        issuer: &Issuer,
    ) -> anyhow::Result<Option<Value>> {
        let mut data = Map::new();
        if !self.has_token {
            let token = issuer.token(namespace, &self.account, account_uid, &self.meta.name)?;
            data.insert("token".into(), BASE64_STANDARD.encode(token).into());
        }
        if !self.has_namespace {
            data.insert("namespace".into(), BASE64_STANDARD.encode(namespace).into());
        }
        if !issuer.authority.is_empty()
            && digest(issuer.authority.as_bytes()) != self.authority_digest
        {
            data.insert("ca.crt".into(), issuer.authority.clone().into());
        }
        if data.is_empty() {
            return Ok(None);
        }
        Ok(Some(json!({"metadata": {"annotations": {ACCOUNT_UID: account_uid}}, "data": data})))
    }
}
