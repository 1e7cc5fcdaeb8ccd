//! Slips in a manifest that would let a check pass without having seen the real namespace.
//!
//! `kind: namespace` is no Namespace, and one with `lables:` has no labels. A policy would be judged
//! on something else than the cluster will have, so each such slip gets a warning with its fix.

use crate::model::names::{is_key, is_label_value};
use serde_json::Value;

pub const NAMESPACE: &str = "Namespace";
pub const ACCOUNT: &str = "ServiceAccount";

/// How many letters a misspelling may be off by.
const MOST_TYPOS: usize = 2;

const LIST_FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "items"];
const NAMESPACE_FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "spec", "status"];
const ACCOUNT_FIELDS: &[&str] = &[
    "apiVersion",
    "kind",
    "metadata",
    "secrets",
    "imagePullSecrets",
    "automountServiceAccountToken",
];
const METADATA_FIELDS: &[&str] = &[
    "name",
    "namespace",
    "labels",
    "annotations",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
];

/// `Namespace` or `ServiceAccount`, if the kind is that or a misspelling of it.
pub fn intended_kind(kind: &str) -> Option<&'static str> {
    let kind = kind.trim().to_lowercase();
    for (intended, short_name) in [(NAMESPACE, "ns"), (ACCOUNT, "sa")] {
        if kind == short_name || is_misspelling(&kind, intended) {
            return Some(intended);
        }
    }
    None
}

/// Whether the object is honestly another API group's, such as a Namespace of
/// `servicebus.azure.com`. Such a group is a domain name, and its objects have a `spec` of their
/// own. One with only metadata is far more likely a real Namespace under a copied `apiVersion`.
pub fn is_custom_resource(object: &Value, api_version: &str) -> bool {
    let Some((group, _)) = api_version.split_once('/') else { return false };
    let Some(spec) = object["spec"].as_object() else { return false };
    group.contains('.') && spec.keys().any(|field| field != "finalizers")
}

/// Each message starts with the field's path in the object.
pub fn check_list(list: &Value) -> Vec<String> {
    unknown_fields(list, "", LIST_FIELDS)
}

/// The same for a Namespace or a ServiceAccount.
pub fn check_object(object: &Value, kind: &str) -> Vec<String> {
    let mut slips = Vec::new();
    if kind == NAMESPACE {
        slips.extend(unknown_fields(object, "", NAMESPACE_FIELDS));
        slips.extend(unknown_fields(&object["spec"], "spec.", &["finalizers"]));
        slips.extend(unknown_fields(&object["status"], "status.", &["phase", "conditions"]));
    } else {
        slips.extend(unknown_fields(object, "", ACCOUNT_FIELDS));
    }
    let metadata = &object["metadata"];
    slips.extend(unknown_fields(metadata, "metadata.", METADATA_FIELDS));
    slips.extend(invalid_metadata(metadata));
    slips
}

fn unknown_fields(object: &Value, prefix: &str, known: &[&str]) -> Vec<String> {
    let mut slips = Vec::new();
    let Some(fields) = object.as_object() else { return slips };
    for field in fields.keys() {
        if known.contains(&field.as_str()) {
            continue;
        }
        let fix = if let Some(meant) = misspelt_field(field, known) {
            format!("write `{meant}`")
        } else if let Some(meant) = misspelt_field(field, METADATA_FIELDS) {
            format!("move it to metadata.{meant}")
        } else {
            "correct its name or its indentation, or remove it".to_owned()
        };
        slips.push(format!("{prefix}{field} is an unknown field, and is not read; {fix}"));
    }
    slips
}

/// Labels and annotations that the API server would refuse.
fn invalid_metadata(metadata: &Value) -> Vec<String> {
    let rule = "use at most 63 letters, digits, '-', '_' and '.'";
    let mut slips = Vec::new();
    for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
        if !is_key(key) {
            slips.push(format!("metadata.labels: {key:?} is not a valid key; {rule}"));
        } else if let Some(value) = value.as_str()
            && !is_label_value(value)
        {
            slips.push(format!("metadata.labels.{key}: {value:?} is not a valid value; {rule}"));
        }
    }
    for (key, _) in metadata["annotations"].as_object().into_iter().flatten() {
        // Unlike a label's, an annotation's prefix may have capitals.
        if !is_key(&key.to_lowercase()) {
            slips.push(format!("metadata.annotations: {key:?} is not a valid key; {rule}"));
        }
    }
    slips
}

fn misspelt_field<'a>(field: &str, known: &[&'a str]) -> Option<&'a str> {
    let field = field.to_lowercase();
    known.iter().copied().find(|known| is_misspelling(&field, known))
}

/// `written` is in lower case.
fn is_misspelling(written: &str, word: &str) -> bool {
    // Two letters are too much of a short word: `team` is not `name`.
    let most_typos = if word.len() > 5 { MOST_TYPOS } else { 1 };
    written.chars().count() <= word.len() + most_typos
        && strsim::osa_distance(written, &word.to_lowercase()) <= most_typos
}
