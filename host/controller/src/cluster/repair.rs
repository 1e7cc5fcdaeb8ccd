//! Reads JSON that the API server takes and our libraries do not.
//!
//! Whoever may write an object chooses its `managedFields`. They can nest them past serde's 128
//! levels, or date them 9999-12-31, which is later than k8s-openapi's last time. Only such a part
//! is lost here, and the rest of the object is read as it is.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;

/// A list or an object that starts below this level is read as `{}`.
const DEEPEST_KEPT: usize = 120;

/// Reads an object, a list of objects or an AdmissionReview.
pub fn read_repairing(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut json: Value = match serde_json::from_slice(bytes) {
        Ok(json) => json,
        Err(error) if error.is_eof() => return Err(error),
        Err(_) => serde_json::from_str(&repair_text(&String::from_utf8_lossy(bytes))?)?,
    };
    for pointer in ["", "/request/object", "/request/oldObject"] {
        if let Some(object) = json.pointer_mut(pointer) {
            drop_unreadable_times(object);
        }
    }
    if let Some(Value::Array(items)) = json.get_mut("items") {
        for item in items {
            drop_unreadable_times(item);
        }
    }
    Ok(json)
}

fn drop_unreadable_times(object: &mut Value) {
    let Some(Value::Array(managers)) = object.pointer_mut("/metadata/managedFields") else {
        return;
    };
    for manager in managers.iter_mut().filter_map(Value::as_object_mut) {
        if manager.get("time").is_some_and(|time| Time::deserialize(time).is_err()) {
            manager.remove("time");
        }
    }
}

/// Cuts off what is too deep, and replaces the strings and numbers that serde refuses.
fn repair_text(text: &str) -> serde_json::Result<String> {
    let mut repaired = String::with_capacity(text.len());
    let mut depth: usize = 0;
    let mut rest = text;
    while let Some(token) = first_token(rest) {
        rest = &rest[token.len()..];
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" if depth == 0 => return Err(Error::custom("it is not JSON")),
            _ => {}
        }
        if depth <= DEEPEST_KEPT {
            repaired.push_str(readable(token));
        }
        if matches!(token, "}" | "]") {
            depth -= 1;
            if depth == DEEPEST_KEPT {
                repaired.push_str("{}");
            }
        }
    }
    Ok(repaired)
}

/// A string with its quotes, a number, or else one character.
fn first_token(text: &str) -> Option<&str> {
    let length = match text.chars().next()? {
        '"' => length_of_string(text),
        '-' | '0'..='9' => {
            let is_in_number = |next: char| next.is_ascii_digit() || "+-.eE".contains(next);
            text.find(|next| !is_in_number(next)).unwrap_or(text.len())
        }
        other => other.len_utf8(),
    };
    Some(&text[..length])
}

fn length_of_string(text: &str) -> usize {
    let mut is_escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return index + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}

/// serde refuses a string with half a surrogate pair, and a number such as `1e999`.
fn readable(token: &str) -> &str {
    match token.as_bytes() {
        [b'"', ..] if serde_json::from_str::<String>(token).is_err() => "\"\u{fffd}\"",
        [b'-' | b'0'..=b'9', ..] if serde_json::from_str::<f64>(token).is_err() => "null",
        _ => token,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_the_parts_that_serde_refuses_are_lost() {
        let deep = "[".repeat(10_000) + r#""]""# + &"]".repeat(10_000);
        let text = format!(
            r#"{{"a": {deep}, "b": "\ud800", "c": -1e999, "d": ["é\\", "\"[", true, 1e3]}}"#
        );
        let json = read_repairing(text.as_bytes()).unwrap();
        assert_eq!(json["a"].pointer(&"/0".repeat(DEEPEST_KEPT - 1)), Some(&json!({})));
        assert_eq!(json["b"], "\u{fffd}");
        assert_eq!(json["c"], Value::Null);
        assert_eq!(json["d"], json!(["é\\", "\"[", true, 1e3]));
    }

    #[test]
    fn what_is_not_json_is_an_error() {
        for text in ["", "]", "<html>", "{\"a\": \"\\"] {
            assert!(read_repairing(text.as_bytes()).is_err(), "{text}");
        }
    }
}
