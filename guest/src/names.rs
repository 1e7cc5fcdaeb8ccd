//! Kubernetes' rules for names, label keys and label values.
//!
//! Check text that tenants control before it goes into a decision, and report a problem
//! instead: the controller refuses a whole account if one of its fields is invalid.
//!
//! ```
//! use sakeeper_guest::names;
//! assert!(names::check_label_key("example.com/team").is_ok());
//! assert!(names::check_object_name("Not_A_Name").is_err());
//! ```

const OBJECT_NAME_RULE: &str =
    "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
const NAMESPACE_NAME_RULE: &str =
    "at most 63 lower-case letters, digits and '-', with a letter or digit at each end";
const KEY_RULE: &str = "an optional DNS name and '/', then at most 63 letters, digits, '-', '_' \
    and '.', with a letter or digit at each end";
const DATA_KEY_RULE: &str = "at most 253 letters, digits, '-', '_' and '.'";
const LABEL_VALUE_RULE: &str =
    "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

/// Checks the name of a ServiceAccount or a Secret.
pub fn check_object_name(name: &str) -> Result<(), String> {
    if !is_dns_subdomain(name) {
        return Err(invalid_message(name, "name", OBJECT_NAME_RULE));
    }
    Ok(())
}

/// Checks the name of a namespace.
pub fn check_namespace_name(name: &str) -> Result<(), String> {
    if name.len() > 63 || !is_dns_label(name) {
        return Err(invalid_message(name, "namespace name", NAMESPACE_NAME_RULE));
    }
    Ok(())
}

/// Checks a label key.
pub fn check_label_key(key: &str) -> Result<(), String> {
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name_segment(name),
        None => is_name_segment(key),
    };
    if !is_valid {
        return Err(invalid_message(key, "key", KEY_RULE));
    }
    Ok(())
}

/// Checks an annotation key, which unlike a label key may have capitals in its prefix.
pub fn check_annotation_key(key: &str) -> Result<(), String> {
    check_label_key(&key.to_ascii_lowercase())
}

/// Checks a label value.
pub fn check_label_value(value: &str) -> Result<(), String> {
    if !value.is_empty() && !is_name_segment(value) {
        return Err(invalid_message(value, "label value", LABEL_VALUE_RULE));
    }
    Ok(())
}

/// Checks a key in the data of a Secret or a ConfigMap.
pub fn check_data_key(key: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=253).contains(&key.len()) || !key.bytes().all(is_allowed) {
        return Err(invalid_message(key, "key", DATA_KEY_RULE));
    }
    Ok(())
}

fn invalid_message(text: &str, what: &str, rule: &str) -> String {
    // A tenant's text may be very long.
    let shown = &text[..text.floor_char_boundary(300)];
    let ellipsis = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{ellipsis} is not a valid {what}; use {rule}")
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

/// Checks the characters only. Kubernetes does not limit the length of a label within a subdomain.
fn is_dns_label(text: &str) -> bool {
    consists_of(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// The part of a label key after its prefix. A label value follows the same rule.
fn is_name_segment(text: &str) -> bool {
    text.len() <= 63 && consists_of(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

/// Whether `text` starts and ends with an alphanumeric, and has only those and `punctuation` in it.
fn consists_of(text: &str, is_alphanumeric: impl Fn(u8) -> bool, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&byte| is_alphanumeric(byte))
        && bytes.last().is_some_and(|&byte| is_alphanumeric(byte))
        && bytes.iter().all(|&byte| is_alphanumeric(byte) || punctuation.contains(&byte))
}
