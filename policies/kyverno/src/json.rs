//! Small helpers for JSON values.

use jmespath::{Rcvar, Variable};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A string without its quotes, and any other value as JSON.
pub fn into_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The same value, in the type that the `jmespath` crate takes.
pub fn into_jmespath(value: Value) -> Result<Rcvar, String> {
    let variable = Variable::try_from(value).map_err(|error| error.reason.to_string())?;
    Ok(Rcvar::new(variable))
}

/// Reads a part of a rule. The error names the field.
pub fn deserialize<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path();
        let why = error.inner().to_string();
        // serde tells an unknown field from other errors only by its text.
        if why.starts_with("unknown field") {
            format!("{path} is not supported")
        } else if path.iter().len() == 0 {
            why
        } else {
            format!("{path}: {why}")
        }
    })
}

/// Whether there is nothing in it but nulls, empty lists and maps of those. Kyverno stores the
/// parts that a rule does not use in this way.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}
