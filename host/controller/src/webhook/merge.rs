//! Merges our webhooks with what others have added to a webhook configuration.
//!
//! What others add stays, or the two sides would undo each other's writes for ever. AKS, for one,
//! adds a term to every `namespaceSelector` that keeps the webhook out of its own namespaces. When
//! our scope changes from `env: dev` to `env: prod`, our old term has to go and AKS's has to stay.
//! An annotation with the hashes of the terms that we wrote tells the two apart.
//!
//! This works on JSON, so that it serves mutating and validating configurations alike.

use sakeeper_engine::model::short_hash;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

/// The hashes of the selector terms that we wrote, joined with commas.
const OUR_TERMS: &str = "sakeeper.dev/selector-terms";

/// The merge patch that gives a stored configuration the webhooks in the list `wanted`.
pub fn patch_for(stored: &Value, wanted: &Value) -> Value {
    let written_terms = stored["metadata"]["annotations"][OUR_TERMS].as_str();
    let stored_webhooks = list(&stored["webhooks"]);

    let mut webhooks = Vec::new();
    let mut our_terms = BTreeSet::new();
    for ours in list(wanted) {
        let same_name = stored_webhooks.iter().find(|webhook| webhook["name"] == ours["name"]);
        webhooks.push(merge_webhook(same_name.unwrap_or(ours), ours, written_terms));
        our_terms.extend(term_hashes(&ours["namespaceSelector"]));
    }
    // Someone else's webhooks keep their places, and ours keep their order.
    for (index, webhook) in stored_webhooks.iter().enumerate() {
        let name = webhook["name"].as_str().unwrap_or_default();
        if !name.ends_with(".sakeeper.dev") {
            webhooks.insert(index.min(webhooks.len()), webhook.clone());
        }
    }

    let our_terms: Vec<String> = our_terms.into_iter().collect();
    json!({
        "metadata": {"annotations": {OUR_TERMS: our_terms.join(",")}},
        "webhooks": list_or_null(webhooks),
    })
}

fn merge_webhook(stored: &Value, ours: &Value, written_terms: Option<&str>) -> Value {
    // Starting from the stored one keeps any field that a later Kubernetes adds.
    let mut merged = stored.clone();
    for (key, value) in ours.as_object().into_iter().flatten() {
        merged[key] = value.clone();
    }
    merged["namespaceSelector"] =
        merge_selector(&stored["namespaceSelector"], &ours["namespaceSelector"], written_terms);
    merged["objectSelector"] = stored["objectSelector"].clone();

    let our_condition_name = &ours["matchConditions"][0]["name"];
    let is_foreign = |condition: &Value| condition["name"] != *our_condition_name;
    let conditions = merge_lists(&stored["matchConditions"], &ours["matchConditions"], is_foreign);
    merged["matchConditions"] = list_or_null(conditions);
    merged
}

fn merge_selector(stored: &Value, ours: &Value, written_terms: Option<&str>) -> Value {
    // A configuration without the annotation was written whole, so all of its terms are ours.
    let is_foreign =
        |term: &Value| written_terms.is_some_and(|hashes| !hashes.contains(&hash_of(term)));

    let mut labels = match_labels(stored);
    labels.retain(|key, value| is_foreign(&label_term(key, value)));
    labels.extend(match_labels(ours));
    let expressions =
        merge_lists(&stored["matchExpressions"], &ours["matchExpressions"], is_foreign);

    // The server leaves out what is empty, and what we write has to read back equal.
    let mut merged = json!({});
    if !labels.is_empty() {
        merged["matchLabels"] = labels.into();
    }
    if !expressions.is_empty() {
        merged["matchExpressions"] = expressions.into();
    }
    merged
}

/// Our items and the foreign ones among the stored, in the stored order.
fn merge_lists(stored: &Value, ours: &Value, is_foreign: impl Fn(&Value) -> bool) -> Vec<Value> {
    let stored = list(stored);
    let ours = list(ours);
    let kept = stored.iter().filter(|item| ours.contains(item) || is_foreign(item));
    let added = ours.iter().filter(|item| !stored.contains(item));
    kept.chain(added).cloned().collect()
}

/// A selector's terms are each of its labels and each of its expressions.
fn term_hashes(selector: &Value) -> Vec<String> {
    let mut hashes: Vec<String> = list(&selector["matchExpressions"]).iter().map(hash_of).collect();
    for (key, value) in &match_labels(selector) {
        hashes.push(hash_of(&label_term(key, value)));
    }
    hashes
}

fn label_term(key: &str, value: &Value) -> Value {
    json!({key: value})
}

fn hash_of(term: &Value) -> String {
    short_hash(term.to_string().as_bytes(), 12)
}

fn match_labels(selector: &Value) -> Map<String, Value> {
    selector["matchLabels"].as_object().cloned().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The server stores an empty list as none.
fn list_or_null(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(env: &str) -> Value {
        let selector = json!({"matchLabels": {env: "x"}, "matchExpressions": [{"key": env}]});
        let conditions = [json!({"name": "us", "expression": env})];
        json!([{
            "name": "a.sakeeper.dev",
            "namespaceSelector": selector,
            "objectSelector": {},
            "matchConditions": conditions,
        }])
    }

    fn after_writing(mut stored: Value, env: &str) -> Value {
        let patch = patch_for(&stored, &wanted(env));
        json_patch::merge(&mut stored, &patch);
        stored
    }

    #[test]
    fn what_others_add_causes_no_write_and_outlasts_a_change_of_ours() {
        let add_theirs = |mut stored: Value| {
            let hook = &mut stored["webhooks"][0];
            hook["namespaceSelector"]["matchLabels"]["theirs"] = "x".into();
            hook["objectSelector"] = json!({"matchLabels": {"theirs": "x"}});
            for path in ["/0/namespaceSelector/matchExpressions", "/0/matchConditions", ""] {
                let list = stored["webhooks"].pointer_mut(path).unwrap().as_array_mut().unwrap();
                list.insert(0, json!({"name": "theirs"}));
            }
            stored
        };
        let stored = add_theirs(after_writing(json!({}), "dev"));
        assert_eq!(after_writing(stored.clone(), "dev"), stored);
        assert_eq!(after_writing(stored, "prod"), add_theirs(after_writing(json!({}), "prod")));
    }

    #[test]
    fn without_the_annotation_no_stored_term_is_taken_for_someone_elses() {
        assert_eq!(
            after_writing(json!({"webhooks": wanted("dev")}), "prod")["webhooks"],
            wanted("prod")
        );
    }
}
