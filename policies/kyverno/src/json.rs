//! Small helpers for JSON values.

use jmespath::{Rcvar, Variable};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// These mean something even when blank: an empty selector selects, an empty `spec` is a spec, and
/// a null in a patch removes.
const KEPT_WHEN_BLANK: [&str; 3] = ["exclude", "data", "patchStrategicMerge"];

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

/// The documents of a YAML text. As in the Go library that reads templates, `no` is text.
pub fn from_yaml(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())
}

/// Removes the fields of a map that are ignored, null or blank.
pub fn remove_unused_fields(value: &mut Value, ignored: &[&str]) {
    let Value::Object(fields) = value else { return };
    fields.retain(|key, value| {
        if ignored.contains(&key.as_str()) || value.is_null() {
            return false;
        }
        KEPT_WHEN_BLANK.contains(&key.as_str()) || !is_blank(value)
    });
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
