//! Resolves the `+(key)` anchors of a `patchStrategicMerge`.
//!
//! Such a key is added only where it is absent. For example, `labels: {+(tier): free}` becomes
//! `labels: {tier: free}` for an account that has no `tier` label, and `labels: {}` for one that
//! has it.

use serde_json::{Map, Value};

/// The patch without its anchors. `is_absent` is asked about the path of each anchored key.
///
/// A patch that removes a field, by a null or an empty list, is refused.
pub fn resolve(patch: &Value, mut is_absent: impl FnMut(&[&str]) -> bool) -> Result<Value, String> {
    resolve_at(patch, &mut Vec::new(), &mut is_absent)
}

fn resolve_at<'a>(
    patch: &'a Value,
    path: &mut Vec<&'a str>,
    is_absent: &mut dyn FnMut(&[&str]) -> bool,
) -> Result<Value, String> {
    if patch.is_null() || patch.as_array().is_some_and(Vec::is_empty) {
        let path = path.join(".");
        return Err(format!("mutate.patchStrategicMerge removes {path}, which is not supported"));
    }
    let Value::Object(fields) = patch else { return Ok(patch.clone()) };
    let mut resolved = Map::new();
    for (written_key, value) in fields {
        let anchored_key = strip_anchor(written_key);
        let key = anchored_key.unwrap_or(written_key);
        path.push(key);
        if anchored_key.is_none() || is_absent(path) {
            let value = resolve_at(value, path, is_absent)?;
            resolved.insert(key.to_owned(), value);
        }
        path.pop();
    }
    Ok(Value::Object(resolved))
}

fn strip_anchor(key: &str) -> Option<&str> {
    key.strip_prefix("+(")?.strip_suffix(')')
}
