//! For tests here and in the controller: objects as JSON, with versions and the events for watches
//! to deliver.

#![allow(clippy::unwrap_used, reason = "only tests use it")]

use crate::kinds::{RoleBinding, ServiceAccount};
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::model::{Namespace, Trimmed};
use crate::objects::{Action, Change, Snapshot};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const NAMESPACE: &str = "Namespace";
pub const ACCOUNT: &str = "ServiceAccount";
pub const BINDING: &str = "RoleBinding";

/// Kind, namespace and name. A namespace is filed under its own name.
pub type Key = (&'static str, String, String);

pub fn key(kind: &'static str, namespace: &str, name: &str) -> Key {
    (kind, namespace.to_owned(), name.to_owned())
}

pub fn wire<T: Trimmed>(object: &Value) -> T::Wire {
    T::Wire::deserialize(object).unwrap()
}

fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"].is_array()
}

fn record_of(object: &Value) -> &Value {
    &object["metadata"]["annotations"][ANNOTATION]
}

#[derive(Clone, Default)]
pub struct Objects {
    pub all: BTreeMap<Key, Value>,
    /// By kind: the object, and whether it was deleted.
    pub events: BTreeMap<&'static str, Vec<(Value, bool)>>,
    version: u64,
}

impl Objects {
    /// Applies a merge patch, to a new object if there is none.
    pub fn put(&mut self, key: &Key, patch: &Value, manager: &str) {
        self.version += 1;
        let (kind, namespace, name) = key;
        let namespace = if *kind == NAMESPACE { "" } else { namespace };
        let metadata =
            json!({"name": name, "namespace": namespace, "uid": self.version.to_string()});
        let object = self.all.entry(key.clone()).or_insert(json!({"metadata": metadata}));
        let old_record = record_of(object).clone();
        json_patch::merge(object, patch);
        // Of `managedFields`, only who wrote the record is tracked.
        if *record_of(object) != old_record {
            let fields = json!({"f:metadata": {"f:annotations": {format!("f:{ANNOTATION}"): {}}}});
            object["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
        }
        object["metadata"]["resourceVersion"] = (self.version + 1).to_string().into();
        self.events.entry(kind).or_default().push((object.clone(), false));
        if object["metadata"]["deletionTimestamp"].is_string() && !has_finalizers(object) {
            self.delete(key);
        }
    }

    /// Returns the object if it is gone. A finalizer keeps it.
    pub fn delete(&mut self, key: &Key) -> Option<Value> {
        if has_finalizers(self.all.get(key)?) {
            self.put(key, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), "");
            return None;
        }
        let mut object = self.all.remove(key)?;
        self.version += 1;
        object["metadata"]["resourceVersion"] = (self.version + 1).to_string().into();
        let (kind, _, _) = key;
        self.events.entry(kind).or_default().push((object.clone(), true));
        Some(object)
    }

    /// Deletes the object and creates it again from its manifest, as a restore does.
    pub fn restore(&mut self, key: &Key) {
        let Some(mut object) = self.delete(key) else { return };
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| ["labels", "annotations"].contains(&field.as_str()));
        self.put(key, &object, "kubectl-create");
    }

    /// `labels` is a YAML map without its braces.
    pub fn label(&mut self, namespace: &str, labels: &str) {
        let labels: Value = serde_saphyr::from_str(&format!("{{{labels}}}")).unwrap();
        let patch = json!({"metadata": {"labels": labels}});
        self.put(&key(NAMESPACE, namespace, namespace), &patch, "admin");
    }

    pub fn is_as_expected(&self, namespace: &str, change: &Change) -> bool {
        let found = self.all.get(&key(change.object.kind, namespace, &change.object.name));
        let version = found.and_then(|found| found["metadata"]["resourceVersion"].as_str());
        match &change.action {
            Action::Create(_) => version.is_none(),
            Action::Update(meta, _) | Action::Delete(meta) => {
                version == Some(&meta.version.to_string())
            }
        }
    }

    /// False if the object is not as the change expects.
    pub fn apply(&mut self, namespace: &str, change: &Change) -> bool {
        if !self.is_as_expected(namespace, change) {
            return false;
        }
        let key = key(change.object.kind, namespace, &change.object.name);
        match &change.action {
            Action::Create(body) | Action::Update(_, body) => self.put(&key, body, FIELD_MANAGER),
            Action::Delete(_) => {
                self.delete(&key);
            }
        }
        true
    }

    pub fn of_kind<T: Trimmed>(&self, kind: &str, namespace: &str) -> Vec<Arc<T>> {
        let mut found = Vec::new();
        for ((object_kind, object_namespace, _), object) in &self.all {
            if *object_kind == kind && object_namespace == namespace {
                found.extend(T::trim(wire::<T>(object)).map(Arc::new));
            }
        }
        found
    }

    pub fn snapshot(&self, namespace: &str) -> Snapshot {
        Snapshot::new(self.of_kind::<Namespace>(NAMESPACE, namespace).remove(0))
            .with(self.of_kind::<ServiceAccount>(ACCOUNT, namespace))
            .with(self.of_kind::<RoleBinding>(BINDING, namespace))
    }

    /// In how many namespaces there is such an object.
    pub fn count(&self, kind: &str, name: &str) -> usize {
        let keys = self.all.keys();
        keys.filter(|(object_kind, _, object_name)| *object_kind == kind && object_name == name)
            .count()
    }
}
