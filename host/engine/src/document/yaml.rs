//! The one place where YAML and JSON text is read.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

/// What aliases may add to a file. Each value costs up to some hundred bytes once it is read.
const ALIASED_VALUES: usize = 100_000;
const ALIASED_BYTES: usize = 8 << 20;
/// Far more than settings of the default size can hold.
const MOST_VALUES: usize = 1_000_000;

/// The non-empty documents in a file that a person writes.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    documents_of_up_to(MOST_VALUES, bytes)
}

/// The same, with the items of each `List` in its place.
pub fn objects(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for mut document in documents(bytes)? {
        if document["kind"] == "List"
            && let Some(Value::Array(items)) = document.get_mut("items")
        {
            all.append(items);
        } else {
            all.push(document);
        }
    }
    Ok(all)
}

/// The documents in what `kubectl get` prints, which only the file's size limits.
pub fn exported_documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    documents_of_up_to(usize::MAX, bytes)
}

fn documents_of_up_to(most_values: usize, bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = decode(bytes)?;
    let mut documents = match parse_yaml(&text, most_values) {
        Ok(documents) => documents,
        Err(YamlError::TooLarge(why)) => {
            let what = "it is too large or too deeply nested, with its aliases written out";
            return Err(format!("{what}; use fewer aliases, or split it ({why})"));
        }
        Err(YamlError::Invalid(why)) => {
            parse_json_sequence(&text).ok_or_else(|| format!("not valid YAML or JSON: {why}"))?
        }
    };
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Each has the library's message.
enum YamlError {
    TooLarge(String),
    Invalid(String),
}

fn parse_yaml(text: &str, most_values: usize) -> Result<Vec<Value>, YamlError> {
    let options = serde_saphyr::options! {
        // `no` and `007` stay the text that was typed.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: most_values,
            max_total_scalar_bytes: 2 * text.len() + ALIASED_BYTES,
            max_recorded_anchor_bytes: 2 * text.len() + ALIASED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let why = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // Inside an alias the library wraps the cause as text, so only the text tells. A test pins it.
        if why.contains("too large or too complex") {
            YamlError::TooLarge(why)
        } else {
            YamlError::Invalid(why)
        }
    })
}

/// Several JSON values in a row, as from two kubectl commands, which are not YAML.
fn parse_json_sequence(text: &str) -> Option<Vec<Value>> {
    let parsed: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    match parsed {
        Ok(values) if values.len() > 1 => Some(values),
        _ => None,
    }
}

/// Converts a value, naming the field that does not fit. `at` is where the value itself is.
pub fn typed<T: DeserializeOwned>(value: &Value, at: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let advice = value_at(value, error.path()).map_or("", advice_for);
        let path = format!("{at}.{}", error.path());
        match path.trim_matches('.') {
            "" => format!("{}{advice}", error.inner()),
            path => format!("{path}: {}{advice}", error.inner()),
        }
    })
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

/// The likely fix for a value that does not fit, to go at the end of the error.
fn advice_for(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) | Value::Number(_) => "; if it is meant as text, put it in quotes",
        Value::String(text) if spells_bool_or_number(text) => "; remove the quotes",
        Value::Null => "; give it a value or remove it",
        _ => "",
    }
}

fn spells_bool_or_number(text: &str) -> bool {
    matches!(serde_json::from_str(text), Ok(Value::Bool(_) | Value::Number(_)))
}

/// Fails if one of the object's own keys has no value.
pub fn refuse_empty_keys(object: &Value, at: &str) -> Result<(), String> {
    let Some(fields) = object.as_object() else { return Ok(()) };
    for (key, value) in fields {
        if value.is_null() {
            let path = format!("{at}.{key}");
            let path = path.trim_start_matches('.');
            return Err(format!("{path} has no value; give it one or remove it"));
        }
    }
    Ok(())
}

/// UTF-8, or UTF-16 with a byte order mark, which is what PowerShell's `>` writes.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let before_damage = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = before_damage.split('\n').count();
        return Err(format!("line {line} is not {}; save the file as UTF-8", encoding.name()));
    }
    if text.contains('\0') {
        return Err("it has NUL bytes; save it as UTF-8".to_owned());
    }
    Ok(text.into_owned())
}
