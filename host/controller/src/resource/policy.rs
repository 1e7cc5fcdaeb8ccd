//! A ServiceAccountPolicy as the API server holds it.
//!
//! Reading one never fails. A policy with the typo `prun: true` has to reach the controller, so
//! that its status can say what is wrong. If it failed to deserialize, so would the whole list that
//! it is in. The spec is therefore kept as it was written, and is parsed in a step of its own.

use super::status::{RELEASE_ANNOTATION, Release, Status};
use sakeeper_engine::document::Spec;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

/// A policy's spec as it was written, with any unknown keys and nulls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, kube::CustomResource)]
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
    /// `None` if the object has no spec, as in a watch's bookmark.
    json: Option<Value>,
}

impl RawSpec {
    /// The error says what is wrong, in words for the status.
    pub fn parse(&self) -> Result<Spec, String> {
        match &self.json {
            Some(json) => Spec::from_json(json),
            None => Err("spec is missing; write `spec: {}` for the defaults".to_owned()),
        }
    }

    /// Whether it says `onDelete: Orphan`, even if the rest of it is invalid.
    pub fn orphans(&self) -> bool {
        self.json.as_ref().is_some_and(|json| json["onDelete"] == "Orphan")
    }

    /// Its length in bytes, as JSON.
    pub fn size(&self) -> usize {
        self.json.as_ref().map_or(0, |json| json.to_string().len())
    }
}

impl From<&Spec> for RawSpec {
    fn from(spec: &Spec) -> Self {
        Self { json: Some(json!(spec)) }
    }
}

/// The status as it is stored. One that cannot be read counts as empty, and is written afresh.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct StoredStatus(Status);

impl<'de> Deserialize<'de> for StoredStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        Ok(Self(serde_json::from_value(json).unwrap_or_default()))
    }
}

impl From<Status> for StoredStatus {
    fn from(status: Status) -> Self {
        Self(status)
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

    /// Empty if it is missing or unreadable.
    pub fn status(&self) -> Status {
        match &self.status {
            Some(StoredStatus(status)) => status.clone().migrated(),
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
        assert_eq!(policy.status(), Status::default());
    }
}
