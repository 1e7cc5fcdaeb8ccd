//! What is in a Secret. Nothing here can be printed: it has no `Debug`, and no `Display`.

use super::quoted_value::Spellings;
use crate::model::limits::{is_too_long, shortened};
use crate::model::tool_marks::without_tool_marks;
use crate::model::{Meta, Metadata, OwnMetadata, Trimmed};
use aws_lc_rs::digest::{Context, SHA256, digest};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Whoever holds one acts as the account, and a copy would be filled in for a local account.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

/// The server refuses a Secret of one of these types unless it has all these keys.
const REQUIRED_KEYS: [(&str, &[&str]); 4] = [
    ("kubernetes.io/tls", &["tls.crt", "tls.key"]),
    ("kubernetes.io/dockerconfigjson", &[".dockerconfigjson"]),
    ("kubernetes.io/dockercfg", &[".dockercfg"]),
    ("kubernetes.io/ssh-auth", &["ssh-privatekey"]),
];
/// One of this type needs `username` or `password`.
const BASIC_AUTH_TYPE: &str = "kubernetes.io/basic-auth";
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
    /// What `copyMetadata` takes.
    pub metadata: OwnMetadata,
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
        let mut metadata = without_tool_marks(&wire.metadata);
        // Some tools keep the whole manifest in an annotation, and with it the keys that stay behind.
        let annotations = &wire.metadata.annotations;
        for (key, value) in &data {
            let spellings = Spellings::of_base64(key, value);
            let has_it = |text: &String| spellings.are_in(text);
            metadata.annotations.retain(|name| !annotations.get(name).is_some_and(has_it));
        }
        Some(Self::new(wire.metadata.take_meta(), wire.r#type, metadata, data))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl SourceSecret {
    fn new(
        meta: Meta,
        r#type: String,
        metadata: OwnMetadata,
        data: BTreeMap<String, String>,
    ) -> Self {
        let keys = data.iter().map(|(key, value)| (key.clone(), Digest::of(value))).collect();
        Self { meta, outline: Arc::new(Outline::new(r#type, keys)), metadata, data }
    }

    /// With those of these keys that it has. It is `Opaque` if its own type needs another.
    pub fn with_only(&self, keys: &[String]) -> Self {
        let mut data = BTreeMap::new();
        for (key, value) in keys.iter().filter_map(|key| self.data.get_key_value(key)) {
            data.insert(key.clone(), value.clone());
        }
        let own_type = self.outline.r#type.as_str();
        let has = |key: &&str| data.contains_key(*key);
        let fits_its_type = match REQUIRED_KEYS.iter().find(|(name, _)| *name == own_type) {
            Some((_, required)) => required.iter().all(has),
            None => own_type != BASIC_AUTH_TYPE || ["username", "password"].iter().any(has),
        };
        let r#type = if fits_its_type { own_type } else { "Opaque" };
        Self::new(self.meta.clone(), r#type.to_owned(), self.metadata.clone(), data)
    }

    /// In bytes, as it is sent.
    pub fn size(&self) -> usize {
        self.data.iter().map(|(key, value)| key.len() + value.len() + JSON_BYTES_PER_KEY).sum()
    }

    pub fn is_token(&self) -> bool {
        self.outline.r#type == TOKEN_TYPE
    }

    /// A token has none here.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.keys()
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
