//! `managedFields`, by which the server refuses to apply a field that another writer last set.
//!
//! Any write makes us the manager of what it changes, and the server does not let the same write
//! say otherwise. So where someone uses server-side apply, a second write gives the fields back.

use super::ownership::{ANNOTATION, FIELD_MANAGER};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manager {
    pub manager: String,
    operation: String,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    /// Left as text, because most are never looked at.
    fields_v1: Option<Box<RawValue>>,
}

impl Manager {
    pub fn applies(&self) -> bool {
        self.operation == "Apply" && self.manager != FIELD_MANAGER
    }

    pub fn has_record(&self) -> bool {
        let is_named = self.fields_v1.as_ref().is_some_and(|text| text.get().contains(ANNOTATION));
        // Only another writer could have that name in some other place.
        let is_annotation =
            || self.fields()["f:metadata"]["f:annotations"][record_key()].is_object();
        is_named && (self.manager == FIELD_MANAGER || is_annotation())
    }

    fn fields(&self) -> Value {
        self.fields_v1
            .as_ref()
            .and_then(|text| serde_json::from_str(text.get()).ok())
            .unwrap_or_default()
    }
}

/// The managers of an object that someone applies. For any other it is empty.
#[derive(Clone, Debug, Default)]
pub struct Appliers(Box<[Manager]>);

/// They are the server's bookkeeping, not a part of what an object is.
impl PartialEq for Appliers {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Appliers {
    pub fn new(managers: Option<Vec<Manager>>) -> Self {
        Self(managers.filter(|all| all.iter().any(Manager::applies)).unwrap_or_default().into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether we manage more than our record, so that an apply could conflict with us.
    pub fn may_conflict(&self) -> bool {
        self.0.iter().any(|entry| entry.manager == FIELD_MANAGER && entry.fields() != record_only())
    }

    /// The patch that puts these managers back, with us as the manager of our record at most.
    /// `record` is whether a write in between set it or removed it, if it touched it.
    pub fn put_back(&self, record: Option<bool>) -> Value {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|it| it.manager == FIELD_MANAGER);
        let entry = |manager: &Manager, fields: Value| {
            let mut entry = json!(manager);
            (entry["fieldsType"], entry["fieldsV1"]) = ("FieldsV1".into(), fields);
            entry
        };
        let mut entries = Vec::from_iter(theirs.into_iter().map(|manager| {
            let mut fields = manager.fields();
            let annotations =
                fields.pointer_mut("/f:metadata/f:annotations").filter(|_| record.is_some());
            annotations.and_then(Value::as_object_mut).map(|keys| keys.remove(&record_key()));
            entry(manager, fields)
        }));
        if record.unwrap_or_else(|| ours.iter().any(|entry| entry.has_record())) {
            let (manager, operation, api_version) =
                (FIELD_MANAGER.into(), "Update".into(), "v1".into());
            let time = ours.first().and_then(|it| it.time.clone());
            entries.push(entry(
                &Manager { manager, operation, api_version, time, fields_v1: None },
                record_only(),
            ));
        }
        json!({"metadata": {"managedFields": entries}})
    }
}

fn record_key() -> String {
    format!("f:{ANNOTATION}")
}

fn record_only() -> Value {
    json!({"f:metadata": {"f:annotations": {record_key(): {}}}})
}
