//! A change of fields, in the API's terms.

use crate::model::ownership::ANNOTATION;
use crate::model::{Fields, StringMap};
use serde_json::{Map, Value, json};

/// The JSON merge patch that turns `before` into `after`, and names nothing else.
pub fn merge_patch(before: &Fields, after: &Fields) -> Value {
    let mut annotations = changed_keys(&before.annotations, &after.annotations);
    if before.ownership != after.ownership {
        let record = after.ownership.as_ref().map(|record| record.to_annotation());
        annotations.insert(ANNOTATION.to_owned(), json!(record));
    }
    let labels = changed_keys(&before.labels, &after.labels);
    let mut patch = json!({});
    for (field, keys) in [("labels", labels), ("annotations", annotations)] {
        if !keys.is_empty() {
            patch["metadata"][field] = keys.into();
        }
    }
    if before.pull_secrets != after.pull_secrets {
        let entries = after.pull_secrets.iter().map(|name| json!({"name": name}));
        patch["imagePullSecrets"] = entries.collect();
    }
    if before.automount != after.automount {
        patch["automountServiceAccountToken"] = json!(after.automount);
    }
    patch
}

fn changed_keys(before: &StringMap, after: &StringMap) -> Map<String, Value> {
    let keys = before.pairs().iter().chain(after.pairs()).map(|(key, _)| key);
    let changed = keys.filter(|key| before.get(key) != after.get(key));
    changed.map(|key| (key.clone(), json!(after.get(key)))).collect()
}
