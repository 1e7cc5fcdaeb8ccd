//! The difference between two bodies, field by field.

use super::{Edit, Field};
use crate::model::Body;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

const LONGEST_VALUE: usize = 120;

/// One edit for each value that is added, changed or removed, as in `spec.hard[requests.cpu]`.
pub fn body_edits(before: Option<&Body>, after: &Body) -> Vec<Edit> {
    let mut edits = Vec::new();
    if before != Some(after) {
        let before = before.map(Body::fields).unwrap_or_default();
        compare_maps("", &before, &after.fields(), &mut edits);
    }
    edits
}

fn compare(path: &str, before: Option<&Value>, after: Option<&Value>, edits: &mut Vec<Edit>) {
    // Kubernetes takes null to mean that a field is not there.
    let before = before.filter(|value| !value.is_null());
    let after = after.filter(|value| !value.is_null());
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => compare_maps(path, old, new, edits),
        (Some(Value::Array(old)), Some(Value::Array(new))) => compare_lists(path, old, new, edits),
        (None, Some(Value::Object(new))) if !new.is_empty() => {
            compare_maps(path, &Map::new(), new, edits)
        }
        (None, Some(Value::Array(new))) if !new.is_empty() => compare_lists(path, &[], new, edits),
        (Some(Value::Object(old)), None) if !old.is_empty() => {
            compare_maps(path, old, &Map::new(), edits)
        }
        (Some(Value::Array(old)), None) if !old.is_empty() => compare_lists(path, old, &[], edits),
        _ => edits.push(edit(path, before, after)),
    }
}

fn compare_maps(
    path: &str,
    before: &Map<String, Value>,
    after: &Map<String, Value>,
    edits: &mut Vec<Edit>,
) {
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    for key in keys {
        let inner = if path.is_empty() {
            key.clone()
        } else if key.chars().all(|c| c.is_ascii_alphanumeric()) {
            format!("{path}.{key}")
        } else {
            format!("{path}[{key}]")
        };
        compare(&inner, before.get(key), after.get(key), edits);
    }
}

fn compare_lists(path: &str, before: &[Value], after: &[Value], edits: &mut Vec<Edit>) {
    // A list of words, such as a rule's verbs, reads best as what it loses and gains.
    if let (Some(old), Some(new)) = (as_words(before), as_words(after))
        && old != new
    {
        for word in old.difference(&new) {
            edits.push(edit(path, Some(&Value::from(*word)), None));
        }
        for word in new.difference(&old) {
            edits.push(edit(path, None, Some(&Value::from(*word))));
        }
        return;
    }
    for index in 0..before.len().max(after.len()) {
        compare(&format!("{path}[{index}]"), before.get(index), after.get(index), edits);
    }
}

fn as_words(list: &[Value]) -> Option<BTreeSet<&str>> {
    list.iter().map(Value::as_str).collect()
}

fn edit(path: &str, before: Option<&Value>, after: Option<&Value>) -> Edit {
    Edit { field: Field::Path(path.to_owned()), from: before.map(shown), to: after.map(shown) }
}

fn shown(value: &Value) -> Value {
    match value.as_str() {
        Some(text) if text.len() > LONGEST_VALUE => {
            let start = &text[..text.floor_char_boundary(LONGEST_VALUE)];
            format!("{start}… ({} bytes)", text.len()).into()
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn lines(before: Value, after: Value) -> Vec<String> {
        let body = |value: Value| Body::new(value.as_object().unwrap().clone());
        body_edits(Some(&body(before)), &body(after)).iter().map(Edit::to_string).collect()
    }

    #[test]
    fn each_changed_value_is_a_line_of_its_own() {
        let before = json!({"spec": {"hard": {"requests.cpu": "8", "pods": "1"}, "ingress": [{}]}});
        let after =
            json!({"spec": {"hard": {"requests.cpu": "9", "pods": "1"}, "podSelector": {}}});
        assert_eq!(
            lines(before, after),
            [
                r#"~ spec.hard[requests.cpu]: "8" -> "9""#,
                "- spec.ingress[0]: {}",
                "+ spec.podSelector: {}"
            ]
        );
    }

    #[test]
    fn a_list_of_words_shows_what_it_loses_and_gains_and_also_a_new_order() {
        let verbs = |verbs: &[&str]| json!({"verbs": verbs});
        assert_eq!(
            lines(verbs(&["a", "b"]), verbs(&["b", "c"])),
            [r#"- verbs: "a""#, r#"+ verbs: "c""#]
        );
        assert_eq!(lines(verbs(&["a", "b"]), verbs(&["b", "a"])).len(), 2);
    }
}
