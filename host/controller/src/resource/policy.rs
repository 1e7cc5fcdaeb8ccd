//! A ServiceAccountPolicy as the API server holds it.
//!
//! Reading one never fails. A policy with the typo `prun: true` has to reach the controller, so
//! that its status can say what is wrong. If it failed to deserialize, so would the whole list that
//! it is in. The spec is therefore kept as it was written, and is parsed in a step of its own.

use super::status::{RELEASE_ANNOTATION, Release, Status};
use crate::cluster::read_repairing;
use sakeeper_engine::document::yaml::{check_maps, count_maps_in_json};
use sakeeper_engine::document::{OnDelete, Spec};
use sakeeper_engine::model::Boundary;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use std::sync::Arc;

/// Less than `cluster::read_repairing` keeps, so that what it has cut off is never taken for whole.
const DEEPEST_SPEC: usize = 100;
/// A status has its specs at the third level.
const DEEPEST_STATUS: usize = DEEPEST_SPEC + 2;

/// A policy's spec as it was written, with any unknown keys and nulls.
#[derive(Clone, Debug, Serialize, Deserialize, kube::CustomResource)]
#[expect(clippy::duplicated_attributes, reason = "several columns have the same type")]
#[kube(
    group = "sakeeper.dev",
    version = "v1alpha1",
    kind = "ServiceAccountPolicy",
    plural = "serviceaccountpolicies",
    shortname = "sapolicy",
    doc = "A policy in the cluster.",
    status = "StoredStatus",
    derive = "PartialEq",
    schema = "manual",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "In scope", type_ = "integer", json_path = ".status.inScope"),
    printcolumn(name = "Failing", type_ = "integer", json_path = ".status.failing"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.heldRemovals"),
    printcolumn(name = "Left over", type_ = "integer", json_path = ".status.leftovers"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority", priority = 1),
    printcolumn(
        name = "Module",
        type_ = "string",
        json_path = ".status.accepted.spec.module",
        priority = 1
    ),
    printcolumn(
        name = "Digest",
        type_ = "string",
        json_path = ".status.activeDigest",
        priority = 1
    )
)]
#[serde(transparent)]
pub struct RawSpec {
    /// `None` if the object has no spec, as in a watch's bookmark. It is kept as text, which can take
    /// a hundredth of the memory.
    json: Option<Box<RawValue>>,
}

impl RawSpec {
    /// The error says what is wrong, in words for the status.
    pub fn parse(&self) -> Result<Spec, String> {
        let Some(text) = self.text() else {
            return Err("spec is missing; write `spec: {}` for the defaults".to_owned());
        };
        check_maps(count_maps_in_json(text.as_bytes()))?;
        let json = read_repairing(text.as_bytes()).map_err(|why| format!("spec: {why}"))?;
        if depth(&json) > DEEPEST_SPEC {
            return Err(format!("spec is nested more than {DEEPEST_SPEC} levels deep"));
        }
        Spec::from_json(&json)
    }

    /// Whether it says `onDelete: Orphan`, even if the rest of it is invalid.
    pub fn orphans(&self) -> bool {
        let spec = serde_json::from_str::<OnlyOnDelete>(self.text().unwrap_or_default());
        spec.is_ok_and(|spec| spec.on_delete == OnDelete::Orphan)
    }

    /// Its boundary if that is valid, even if the rest of it is not.
    pub fn boundary(&self) -> Option<Arc<Boundary>> {
        let spec = serde_json::from_str::<OnlyBoundary>(self.text()?).ok()?;
        Some(spec.boundary)
    }

    /// Its length in bytes, as JSON.
    pub fn size(&self) -> usize {
        self.text().map_or(0, str::len)
    }

    fn text(&self) -> Option<&str> {
        self.json.as_deref().map(RawValue::get)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyOnDelete {
    on_delete: OnDelete,
}

#[derive(Deserialize)]
struct OnlyBoundary {
    boundary: Arc<Boundary>,
}

impl PartialEq for RawSpec {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl From<&Spec> for RawSpec {
    fn from(spec: &Spec) -> Self {
        Self { json: to_raw_value(spec).ok() }
    }
}

/// The status as it is stored. It is read field by field, so a bad count loses no accepted spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StoredStatus(Value);

impl StoredStatus {
    fn parse(&self) -> Status {
        if depth(&self.0) <= DEEPEST_STATUS
            && let Ok(status) = Status::deserialize(&self.0)
        {
            return status;
        }
        let Some(mut fields) = self.0.as_object().cloned() else {
            return Status { unreadable: vec!["status".to_owned()], ..Status::default() };
        };
        let mut unreadable = Vec::new();
        fields.retain(|name, value| {
            let alone = json!({name: value});
            let is_readable = depth(&alone) <= DEEPEST_STATUS && Status::deserialize(alone).is_ok();
            if !is_readable {
                unreadable.push(format!("status.{name}"));
            }
            is_readable
        });
        Status { unreadable, ..serde_json::from_value(fields.into()).unwrap_or_default() }
    }
}

fn depth(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl ServiceAccountPolicy {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> u64 {
        let generation = self.metadata.generation.unwrap_or_default();
        u64::try_from(generation).unwrap_or_default()
    }

    /// Whether it has been deleted, and only a finalizer keeps it.
    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Empty if it is missing.
    pub fn status(&self) -> Status {
        match &self.status {
            Some(stored) => stored.parse().migrated(),
            None => Status::default(),
        }
    }

    /// What `sakeeper policy release` last asked for.
    pub fn release(&self) -> Option<Release> {
        let annotation = self.metadata.annotations.as_ref()?.get(RELEASE_ANNOTATION)?;
        serde_json::from_str(annotation).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(object: Value) -> ServiceAccountPolicy {
        serde_json::from_str(&object.to_string()).unwrap()
    }

    #[test]
    fn an_invalid_spec_is_kept_as_it_was_written() {
        let spec = json!({"onDelete": "Orphan", "prun": true, "settings": null});
        let policy = read(json!({"metadata": {"name": "a"}, "spec": spec}));
        assert!(policy.spec.parse().is_err());
        assert!(policy.spec.orphans());
        assert_eq!(json!(policy)["spec"], spec);
    }

    #[test]
    fn a_missing_spec_and_an_unreadable_status_do_not_fail_the_read() {
        let policy = read(json!({"metadata": {}, "status": {"inScope": 3, "failing": -1}}));
        assert!(policy.spec.parse().unwrap_err().contains("spec is missing"));
        let unreadable = vec!["status.failing".to_owned()];
        assert_eq!(policy.status(), Status { in_scope: 3, unreadable, ..Status::default() });
    }
}
