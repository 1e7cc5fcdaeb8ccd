//! The judge's rules for objects and copies of ConfigMaps.

use super::judge::{Judge, record};
use super::variant::{has_label, is_for_ci};
use sakeeper_engine::model::ownership::FIELD_MANAGER;
use sakeeper_engine::model::{Note, Reason};
use sakeeper_engine::testing::{
    CLAIM, CONFIG_MAP, Key, Objects, QUOTA, ROLE, body_of, key, source_key,
};
use serde_json::{Value, json};

/// All that any policy wants in a namespace.
pub fn object_keys(namespace: &str) -> [Key; 4] {
    [(CONFIG_MAP, "ca"), (ROLE, "ci"), (QUOTA, "ci"), (CLAIM, "ci")]
        .map(|(kind, name)| key(kind, namespace, name))
}

/// Nothing on it shows that an install wrote it.
pub fn is_the_tenants(object: &Value) -> bool {
    record(object).is_null() && object["metadata"]["managedFields"][0]["manager"] != FIELD_MANAGER
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Whether a Role that is still there was withdrawn, as it is under a finalizer.
pub fn is_withdrawn_role(old: &Value, new: &Value) -> bool {
    old["kind"] == ROLE
        && ((old["rules"].is_array() && new["rules"].is_null())
            || (!is_terminating(old) && is_terminating(new)))
}

/// A missing source is reported once, and not for each namespace. Meanwhile no copy is tried, so
/// someone's new ConfigMap of that name may go unnoticed.
pub fn comparable(notes: &[Note], objects: &Objects) -> Vec<Note> {
    let mut notes = notes.to_vec();
    if !objects.all.contains_key(&source_key()) {
        notes
            .retain(|note| ![Reason::SourceMissing, Reason::ObjectConflict].contains(&note.reason));
    }
    notes
}

impl Judge {
    pub fn check_objects(&mut self, objects: &Objects, namespace: &str) {
        let seed = self.seed;
        let has_source = objects.all.contains_key(&source_key());
        for key @ (kind, _, _) in &object_keys(namespace) {
            let found = objects.all.get(key);
            match (self.wanted_body(kind, objects, namespace), found) {
                (Some(_), Some(found)) if is_the_tenants(found) => {
                    self.tally.count("conflicts over objects")
                }
                // A copy stays as it is.
                (Some(_), _) if *kind == CONFIG_MAP && !has_source => {}
                (Some(wanted), _) => {
                    let body = found.map(|found| Value::from(body_of(found).fields()));
                    assert_eq!(body, Some(wanted), "seed {seed}: {key:?}");
                }
                (None, None) => {}
                // Without `prune` a claim stays, and nothing is deleted without its record.
                (None, Some(found)) if *kind == CLAIM || record(found).is_null() => {}
                (None, Some(found)) => {
                    let is_emptied = is_terminating(found) && found["rules"].is_null();
                    assert!(is_emptied, "seed {seed}: {key:?} is not wanted");
                    self.tally.count("emptied Roles");
                }
            }
        }
    }

    /// As the server stores it.
    fn wanted_body(&self, kind: &str, objects: &Objects, namespace: &str) -> Option<Value> {
        let is_served = is_for_ci(objects, namespace);
        let we_want = is_served && self.serving.objects;
        match kind {
            QUOTA if is_served => {
                let cpu = self.serving.cpu?.replace("1000m", "1");
                Some(json!({"spec": {"hard": {"cpu": cpu}}}))
            }
            ROLE if we_want || has_label(objects, namespace, "shared") => {
                Some(json!({"rules": [{"verbs": ["get"]}]}))
            }
            CLAIM if we_want => {
                Some(json!({"spec": {"volumeName": "v", "volumeMode": "Filesystem"}}))
            }
            CONFIG_MAP if we_want => {
                let data = objects.all.get(&source_key()).map(|source| &source["data"]);
                Some(json!({"data": data}))
            }
            _ => None,
        }
    }
}
