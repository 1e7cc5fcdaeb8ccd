//! Our webhooks, merged with what others have added to a configuration, as AKS does.

use crate::model::short_hash;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Hashes of the selector terms that we wrote, which tell an old one of ours from someone else's.
const OUR_TERMS: &str = "sakeeper.dev/selector-terms";

/// The merge patch for a stored configuration.
pub fn hooks(stored: &Value, wanted: &Value) -> Value {
    let written = stored["metadata"]["annotations"][OUR_TERMS].as_str();
    // Release 1 kept no such list, and no term of anyone else's.
    let is_foreign = |term: &Value| written.is_some_and(|ours| !ours.contains(&mark(term)));
    let (mut all, mut marks) = (Vec::new(), BTreeSet::new());
    for hook in list(wanted) {
        let found = list(&stored["webhooks"]).iter().find(|found| found["name"] == hook["name"]);
        let (found, ours) = (found.unwrap_or(hook), &hook["namespaceSelector"]);
        marks.extend(
            labels(ours).chain(list(&ours["matchExpressions"]).iter().cloned()).map(|it| mark(&it)),
        );
        let mut merged = json!({"namespaceSelector": {}});
        let theirs = &found["namespaceSelector"];
        for label in labels(theirs).filter(is_foreign).chain(labels(ours)) {
            json_patch::merge(&mut merged["namespaceSelector"], &json!({"matchLabels": label}));
        }
        let expressions = union(&theirs["matchExpressions"], &ours["matchExpressions"], is_foreign);
        json_patch::merge(
            &mut merged["namespaceSelector"],
            &json!({"matchExpressions": expressions}),
        );
        let is_theirs = |it: &Value| it["name"] != hook["matchConditions"][0]["name"];
        merged["matchConditions"] =
            union(&found["matchConditions"], &hook["matchConditions"], is_theirs);
        merged["objectSelector"] = found["objectSelector"].clone();
        // The rest is ours, but for fields that a later Kubernetes may add.
        let mut whole = found.clone();
        let fields = [hook, &merged].into_iter().filter_map(Value::as_object).flatten();
        fields.for_each(|(key, value)| whole[key] = value.clone());
        all.push(whole);
    }
    let is_theirs =
        |hook: &Value| !hook["name"].as_str().is_some_and(|it| it.ends_with(".sakeeper.dev"));
    // Someone else's keep their places, and ours keep their order.
    for (place, hook) in
        list(&stored["webhooks"]).iter().enumerate().filter(|(_, it)| is_theirs(it))
    {
        all.insert(place.min(all.len()), hook.clone());
    }
    let all = Some(all).filter(|all| !all.is_empty());
    json!({"metadata": {"annotations": {OUR_TERMS: Vec::from_iter(marks).join(",")}}, "webhooks": all})
}

/// Ours and those of the stored that are foreign, in the stored order. The server stores an empty
/// list as none.
fn union(stored: &Value, ours: &Value, is_foreign: impl Fn(&Value) -> bool) -> Value {
    let mut all = list(stored).to_vec();
    all.retain(|item| list(ours).contains(item) || is_foreign(item));
    all.extend(list(ours).iter().filter(|item| !list(stored).contains(item)).cloned());
    if all.is_empty() { Value::Null } else { all.into() }
}

fn labels(selector: &Value) -> impl Iterator<Item = Value> {
    selector["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| json!({key: value}))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn mark(term: &Value) -> String {
    short_hash(term.to_string().as_bytes(), 12)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(env: &str) -> Value {
        let selector = json!({"matchLabels": {env: "x"}, "matchExpressions": [{"key": env}]});
        let conditions = [json!({"name": "us", "expression": env})];
        json!([{"name": "a.sakeeper.dev", "namespaceSelector": selector, "objectSelector": {}, "matchConditions": conditions}])
    }

    fn after_writing(mut stored: Value, env: &str) -> Value {
        let patch = hooks(&stored, &wanted(env));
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
    fn the_terms_of_release_1_are_not_taken_for_someone_elses() {
        assert_eq!(
            after_writing(json!({"webhooks": wanted("dev")}), "prod")["webhooks"],
            wanted("prod")
        );
    }
}
