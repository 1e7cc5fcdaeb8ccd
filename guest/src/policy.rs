use crate::{Decision, ExistingAccount, Namespace, Selector};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A policy. The type that implements it holds the `spec.settings` of the policy document.
pub trait Policy: DeserializeOwned {
    /// Decides what one namespace should have.
    fn evaluate(&self, namespace: &Namespace, existing: &[ExistingAccount]) -> Decision;

    /// Refuses settings that parse but make no sense. Name the field and the fix.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// Selectors whose union covers every namespace in scope, so that the API server can skip
    /// the webhook for the rest. See [`Scope::selectors`](crate::Scope::selectors).
    fn selectors(&self) -> Option<Vec<Selector>> {
        None
    }

    /// The settings as bytes for [`restore`](Self::restore), which runs before every evaluation.
    /// Override both if parsing large JSON settings each time is too slow.
    fn prepare(&self, json: String) -> Result<Vec<u8>, String> {
        Ok(json.into_bytes())
    }

    /// The inverse of [`prepare`](Self::prepare).
    fn restore(prepared: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(prepared).map_err(|error| error.to_string())
    }
}

/// Reads and validates settings exactly as the controller will.
///
/// A key with no value is always an error, because reading it as absent could widen a scope.
pub fn configure<P: Policy>(json: &str) -> Result<P, String> {
    let value: Value = serde_json::from_str(json).map_err(|error| format!("settings: {error}"))?;
    if let Some(path) = first_null(&value) {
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
