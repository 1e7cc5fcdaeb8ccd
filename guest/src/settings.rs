use crate::v2::Policy;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

/// Reads and validates settings exactly as the controller will.
///
/// A key with no value is always an error, because reading it as absent could widen a scope.
pub fn configure<P: Policy>(json: &str) -> Result<P, String> {
    let value: Value = serde_json::from_str(json).map_err(|error| format!("settings: {error}"))?;
    if !P::TAKES_NULLS
        && let Some(path) = path_of_first_null(&value)
    {
        return Err(format!("settings{path} has no value; give it one or remove it"));
    }
    let policy: P =
        serde_path_to_error::deserialize(&value).map_err(|error| describe_error(&error, &value))?;
    policy.validate()?;
    Ok(policy)
}

fn describe_error(
    error: &serde_path_to_error::Error<serde_json::Error>,
    settings: &Value,
) -> String {
    let path = error.path();
    let is_at_root = path.iter().len() == 0;
    let field = if is_at_root { String::new() } else { format!(".{path}") };
    let advice = match value_at(settings, path) {
        Some(Value::Bool(_) | Value::Number(_)) => "; if it is meant as text, put it in quotes",
        _ => "",
    };
    format!("settings{field}: {}{advice}", error.inner())
}

/// A path such as `.rules[0].name`. It is empty if `value` itself is null.
fn path_of_first_null(value: &Value) -> Option<String> {
    match value {
        Value::Null => return Some(String::new()),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if let Some(rest) = path_of_first_null(item) {
                    return Some(format!("[{index}]{rest}"));
                }
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if let Some(rest) = path_of_first_null(field) {
                    return Some(format!(".{key}{rest}"));
                }
            }
        }
        _ => {}
    }
    None
}

fn value_at<'a>(root: &'a Value, path: &Path) -> Option<&'a Value> {
    let mut value = root;
    for segment in path {
        value = match segment {
            Segment::Seq { index } => value.get(index)?,
            Segment::Map { key } | Segment::Enum { variant: key } => value.get(key)?,
            Segment::Unknown => return None,
        };
    }
    Some(value)
}
