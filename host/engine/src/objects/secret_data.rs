//! What is in a Secret. Nothing here can be printed: it has no `Debug`, and no `Display`.

use crate::model::limits::{is_too_long, shortened};
use crate::model::{Meta, Metadata, Trimmed};
use aws_lc_rs::digest::{Context, SHA256, digest};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Whoever holds one acts as the account, and a copy would be filled in for a local account.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

/// The quotes, colon and comma around one key and its value.
const JSON_BYTES_PER_KEY: usize = 6;
/// A guess at the size of a body without its data.
const METADATA_BYTES: usize = 2000;

/// Stands for one value, so that a copy's data is not kept. It never leaves this process.
#[derive(Clone, Copy, PartialEq)]
pub struct Digest([u8; 32]);

impl Digest {
    fn of(base64: &str) -> Self {
        let sha256 = digest(&SHA256, base64.as_bytes());
        Self(sha256.as_ref().try_into().unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DigestVisitor)
    }
}

struct DigestVisitor;

impl Visitor<'_> for DigestVisitor {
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
    /// Of all keys and values together, if they are too many to cache for a copy.
    summary: Option<Digest>,
}

impl Outline {
    fn new(r#type: String, keys: Vec<(String, Digest)>) -> Self {
        let mut summary = None;
        if is_too_long(keys.iter().map(|(key, _)| key.len())) {
            let mut context = Context::new(&SHA256);
            for (key, Digest(value)) in &keys {
                context.update(&key.len().to_le_bytes());
                context.update(key.as_bytes());
                context.update(value);
            }
            summary = Some(Digest(context.finish().as_ref().try_into().unwrap_or_default()));
        }
        Self { r#type, keys, summary }
    }

    /// A tenant can write to a copy, so of one with too many keys only the summary is kept.
    pub(crate) fn of_copy(r#type: String, keys: Vec<(String, Digest)>) -> Self {
        let mut outline = Self::new(shortened(r#type), keys);
        if outline.has_too_many_keys() {
            outline.keys = Vec::new();
        }
        outline
    }

    pub(crate) fn has_too_many_keys(&self) -> bool {
        self.summary.is_some()
    }

    pub(crate) fn has_the_data_of(&self, other: &Self) -> bool {
        self.summary == other.summary && (self.has_too_many_keys() || self.keys == other.keys)
    }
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

    fn trim(mut wire: Self::Wire) -> Option<Self> {
        let mut data = BTreeMap::new();
        // A token is never copied, so it is not kept in memory either.
        if wire.r#type != TOKEN_TYPE {
            for (key, value) in wire.data.unwrap_or_default() {
                data.insert(key, value.unwrap_or_default());
            }
        }
        let keys = data.iter().map(|(key, value)| (key.clone(), Digest::of(value))).collect();
        let outline = Arc::new(Outline::new(wire.r#type, keys));
        Some(Self { meta: wire.metadata.take_meta(), outline, data })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl SourceSecret {
    /// In bytes, as it is sent.
    pub fn size(&self) -> usize {
        self.data.iter().map(|(key, value)| key.len() + value.len() + JSON_BYTES_PER_KEY).sum()
    }

    /// Why it must not be copied, if it must not.
    pub fn fault(&self) -> Option<&'static str> {
        if self.outline.r#type == TOKEN_TYPE {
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
        let mut filled = FilledBody::default();
        if let Some(fields) = body.as_object() {
            filled.other_fields = fields.iter().filter(|(name, _)| *name != "data").collect();
        }
        if let Some(data) = body["data"].as_object() {
            filled.data = data.keys().map(|key| (key, self.data.get(key))).collect();
        }
        let mut text = Vec::with_capacity(self.size() + METADATA_BYTES);
        // Writing strings to memory cannot fail.
        let _ = serde_json::to_writer(&mut text, &filled);
        String::from_utf8(text).unwrap_or_default()
    }
}

/// It borrows the values, so that they are copied only into the text that is sent.
#[derive(Default, Serialize)]
struct FilledBody<'a> {
    #[serde(flatten)]
    other_fields: BTreeMap<&'a String, &'a Value>,
    data: BTreeMap<&'a String, Option<&'a String>>,
}
