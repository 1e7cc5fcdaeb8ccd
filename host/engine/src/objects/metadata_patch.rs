//! The JSON merge patch from one set of labels and annotations to another.

use crate::model::{OwnMetadata, StringMap};
use serde_json::{Map, Value, json};

pub(crate) fn metadata_patch(before: Option<&OwnMetadata>, after: &OwnMetadata) -> Value {
    let blank = OwnMetadata::default();
    let before = before.unwrap_or(&blank);
    let mut patch = json!({});
    let labels = changed_keys(&before.labels, &after.labels);
    let annotations = changed_keys(&before.annotations, &after.annotations);
    for (field, changed) in [("labels", labels), ("annotations", annotations)] {
        if !changed.is_empty() {
            patch["metadata"][field] = changed.into();
        }
    }
    patch
}

/// Each key that differs, with its new value, or with null if it is removed.
pub(crate) fn changed_keys(before: &StringMap, after: &StringMap) -> Map<String, Value> {
    let mut changed = Map::new();
    for key in before.keys().chain(after.keys()) {
        let new_value = after.get(key);
        if before.get(key) != new_value {
            changed.insert(key.clone(), json!(new_value));
        }
    }
    changed
}
