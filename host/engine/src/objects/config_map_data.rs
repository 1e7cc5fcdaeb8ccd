//! The ConfigMap that copies are made from.

use super::quoted_value::Spellings;
use crate::model::tool_marks::without_tool_marks;
use crate::model::{Body, Meta, Metadata, OwnMetadata, Trimmed};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

/// A policy can compute its `keys`, so there may be any number of subsets.
const MOST_SUBSETS: usize = 16;

pub struct SourceConfigMap {
    pub meta: Meta,
    metadata: OwnMetadata,
    /// By annotation, the keys whose values it repeats.
    repeated_keys: BTreeMap<String, Vec<String>>,
    pub keys: BTreeSet<String>,
    whole: Body,
    /// By their keys. Each is made once, and not for every namespace.
    subsets: Mutex<HashMap<Vec<String>, Body>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapWire {
    metadata: Metadata,
    data: Option<Map<String, Value>>,
    binary_data: Option<Map<String, Value>>,
}

impl ConfigMapWire {
    fn repeated_keys(&self, metadata: &OwnMetadata) -> BTreeMap<String, Vec<String>> {
        let mut values = Vec::new();
        for (key, value) in self.data.iter().flatten() {
            values.push((key, Spellings::of_text(key, value.as_str().unwrap_or(""))));
        }
        for (key, value) in self.binary_data.iter().flatten() {
            values.push((key, Spellings::of_base64(key, value.as_str().unwrap_or(""))));
        }
        let mut repeated: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, text) in metadata.annotations.pairs() {
            for (key, spellings) in &values {
                if spellings.are_in(text) {
                    repeated.entry(name.clone()).or_default().push(key.to_string());
                }
            }
        }
        repeated
    }
}

impl Trimmed for SourceConfigMap {
    type Wire = ConfigMapWire;

    fn metadata(wire: &ConfigMapWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(mut wire: ConfigMapWire) -> Option<Self> {
        let metadata = without_tool_marks(&wire.metadata);
        let repeated_keys = wire.repeated_keys(&metadata);
        let mut keys = BTreeSet::new();
        let mut fields = Map::new();
        for (field, entries) in [("data", wire.data), ("binaryData", wire.binary_data)] {
            if let Some(entries) = entries {
                keys.extend(entries.keys().cloned());
                fields.insert(field.to_owned(), entries.into());
            }
        }
        Some(Self {
            metadata,
            repeated_keys,
            meta: wire.metadata.take_meta(),
            keys,
            whole: Body::new(fields),
            subsets: Mutex::default(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl SourceConfigMap {
    /// What `copyMetadata` takes for a copy with these keys. It has no value of any other key.
    pub fn metadata_with(&self, keys: Option<&[String]>) -> OwnMetadata {
        let mut metadata = self.metadata.clone();
        if let Some(keys) = keys {
            let are_copied = |repeated: &Vec<String>| repeated.iter().all(|key| keys.contains(key));
            metadata.annotations.retain(|name| self.repeated_keys.get(name).is_none_or(are_copied));
        }
        metadata
    }

    /// The body of a copy with these keys, or with `None` all of them.
    pub fn body(&self, keys: Option<&[String]>) -> Body {
        let Some(keys) = keys else { return self.whole.clone() };
        let mut subsets = self.subsets.lock().unwrap_or_else(PoisonError::into_inner);
        if subsets.len() > MOST_SUBSETS {
            subsets.clear();
        }
        subsets.entry(keys.to_vec()).or_insert_with(|| self.subset(keys)).clone()
    }

    fn subset(&self, keys: &[String]) -> Body {
        let mut fields = self.whole.fields();
        fields.retain(|_, entries| {
            let Some(entries) = entries.as_object_mut() else { return false };
            entries.retain(|key, _| keys.binary_search(key).is_ok());
            !entries.is_empty()
        });
        Body::new(fields)
    }
}
