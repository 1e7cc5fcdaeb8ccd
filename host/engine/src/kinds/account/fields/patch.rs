//! The JSON merge patch from one set of fields to another.

use super::Fields;
use crate::model::ownership::ANNOTATION;
use crate::objects::changed_keys;
use serde_json::{Value, json};

/// The JSON merge patch. With `restates` it has the record even if that is unchanged.
pub fn patch(before: &Fields, after: &Fields, restates: bool) -> Value {
    let mut patch = patch_without_record(before, after);
    if restates || before.ownership != after.ownership {
        let record = after.ownership.as_ref().map(|record| record.to_annotation());
        patch["metadata"]["annotations"][ANNOTATION] = json!(record);
    }
    patch
}

pub fn patch_without_record(before: &Fields, after: &Fields) -> Value {
    let mut patch = json!({});
    let labels = changed_keys(&before.labels, &after.labels);
    if !labels.is_empty() {
        patch["metadata"]["labels"] = labels.into();
    }
    let annotations = changed_keys(&before.annotations, &after.annotations);
    if !annotations.is_empty() {
        patch["metadata"]["annotations"] = annotations.into();
    }
    // A merge patch replaces a list whole.
    if before.pull_secrets != after.pull_secrets {
        let entries = after.pull_secrets.iter().map(|name| json!({"name": name}));
        patch["imagePullSecrets"] = entries.collect();
    }
    if before.automount != after.automount {
        patch["automountServiceAccountToken"] = json!(after.automount);
    }
    patch
}
