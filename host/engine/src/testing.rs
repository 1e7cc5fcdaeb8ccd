//! For tests here and in the controller: objects as JSON, with versions and the events for watches
//! to deliver.

#![allow(clippy::unwrap_used, reason = "only tests use it")]

use crate::kinds::{Object, RoleBinding, ServiceAccount};
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::model::{Body, Namespace, Trimmed};
use crate::objects::{Action, Change, Kind, Snapshot, SourceConfigMap, StoredForms, WatchedKind};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const NAMESPACE: &str = "Namespace";
pub const ACCOUNT: &str = "ServiceAccount";
pub const BINDING: &str = "RoleBinding";
pub const CONFIG_MAP: &str = "ConfigMap";
pub const ROLE: &str = "Role";
pub const QUOTA: &str = "ResourceQuota";
pub const CLAIM: &str = "PersistentVolumeClaim";
/// The ConfigMap that copies are made from.
pub const SOURCE: &str = "infra/ca";

/// The kinds that stand for any kind. A claim cannot be made again.
pub static OBJECT_KINDS: [Kind; 4] = [
    v1(CONFIG_MAP, "configmaps", ""),
    v1(ROLE, "roles", "rbac.authorization.k8s.io"),
    v1(QUOTA, "resourcequotas", ""),
    v1(CLAIM, "persistentvolumeclaims", ""),
];

const fn v1(name: &'static str, plural: &'static str, group: &'static str) -> Kind {
    Kind { name, group, version: "v1", plural, is_confidential: false }
}

pub fn is_object_kind(name: &str) -> bool {
    OBJECT_KINDS.iter().any(|kind| kind.name == name)
}

pub fn source_key() -> Key {
    key(CONFIG_MAP, "infra", "ca")
}

/// All but an object's kind, metadata and status.
pub fn body_of(object: &Value) -> Body {
    Body::new(object.as_object().unwrap().clone())
}

/// Does what the server does to what it is sent: it rewrites values, and adds defaults.
pub fn normalize(kind: &str, object: &mut Value) {
    if kind == QUOTA && object["spec"]["hard"]["cpu"] == "1000m" {
        object["spec"]["hard"]["cpu"] = "1".into();
    }
    if kind == CLAIM && object["spec"]["volumeMode"].is_null() {
        object["spec"]["volumeMode"] = "Filesystem".into();
    }
}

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
    /// What the bodies that were applied have become.
    stored_forms: Arc<StoredForms>,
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
        normalize(kind, object);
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
        let Some(patch) = self.patch_for(&key, change) else {
            self.delete(&key);
            return true;
        };
        self.put(&key, &patch, FIELD_MANAGER);
        if let Some(write) = &change.body_write {
            self.stored_forms.add(write.body.digest(), body_of(&self.all[&key]).digest());
        }
        true
    }

    /// Whether the change is first tried by a dry run, and that finds the object as it should be.
    pub fn is_needless(&self, namespace: &str, change: &Change) -> bool {
        if !change.needs_a_dry_run() || !self.is_as_expected(namespace, change) {
            return false;
        }
        let key = key(change.object.kind, namespace, &change.object.name);
        let mut tried = self.all[&key].clone();
        json_patch::merge(&mut tried, &self.patch_for(&key, change).unwrap());
        normalize(change.object.kind, &mut tried);
        body_of(&tried) == body_of(&self.all[&key])
    }

    /// What is sent for the change. `None` for a deletion.
    fn patch_for(&self, key: &Key, change: &Change) -> Option<Value> {
        match (&change.action, &change.body_write) {
            (Action::Delete(_), _) => None,
            (Action::Create(body) | Action::Update(_, body), None) => Some(body.clone()),
            (Action::Create(envelope), Some(write)) => Some(write.to_create(envelope)),
            (Action::Update(_, envelope), Some(write)) => {
                Some(write.to_patch(envelope, &body_of(&self.all[key]).fields()))
            }
        }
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
        let mut snapshot = Snapshot::new(self.of_kind::<Namespace>(NAMESPACE, namespace).remove(0))
            .with(self.of_kind::<ServiceAccount>(ACCOUNT, namespace))
            .with(self.of_kind::<RoleBinding>(BINDING, namespace));
        let source = self.of_kind::<SourceConfigMap>(CONFIG_MAP, "infra").pop();
        snapshot.config_map_sources.push((SOURCE.to_owned(), source));

        let mut cached = Vec::new();
        for kind in &OBJECT_KINDS {
            let mut taken = Vec::new();
            for mut object in self.of_kind::<Object>(kind.name, namespace) {
                Arc::make_mut(&mut object).set_kind(kind);
                if object.is_only_a_name() {
                    taken.push(object.meta.name.clone());
                } else {
                    cached.push(object);
                }
            }
            let is_taken = move |_: &str, name: &str| taken.iter().any(|taken| taken == name);
            let stored_forms = self.stored_forms.clone();
            snapshot.kinds.push(WatchedKind { kind, is_taken: Arc::new(is_taken), stored_forms });
        }
        snapshot.with(cached)
    }

    /// In how many namespaces there is such an object.
    pub fn count(&self, kind: &str, name: &str) -> usize {
        let keys = self.all.keys();
        keys.filter(|(object_kind, _, object_name)| *object_kind == kind && object_name == name)
            .count()
    }
}
