//! Reads an object of any kind from the API's JSON.

use super::state::{Form, Recorded, State, Stored};
use crate::kinds::copies::MOST_KEYS;
use crate::model::limits::MOST_BYTES;
use crate::model::ownership::Ownership;
use crate::model::{Body, Metadata, OUTSIDE_BODY};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

type RawFields = BTreeMap<String, Box<RawValue>>;

/// Its body stays text, because most objects that a watch brings are other people's.
#[derive(Clone, Deserialize)]
#[serde(try_from = "RawFields")]
pub struct ObjectWire {
    pub metadata: Metadata,
    body: RawFields,
}

impl TryFrom<RawFields> for ObjectWire {
    type Error = serde_json::Error;

    fn try_from(mut fields: RawFields) -> Result<Self, Self::Error> {
        let metadata = match fields.get("metadata") {
            Some(json) => serde_json::from_str(json.get())?,
            None => Metadata::default(),
        };
        fields.retain(|name, _| !OUTSIDE_BODY.contains(&name.as_str()));
        Ok(Self { metadata, body: fields })
    }
}

impl ObjectWire {
    pub fn body(&self) -> Body {
        let json = to_raw_value(&self.body).unwrap_or_default();
        match serde_json::from_str(json.get()) {
            Ok(fields) => Body::new(fields),
            // It is nested too deeply. No wanted body is, so all that matters is that it differs.
            Err(_) => Body::of_text(json),
        }
    }

    /// The body's fields. One that is nested too deeply to parse is null.
    pub fn fields(&self) -> Map<String, Value> {
        let parsed = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_default();
        self.body.iter().map(|(name, json)| (name.clone(), parsed(json))).collect()
    }

    /// `record` is there if we created the object.
    pub(super) fn into_state(self, record: Option<Ownership>) -> State {
        let Some(record) = record else {
            if !self.metadata.was_written_by_us() {
                return State::default();
            }
            let stored = Stored { has_lost_its_record: true, ..self.stored(&Recorded::default()) };
            return State { form: Form::Stored(stored), ..State::default() };
        };
        let record = Recorded::read(record);
        State {
            metadata: record.metadata.as_found_on(&self.metadata),
            form: Form::Stored(self.stored(&record)),
            record,
        }
    }

    fn stored(&self, record: &Recorded) -> Stored {
        let body = self.body();
        let digest = body.digest();
        let looks_edited = record.digest != Some(digest)
            && (self.has_another_writer() || lacks_a_field(&body, record));
        let is_kept = (looks_edited || record.applied.is_none()) && body.size() <= MOST_BYTES;
        let body = if is_kept { Some(body) } else { None };
        let keys = if record.source.is_empty() { Vec::new() } else { self.data_keys() };
        Stored { digest, looks_edited, body, keys, has_lost_its_record: false }
    }

    fn data_keys(&self) -> Vec<String> {
        let fields = ["data", "binaryData"].into_iter().filter_map(|field| self.body.get(field));
        let entries = fields.flat_map(|json| {
            serde_json::from_str::<BTreeMap<String, IgnoredAny>>(json.get()).unwrap_or_default()
        });
        entries.map(|(key, _)| key).take(MOST_KEYS + 1).collect()
    }

    /// Whoever restored the object wrote its record too, and does not count.
    fn has_another_writer(&self) -> bool {
        let mut managers = self.metadata.managed_fields.iter().flatten();
        managers
            .any(|manager| !manager.is_ours() && !manager.has_record() && manager.has_body_fields())
    }
}

/// Taking a field out leaves no trace in `managedFields`.
fn lacks_a_field(body: &Body, record: &Recorded) -> bool {
    match &record.applied {
        Some(applied) => !has_all_of(&body.fields().into(), &applied.fields().into()),
        // The server stores a ConfigMap's data as it is sent.
        None => !record.source.is_empty(),
    }
}

fn has_all_of(stored: &Value, applied: &Value) -> bool {
    match applied {
        Value::Object(fields) => fields.iter().all(|(key, value)| has_all_of(&stored[key], value)),
        Value::Array(entries) => {
            entries.iter().enumerate().all(|(index, entry)| has_all_of(&stored[index], entry))
        }
        // The server leaves out most empty values.
        Value::Null | Value::Bool(false) => true,
        _ => !stored.is_null() || *applied == "" || *applied == 0,
    }
}
