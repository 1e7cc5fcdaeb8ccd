//! The fields in which an object is not as the policy wants it, which the controller would overwrite.
//!
//! Only their names leave this file, because a value may be a Secret's.

use super::find::LiveObject;
use crate::dry_run::DryRun;
use kube::ResourceExt;
use kube::api::DynamicObject;
use sakeeper_controller::cluster::Client;
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::tool_marks::is_tool_mark;
use sakeeper_engine::model::{Body, Subject};
use sakeeper_engine::objects::{BodyWrite, Change, Field, body_edits};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

const AUTOMOUNT: &str = "automountServiceAccountToken";

/// `create` is the change that would have made it, and `wanted` is that one's JSON.
pub async fn of(
    client: &Client,
    live: &LiveObject,
    create: &Change,
    wanted: &Value,
) -> Vec<String> {
    let LiveObject { kind, object } = live;
    let mut fields = in_metadata(object, wanted);
    if let Some(write) = &create.body_write {
        fields.extend(in_body(client, live, write).await);
    } else if *kind == SecretCopy::KIND {
        let filled_in = create.source.as_ref().map(|source| source.fill_in(wanted));
        let wanted = serde_json::from_str(&filled_in.unwrap_or_default()).unwrap_or_default();
        fields.extend(in_secret(&object.data, &wanted));
    } else if *kind == RoleBinding::KIND {
        fields.extend(in_binding(object, wanted));
    } else if *kind == ServiceAccount::KIND && clashes(&object.data[AUTOMOUNT], &wanted[AUTOMOUNT])
    {
        fields.push(Field::Automount);
    }
    // A list of words has an edit for each word.
    fields.dedup();
    fields.iter().map(Field::to_string).collect()
}

/// For a field that others may set too. Adding it loses nothing.
fn clashes(live: &Value, wanted: &Value) -> bool {
    !live.is_null() && !wanted.is_null() && live != wanted
}

fn in_metadata(object: &DynamicObject, wanted: &Value) -> Vec<Field> {
    let differs = |map: &str, key: &str, value: &str| {
        !is_tool_mark(key) && clashes(&value.into(), &wanted["metadata"][map][key])
    };
    let mut fields = Vec::new();
    for (key, value) in object.labels() {
        if differs("labels", key, value) {
            fields.push(Field::Label(key.clone()));
        }
    }
    for (key, value) in object.annotations() {
        if differs("annotations", key, value) {
            fields.push(Field::Annotation(key.clone()));
        }
    }
    fields
}

async fn in_body(client: &Client, live: &LiveObject, write: &BodyWrite) -> Vec<Field> {
    let LiveObject { kind, object } = live;
    let body = Body::new(object.data.as_object().cloned().unwrap_or_default());
    if body == write.body {
        return Vec::new();
    }
    let namespace = object.namespace().unwrap_or_default();
    let name = object.name_any();
    let edits = match DryRun::new(client, kind, &namespace, &name, write).update().await {
        Ok(Some(edits)) => edits,
        // Without the server's word, its defaults count as differences too.
        Ok(None) | Err(_) => body_edits(Some(&body), &write.body),
    };
    edits.into_iter().map(|edit| edit.field).collect()
}

fn in_secret(live: &Value, wanted: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    if live["type"] != wanted["type"] {
        fields.push(Field::Type);
    }
    let all_data = [live, wanted].into_iter().filter_map(|secret| secret["data"].as_object());
    let keys: BTreeSet<&String> = all_data.flat_map(|data| data.keys()).collect();
    for key in keys {
        if secret_value(live, key) != secret_value(wanted, key) {
            fields.push(Field::Data(key.clone()));
        }
    }
    fields
}

/// An empty value may come as null.
fn secret_value<'a>(secret: &'a Value, key: &str) -> Option<&'a str> {
    secret["data"].get(key).map(|value| value.as_str().unwrap_or_default())
}

fn in_binding(object: &DynamicObject, wanted: &Value) -> Vec<Field> {
    let namespace = object.namespace().unwrap_or_default();
    let mut fields = Vec::new();
    if object.data["roleRef"] != wanted["roleRef"] {
        fields.push(Field::RoleRef);
    }
    if subjects(&object.data, &namespace) != subjects(wanted, &namespace) {
        fields.push(Field::Subjects);
    }
    fields
}

/// With the defaults filled in, so that two spellings of one subject are equal.
fn subjects(binding: &Value, namespace: &str) -> BTreeSet<Subject> {
    let mut subjects = BTreeSet::new();
    for written in Vec::<Subject>::deserialize(&binding["subjects"]).unwrap_or_default() {
        subjects.insert(Subject::new(
            &written.kind,
            written.name,
            Some(written.namespace),
            namespace,
        ));
    }
    subjects
}
