//! The one place where YAML and JSON text is read.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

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
        let is_list = document["kind"] == "List";
        match document.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => all.append(items),
            _ => all.push(document),
        }
    }
    Ok(all)
}

/// The documents in what `kubectl get` prints, which only the file's size limits.
pub fn exported_documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    documents_of_up_to(usize::MAX, bytes)
}

fn documents_of_up_to(values: usize, bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = decode(bytes)?;
    let options = serde_saphyr::options! {
        // `no` and `007` stay the text that was typed.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: values,
            max_total_scalar_bytes: 2 * text.len() + ALIASED_BYTES,
            max_recorded_anchor_bytes: 2 * text.len() + ALIASED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let parsed: Result<Vec<Value>, _> =
        serde_saphyr::from_str_multiple_with_options(&text, options);
    let mut documents = parsed.or_else(|error| {
        let why = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // Inside an alias the library wraps the cause as text. A test pins it.
        if why.contains("too large or too complex") {
            let what = "it is too large or too deeply nested, with its aliases written out";
            return Err(format!("{what}; use fewer aliases, or split it ({why})"));
        }
        // Several JSON values in a row, as from two kubectl commands, are not YAML.
        let values: Result<Vec<Value>, _> =
            serde_json::Deserializer::from_str(&text).into_iter().collect();
        values.ok().filter(|all| all.len() > 1).ok_or(format!("not valid YAML or JSON: {why}"))
    })?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Converts a value, naming the field that does not fit. `at` is where the value itself is.
pub fn typed<T: DeserializeOwned>(value: &Value, at: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let found = error.path().iter().try_fold(value, |value, segment| match segment {
            Segment::Seq { index } => value.get(index),
            Segment::Map { key } | Segment::Enum { variant: key } => value.get(key),
            Segment::Unknown => None,
        });
        let advice = match found {
            Some(Value::Bool(_) | Value::Number(_)) => "; if it is meant as text, put it in quotes",
            Some(Value::String(text))
                if matches!(serde_json::from_str(text), Ok(Value::Bool(_) | Value::Number(_))) =>
            {
                "; remove the quotes"
            }
            Some(Value::Null) => "; give it a value or remove it",
            _ => "",
        };
        let path = format!("{at}.{}", error.path());
        match path.trim_matches('.') {
            "" => format!("{}{advice}", error.inner()),
            path => format!("{path}: {}{advice}", error.inner()),
        }
    })
}

/// Fails if one of the object's own keys has no value.
pub fn refuse_empty_keys(object: &Value, at: &str) -> Result<(), String> {
    match object.as_object().and_then(|keys| keys.iter().find(|(_, value)| value.is_null())) {
        Some((key, _)) => {
            let path = format!("{at}.{key}");
            Err(format!("{} has no value; give it one or remove it", path.trim_start_matches('.')))
        }
        None => Ok(()),
    }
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
