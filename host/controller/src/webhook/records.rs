//! Keeps a tenant from writing our record, without failing their deploy.
//!
//! We act on a record with our own rights, so only sakeeper and administrators may write one. The
//! chart's admission policy refuses anyone else's. But a manifest that was exported from the cluster
//! has a record in it, and applying that is an ordinary thing to do. So the webhook first puts back
//! the record that was there, or on a new account takes it out.

use sakeeper_engine::model::managers::{record_key, record_only};
use sakeeper_engine::model::ownership::{ANNOTATION, Ownership};
use serde_json::{Value, json};

const MANAGED_ANNOTATIONS: &str = "/fieldsV1/f:metadata/f:annotations";

/// In CEL: whether a tenant's request sets, changes or removes the record.
///
/// On a new account that shows in `managedFields`, which have what the client sent but not what a
/// webhook added. A RoleBinding gives neither of the two rights, which are asked for cluster-wide.
pub fn is_tenants_record() -> String {
    let record_in =
        |side: &str| format!("dyn({side}).metadata.?annotations[?'{ANNOTATION}'].orValue('')");
    let old = record_in("oldObject");
    let new = record_in("object");
    let was_sent = format!(
        "dyn(object).metadata.?managedFields.orValue([]).exists(entry, \
         entry.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:{ANNOTATION}'].hasValue())"
    );
    format!(
        "(oldObject == null ? {was_sent} : {new} != {old}) \
         && !authorizer.group('').resource('serviceaccounts').check('patch').allowed() \
         && !authorizer.group('sakeeper.dev').resource('serviceaccountpolicies')\
         .subresource('status').check('patch').allowed()"
    )
}

/// The new object as if its author had left the record alone.
pub fn disowned(old: &Value, new: &Value) -> Value {
    let mut disowned = new.clone();
    let old_record = json!({"metadata": {"annotations": {ANNOTATION: record_of(old)}}});
    json_patch::merge(&mut disowned, &old_record);
    // The server has already noted the author as the record's manager, or noted that it has none.
    let mut managers = managers_of(new).to_vec();
    for manager in &mut managers {
        if let Some(Value::Object(keys)) = manager.pointer_mut(MANAGED_ANNOTATIONS) {
            keys.remove(&record_key());
        }
    }
    for earlier in managers_of(old).iter().filter(|manager| manages_the_record(manager)) {
        give_the_record_to(earlier, &mut managers);
    }
    json_patch::merge(&mut disowned, &json!({"metadata": {"managedFields": managers}}));
    disowned
}

fn managers_of(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn manages_the_record(manager: &Value) -> bool {
    manager.pointer(MANAGED_ANNOTATIONS).is_some_and(|keys| keys[record_key()].is_object())
}

fn give_the_record_to(earlier: &Value, managers: &mut Vec<Value>) {
    let is_same = |manager: &&mut Value| {
        manager["manager"] == earlier["manager"] && manager["operation"] == earlier["operation"]
    };
    match managers.iter_mut().find(is_same) {
        Some(manager) => json_patch::merge(manager, &json!({"fieldsV1": record_only()})),
        None => {
            let mut manager = earlier.clone();
            manager["fieldsV1"] = record_only();
            managers.push(manager);
        }
    }
}

/// Null if there is none.
pub fn record_of(object: &Value) -> &Value {
    &object["metadata"]["annotations"][ANNOTATION]
}

/// The record in a patch, if it has one.
pub fn record_in(patch: &mut Value) -> Option<&mut Value> {
    patch.pointer_mut("/metadata/annotations")?.get_mut(ANNOTATION)
}

/// Null for a record that cannot be read.
pub fn for_revoking(annotation: &Value) -> Value {
    let record = annotation.as_str().and_then(Ownership::parse);
    json!(record.map(|record| record.for_revoking().to_annotation()))
}
