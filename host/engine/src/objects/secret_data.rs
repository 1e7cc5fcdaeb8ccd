//! What is in a Secret. Nothing here can be printed: it has no `Debug`, and no `Display`.

use crate::model::{Meta, Metadata, Trimmed};
use aws_lc_rs::digest::{SHA256, digest};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Whoever holds one acts as the account, and a copy would be filled in for a local account.
const TOKEN: &str = "kubernetes.io/service-account-token";

/// Stands for one value, so that a copy's data is not kept. It never leaves this process.
#[derive(Clone, Copy, PartialEq)]
pub struct Digest([u8; 32]);

impl Digest {
    fn of(base64: &str) -> Self {
        Self(digest(&SHA256, base64.as_bytes()).as_ref().try_into().unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Base64)
    }
}

struct Base64;

impl Visitor<'_> for Base64 {
    type Value = Digest;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("base64")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Digest, E> {
        Ok(Digest::of(text))
    }

    // An empty value may come as null.
    fn visit_unit<E: Error>(self) -> Result<Digest, E> {
        Ok(Digest::of(""))
    }
}

/// A Secret's type, and a digest of each of its values.
#[derive(Clone, Default, PartialEq)]
pub struct Outline {
    pub r#type: String,
    /// Sorted by key.
    pub keys: Vec<(String, Digest)>,
}

#[derive(Clone, Deserialize)]
pub struct SecretWire<V> {
    pub metadata: Metadata,
    #[serde(default)]
    pub r#type: String,
    pub data: Option<BTreeMap<String, V>>,
    pub immutable: Option<bool>,
}

/// The Secret that copies are made from. It is the only one whose data is kept.
pub struct SourceSecret {
    pub meta: Meta,
    pub outline: Arc<Outline>,
    data: BTreeMap<String, String>,
}

impl Trimmed for SourceSecret {
    type Wire = SecretWire<Option<String>>;

    fn metadata(wire: &Self::Wire) -> &Metadata {
        &wire.metadata
    }

    fn trim(SecretWire { mut metadata, r#type, data, .. }: Self::Wire) -> Option<Self> {
        let data = data.filter(|_| r#type != TOKEN).into_iter().flatten();
        let data = BTreeMap::from_iter(data.map(|(key, value)| (key, value.unwrap_or_default())));
        let keys = data.iter().map(|(key, value)| (key.clone(), Digest::of(value))).collect();
        Some(Self { meta: metadata.take_meta(), outline: Outline { r#type, keys }.into(), data })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl SourceSecret {
    /// In bytes, as it is sent.
    pub fn size(&self) -> usize {
        self.data.iter().map(|(key, value)| key.len() + value.len() + 6).sum()
    }

    /// Why it must not be copied, if it must not.
    pub fn fault(&self) -> Option<&'static str> {
        if self.outline.r#type == TOKEN {
            Some("is a ServiceAccount's token, which is never copied")
        } else if self.data.is_empty() {
            // Tools that fill Secrets in often create them empty first.
            Some("has no keys; its copies stay as they are until it has some")
        } else {
            None
        }
    }

    /// The body as it is sent. Until then its `data` has only the keys, so that no plan has values.
    /// A key that the source lacks becomes null, which removes it.
    pub fn fill_in(&self, body: &Value) -> String {
        #[derive(Serialize)]
        struct Filled<'a> {
            #[serde(flatten)]
            rest: BTreeMap<&'a String, &'a Value>,
            data: BTreeMap<&'a String, Option<&'a String>>,
        }
        let rest = body.as_object().into_iter().flatten().filter(|(field, _)| *field != "data");
        let keys = body["data"].as_object().into_iter().flatten();
        let data = keys.map(|(key, _)| (key, self.data.get(key))).collect();
        let filled = Filled { rest: rest.collect(), data };
        let mut text = Vec::with_capacity(self.size() + 2000);
        // Writing strings to memory cannot fail.
        let _ = serde_json::to_writer(&mut text, &filled);
        String::from_utf8(text).unwrap_or_default()
    }
}
