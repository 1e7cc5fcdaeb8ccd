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

/// Checks the name of a ServiceAccount or a Secret.
pub fn check_object_name(name: &str) -> Result<(), String> {
    require(
        is_subdomain(name),
        name,
        "name",
        "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    )
}

/// Checks the name of a namespace.
pub fn check_namespace_name(name: &str) -> Result<(), String> {
    require(
        name.len() <= 63 && is_dns_label(name),
        name,
        "namespace name",
        "at most 63 lower-case letters, digits and '-', with a letter or digit at each end",
    )
}

/// Checks a label key.
pub fn check_label_key(key: &str) -> Result<(), String> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_word(name),
        None => is_word(key),
    };
    require(
        valid,
        key,
        "key",
        "an optional DNS name and '/', then at most 63 letters, digits, '-', '_' and '.', \
         with a letter or digit at each end",
    )
}

/// Checks an annotation key, which unlike a label key may have capitals in its prefix.
pub fn check_annotation_key(key: &str) -> Result<(), String> {
    check_label_key(&key.to_ascii_lowercase())
}

/// Checks a label value.
pub fn check_label_value(value: &str) -> Result<(), String> {
    require(
        value.is_empty() || is_word(value),
        value,
        "label value",
        "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end",
    )
}

fn require(valid: bool, text: &str, what: &str, rule: &str) -> Result<(), String> {
    if valid {
        return Ok(());
    }
    // A tenant's text may be very long.
    let shown = &text[..text.floor_char_boundary(300)];
    let cut = if shown.len() < text.len() { "…" } else { "" };
    Err(format!("{shown:?}{cut} is not a valid {what}; use {rule}"))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_dns_label(text: &str) -> bool {
    spelled_with(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && spelled_with(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

fn spelled_with(text: &str, letter: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&byte| letter(byte))
        && bytes.last().is_some_and(|&byte| letter(byte))
        && bytes.iter().all(|&byte| letter(byte) || inner.contains(&byte))
}
