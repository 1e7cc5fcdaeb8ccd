//! Turns a `patchesJson6902` into the `patchStrategicMerge` that adds the same.
//!
//! For example, `{op: add, path: /metadata/labels/tier, value: free}` becomes
//! `{metadata: {labels: {tier: free}}}`. Only `add` is supported.

use crate::json;
use crate::object::{AUTOMOUNT, PULL_SECRETS};
use crate::template::{self, Part};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Default)]
pub struct MergePatch {
    pub patch: Value,
    /// Whether the JSON patch sets all labels or all annotations at once.
    pub replaces_a_map: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub op: String,
    pub path: String,
    #[serde(default)]
    value: Value,
}

pub fn to_merge_patch(text: &str) -> Result<MergePatch, String> {
    let mut merged = MergePatch::default();
    for operation in parse_operations(text)? {
        merged.add(operation)?;
    }
    Ok(merged)
}

impl MergePatch {
    pub fn add(&mut self, operation: Operation) -> Result<(), String> {
        let Operation { op, path, value } = operation;
        let unescaped: Vec<String> = path.split('/').map(unescape_key).collect();
        let keys: Vec<&str> = unescaped.iter().map(String::as_str).collect();
        match (op.as_str(), keys.as_slice()) {
            ("add", ["", field @ (AUTOMOUNT | PULL_SECRETS)]) => self.patch[field] = value,
            ("add", ["", PULL_SECRETS, "-" | "0"]) => {
                let mut secrets = self.patch[PULL_SECRETS].as_array().cloned().unwrap_or_default();
                secrets.push(value);
                self.patch[PULL_SECRETS] = Value::Array(secrets);
            }
            ("add", ["", "metadata", map @ ("labels" | "annotations")]) if value.is_object() => {
                self.patch["metadata"][map] = value;
                self.replaces_a_map = true;
            }
            ("add", ["", "metadata", map @ ("labels" | "annotations"), key]) => {
                self.patch["metadata"][map][key] = value;
            }
            _ => return Err(format!("{op} of {path} is not supported")),
        }
        Ok(())
    }
}

/// Undoes the escapes of a JSON pointer.
fn unescape_key(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

/// Kyverno fills in variables before it reads the YAML, so they may stand there without quotes.
/// Here each is swapped for a plain word while the YAML is read, and then put back.
fn parse_operations(text: &str) -> Result<Vec<Operation>, String> {
    let mut yaml = String::new();
    let mut expressions = Vec::new();
    for part in template::parse(text)? {
        match part {
            Part::Text("{{") => return Err("an escaped variable is not supported here".into()),
            Part::Text(text) => yaml.push_str(text),
            Part::Variable(expression) => {
                // The path is split at each `/` before its variables are filled in.
                if expression.contains(['/', '~']) && ends_within_path(&yaml) {
                    return Err("a variable with a / is not supported in a path".into());
                }
                yaml.push_str(&placeholder(expressions.len()));
                expressions.push(expression);
            }
        }
    }
    if yaml.is_empty() {
        return Ok(Vec::new());
    }

    let parsed: Value = serde_saphyr::from_str(&yaml).map_err(|error| error.to_string())?;
    let mut json_text = parsed.to_string();
    for (index, expression) in expressions.into_iter().enumerate() {
        let variable = escape_for_json(&format!("{{{{ {expression} }}}}"));
        json_text = json_text.replace(&placeholder(index), &variable);
    }
    let operations = serde_json::from_str(&json_text).map_err(|error| error.to_string())?;
    json::deserialize(&operations)
}

fn placeholder(index: usize) -> String {
    format!("__variable{index}__")
}

/// Whether the YAML so far stops in an operation's `path`.
fn ends_within_path(yaml: &str) -> bool {
    let last_line = yaml.rsplit('\n').next().unwrap_or(yaml);
    last_line.contains("path:") && !last_line.contains("value")
}

/// The text as it stands between the quotes of a JSON string.
fn escape_for_json(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
