//! The likely fix for a value that does not fit its field.

use super::booleans;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

/// For the end of the error about the value at this path. It may be empty.
pub(super) fn for_value_at(root: &Value, path: &Path) -> &'static str {
    value_at(root, path).map_or("", advice_for)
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

fn advice_for(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) | Value::Number(_) => "; if it is meant as text, put it in quotes",
        Value::String(text) if spells_bool_or_number(text) => "; remove the quotes",
        Value::String(text) if booleans::as_kubectl_reads(text).is_some() => {
            "; if it is meant as a boolean, write true or false, without quotes"
        }
        Value::Null => "; give it a value or remove it",
        _ => "",
    }
}

fn spells_bool_or_number(text: &str) -> bool {
    matches!(serde_json::from_str(text), Ok(Value::Bool(_) | Value::Number(_)))
}
