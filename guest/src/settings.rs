use crate::v2::Policy;
use serde_json::Value;

/// Reads and validates settings exactly as the controller will.
///
/// A key with no value is always an error, because reading it as absent could widen a scope.
pub fn configure<P: Policy>(json: &str) -> Result<P, String> {
    let value: Value = serde_json::from_str(json).map_err(|error| format!("settings: {error}"))?;
    if let Some(path) = first_null(&value).filter(|_| !P::TAKES_NULLS) {
        return Err(format!("settings{path} has no value; give it one or remove it"));
    }
    let policy: P = serde_path_to_error::deserialize(&value).map_err(|error| {
        let path = error.path();
        let dot_path = if path.iter().len() == 0 { String::new() } else { format!(".{path}") };
        let unquoted = matches!(value_at(&value, path), Some(Value::Bool(_) | Value::Number(_)));
        let advice = if unquoted { "; if it is meant as text, put it in quotes" } else { "" };
        format!("settings{dot_path}: {}{advice}", error.inner())
    })?;
    policy.validate()?;
    Ok(policy)
}

fn first_null(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", first_null(item)?))),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, item)| Some(format!(".{key}{}", first_null(item)?)))
        }
        _ => None,
    }
}

fn value_at<'a>(root: &'a Value, path: &serde_path_to_error::Path) -> Option<&'a Value> {
    use serde_path_to_error::Segment;
    path.iter().try_fold(root, |value, segment| match segment {
        Segment::Seq { index } => value.get(index),
        Segment::Map { key } | Segment::Enum { variant: key } => value.get(key),
        Segment::Unknown => None,
    })
}
