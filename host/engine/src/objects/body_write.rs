//! Writing an object's body whole, and knowing afterwards that it is still as we wrote it.
//!
//! The server does not store a body as it was sent: it adds defaults, and `1000m` becomes `1`. So a
//! live body is never compared with the wanted one. It is compared with what the server has been
//! seen to make of the wanted one, in the reply to a write or to a dry run.

use crate::model::{Body, BodyDigest, OUTSIDE_BODY};
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Past this all are forgotten, which costs a dry run for each that is still in use.
const MOST_FORMS: usize = 1 << 18;

/// The body that a change puts in place of the object's own.
#[derive(Clone, Debug, PartialEq)]
pub struct BodyWrite {
    pub api_version: String,
    pub body: Body,
}

impl BodyWrite {
    /// The object to create. `envelope` has its kind and its metadata.
    pub fn to_create(&self, envelope: &Value) -> Value {
        let mut object = self.body.fields();
        object.extend(envelope.as_object().cloned().unwrap_or_default());
        object.into()
    }

    /// The merge patch that gives the live object this body and no other field. Server-side apply
    /// would leave what others have added, such as a rule in a NetworkPolicy.
    pub fn to_patch(&self, envelope: &Value, live: &Map<String, Value>) -> Value {
        let mut patch = replacing(live, &self.body.fields());
        patch.retain(|field, _| !OUTSIDE_BODY.contains(&field.as_str()));
        patch.extend(envelope.as_object().cloned().unwrap_or_default());
        patch.into()
    }
}

fn replacing(live: &Map<String, Value>, wanted: &Map<String, Value>) -> Map<String, Value> {
    let mut patch: Map<String, Value> = live.keys().map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in wanted {
        let replacement = match (live.get(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => replacing(old, new).into(),
            _ => value.clone(),
        };
        patch.insert(key.clone(), replacement);
    }
    patch
}

/// The forms in which the server has stored wanted bodies of one kind. Most namespaces want the same
/// body, so after a restart one dry run answers for all of them.
#[derive(Default)]
pub struct StoredForms(Mutex<HashSet<StoredForm>>);

#[derive(PartialEq, Eq, Hash)]
struct StoredForm {
    wanted: BodyDigest,
    stored: BodyDigest,
}

impl StoredForms {
    pub fn add(&self, wanted: BodyDigest, stored: BodyDigest) {
        let mut forms = self.lock();
        if forms.len() >= MOST_FORMS {
            forms.clear();
        }
        if wanted != stored {
            forms.insert(StoredForm { wanted, stored });
        }
    }

    pub fn contains(&self, wanted: BodyDigest, stored: BodyDigest) -> bool {
        wanted == stored || self.lock().contains(&StoredForm { wanted, stored })
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<StoredForm>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_patch_takes_out_what_others_added_but_for_metadata_and_status() {
        let wanted = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}});
        let mut live = json!({
            "metadata": {"name": "n"}, "status": {"a": 1}, "extra": 1,
            "spec": {"podSelector": {"matchLabels": {"a": "b"}}, "ingress": [{}], "policyTypes": []},
        });
        let body = Body::new(wanted.as_object().unwrap().clone());
        let write = BodyWrite { api_version: "v1".into(), body };
        let patch = write.to_patch(&json!({}), live.as_object().unwrap());
        json_patch::merge(&mut live, &patch);
        assert_eq!(
            live,
            json!({"metadata": {"name": "n"}, "status": {"a": 1}, "spec": wanted["spec"]})
        );
    }
}
