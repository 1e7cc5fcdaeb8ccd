//! `managedFields`, by which the server refuses to apply a field that another writer last set.
//!
//! Any write makes us the manager of what it changes, and the server does not let the same write
//! say otherwise. So where someone uses server-side apply, a second write gives the fields back,
//! and we stay the manager of our record (the annotation `sakeeper.dev/managed`) and nothing else.
//!
//! Say Flux applies an account with one pull secret, and we add another. `imagePullSecrets` is one
//! field, so it is now ours, and Flux's next apply would fail with a conflict. The second write
//! sets `managedFields` to what it was before the first, plus one entry for our record.

use super::limits::is_too_long;
use super::ownership::{ANNOTATION, FIELD_MANAGER};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// One entry of `managedFields`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manager {
    pub manager: String,
    operation: String,
    api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    /// Left as text, because most are never looked at.
    #[serde(skip_serializing)]
    fields_v1: Option<Box<RawValue>>,
}

/// The way through `fieldsV1` to our annotation. All else is skipped, however large or deep it is.
#[derive(Deserialize)]
struct ObjectFields {
    #[serde(default, rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:annotations")]
    annotations: AnnotationFields,
}

#[derive(Default, Deserialize)]
struct AnnotationFields {
    #[serde(rename = "f:sakeeper.dev/managed")]
    record: Option<IgnoredAny>,
}

impl Manager {
    /// Whether this is another writer who uses server-side apply.
    pub fn applies(&self) -> bool {
        self.operation == "Apply" && !self.is_ours()
    }

    /// Whether it manages the annotation that holds our record.
    pub fn has_record(&self) -> bool {
        let Some(text) = &self.fields_v1 else { return false };
        if !text.get().contains(ANNOTATION) {
            return false;
        }
        // Only another writer could have that name in some other place, so ours needs no parsing.
        if self.is_ours() {
            return true;
        }
        let fields = serde_json::from_str::<ObjectFields>(text.get());
        fields.is_ok_and(|fields| fields.metadata.annotations.record.is_some())
    }

    /// Whether it manages anything but metadata and status.
    pub(crate) fn has_body_fields(&self) -> bool {
        let Some(text) = &self.fields_v1 else { return false };
        let fields: BTreeMap<String, IgnoredAny> =
            serde_json::from_str(text.get()).unwrap_or_default();
        fields.keys().any(|field| field != "f:metadata" && field != "f:status")
    }

    /// Roughly what it takes in memory, in bytes.
    fn size(&self) -> usize {
        let names = self.manager.len() + self.operation.len() + self.api_version.len();
        let fields = self.fields_v1.as_ref().map_or(0, |text| text.get().len());
        size_of::<Self>() + names + fields
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.manager == FIELD_MANAGER
    }

    fn fields(&self) -> Value {
        let Some(text) = &self.fields_v1 else { return Value::Null };
        serde_json::from_str(text.get()).unwrap_or_default()
    }

    /// A writer can nest its fields deeper than we parse.
    fn is_readable(&self) -> bool {
        self.fields_v1.is_none() || !self.fields().is_null()
    }

    fn fields_without_record(&self) -> Value {
        let mut fields = self.fields();
        if let Some(Value::Object(annotations)) = fields.pointer_mut("/f:metadata/f:annotations") {
            annotations.remove(&record_key());
        }
        fields
    }

    /// The entry as it is sent, as the manager of these fields.
    fn to_entry(&self, fields: Value) -> Value {
        let mut entry = json!(self);
        entry["fieldsType"] = "FieldsV1".into();
        entry["fieldsV1"] = fields;
        entry
    }
}

/// The managers of an object that someone applies. For any other it is empty, and also if they are
/// too large to cache, or cannot be read. No field is given back then.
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
        let managers = managers.unwrap_or_default();
        let is_kept = managers.iter().any(Manager::applies)
            && !is_too_long(managers.iter().map(Manager::size))
            && managers.iter().all(Manager::is_readable);
        if is_kept { Self(managers.into()) } else { Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether we manage more than our record, so that an apply could conflict with us.
    pub fn may_conflict(&self) -> bool {
        self.ours().any(|manager| manager.fields() != record_only())
    }

    /// The patch that puts these managers back, with us as the manager of our record at most.
    ///
    /// `record` is what the write in between did to the record: `Some(true)` if it set it,
    /// `Some(false)` if it removed it, and `None` if it left it alone.
    pub fn put_back(&self, record: Option<bool>) -> Value {
        let touched_record = record.is_some();
        let mut entries = Vec::new();
        for manager in self.theirs() {
            let fields =
                if touched_record { manager.fields_without_record() } else { manager.fields() };
            entries.push(manager.to_entry(fields));
        }
        let we_manage_record = record.unwrap_or_else(|| self.ours().any(Manager::has_record));
        if we_manage_record {
            entries.push(self.entry_for_record());
        }
        json!({"metadata": {"managedFields": entries}})
    }

    fn entry_for_record(&self) -> Value {
        let manager = Manager {
            manager: FIELD_MANAGER.into(),
            operation: "Update".into(),
            api_version: "v1".into(),
            time: self.ours().next().and_then(|earlier| earlier.time.clone()),
            fields_v1: None,
        };
        manager.to_entry(record_only())
    }

    fn ours(&self) -> impl Iterator<Item = &Manager> {
        self.0.iter().filter(|manager| manager.is_ours())
    }

    fn theirs(&self) -> impl Iterator<Item = &Manager> {
        self.0.iter().filter(|manager| !manager.is_ours())
    }
}

/// How `fieldsV1` spells our annotation.
pub fn record_key() -> String {
    format!("f:{ANNOTATION}")
}

/// The `fieldsV1` of a manager of our annotation and nothing else.
pub fn record_only() -> Value {
    json!({"f:metadata": {"f:annotations": {record_key(): {}}}})
}
