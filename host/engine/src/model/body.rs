//! The part of a manifest that is sakeeper's whole: all but `apiVersion`, `kind`, `metadata` and `status`.

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The top-level fields that are not in a body.
pub const OUTSIDE_BODY: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// It is kept as text, which takes a small part of the memory of parsed JSON.
#[derive(Clone, Debug)]
pub struct Body {
    /// With its keys sorted.
    json: Arc<RawValue>,
    digest: BodyDigest,
}

/// Half of a SHA-256, because a tenant must not be able to find a second body with the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{:032x}", u128::from_be_bytes(*_0))]
pub struct BodyDigest([u8; 16]);

impl Body {
    /// Takes a whole manifest, or just its body.
    pub fn new(mut fields: Map<String, Value>) -> Self {
        // The server spells a Role without rules as `rules: null`.
        fields.retain(|name, value| !OUTSIDE_BODY.contains(&name.as_str()) && !value.is_null());
        let mut fields = Value::Object(fields);
        fields.sort_all_objects();
        // A `Value` always serializes.
        Self::of_text(serde_json::value::to_raw_value(&fields).unwrap_or_default())
    }

    pub(crate) fn of_text(json: Box<RawValue>) -> Self {
        let sha256 = digest(&SHA256, json.get().as_bytes());
        let first_half = sha256.as_ref().first_chunk().copied().unwrap_or_default();
        Self { json: json.into(), digest: BodyDigest(first_half) }
    }

    /// Empty for one that is nested too deeply to parse.
    pub fn fields(&self) -> Map<String, Value> {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    pub fn digest(&self) -> BodyDigest {
        self.digest
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.json.get().len()
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::new(Map::new())
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Hash for Body {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.digest.hash(hasher);
    }
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::of_text)
    }
}

impl Serialize for BodyDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for BodyDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = String::deserialize(deserializer)?;
        let number = u128::from_str_radix(&hex, 16).map_err(serde::de::Error::custom)?;
        Ok(Self(number.to_be_bytes()))
    }
}
