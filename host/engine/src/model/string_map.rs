//! A small map for labels and annotations.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt;

/// Labels or annotations. A sorted list, because a `BTreeMap` costs half a kilobyte for one entry
/// and every cached object has two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StringMap(Vec<(String, String)>);

impl StringMap {
    pub fn get(&self, key: &str) -> Option<&String> {
        let index = self.position(key).ok()?;
        let (_, value) = &self.0[index];
        Some(value)
    }

    /// Sets the key, or removes it for `None`, and returns what was there. It moves all later
    /// entries, so for many keys there is `set_all`.
    pub fn set(&mut self, key: &str, value: Option<String>) -> Option<String> {
        match (self.position(key), value) {
            (Ok(index), Some(value)) => {
                let (_, stored) = &mut self.0[index];
                Some(std::mem::replace(stored, value))
            }
            (Ok(index), None) => {
                let (_, old) = self.0.remove(index);
                self.0.shrink_to_fit();
                Some(old)
            }
            (Err(index), Some(value)) => {
                self.0.insert(index, (key.to_owned(), value));
                None
            }
            (Err(_), None) => None,
        }
    }

    pub(crate) fn set_all(&mut self, changes: Vec<(String, Option<String>)>) {
        if changes.is_empty() {
            return;
        }
        let mut merged = BTreeMap::from_iter(std::mem::take(&mut self.0));
        for (key, value) in changes {
            match value {
                Some(value) => merged.insert(key, value),
                None => merged.remove(&key),
            };
        }
        self.0 = merged.into_iter().collect();
    }

    /// Keeps the entries whose keys are wanted, and frees the memory of the others.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let wanted = self.0.iter().filter(|(key, _)| is_wanted(key));
        self.0 = wanted.cloned().collect();
    }

    /// Of all keys and values.
    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key))
    }
}

/// Of two pairs with one key, the later wins.
impl From<Vec<(String, String)>> for StringMap {
    fn from(mut pairs: Vec<(String, String)>) -> Self {
        // The sort is stable and `dedup_by` keeps the first, so the later pair has to come first.
        pairs.reverse();
        pairs.sort_by(|(key, _), (other_key, _)| key.cmp(other_key));
        pairs.dedup_by(|(key, _), (other_key, _)| key == other_key);
        pairs.shrink_to_fit();
        Self(pairs)
    }
}

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringMapVisitor)
    }
}

struct StringMapVisitor;

impl<'de> Visitor<'de> for StringMapVisitor {
    type Value = StringMap;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of strings")
    }

    // Kubernetes reads `labels: null` as no labels.
    fn visit_unit<E>(self) -> Result<StringMap, E> {
        Ok(StringMap::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<StringMap, A::Error> {
        let mut pairs = Vec::with_capacity(1);
        while let Some(pair) = map.next_entry()? {
            pairs.push(pair);
        }
        Ok(pairs.into())
    }
}

impl schemars::JsonSchema for StringMap {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "StringMap".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "additionalProperties": {"type": "string"}})
    }
}
