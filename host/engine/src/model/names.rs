//! Kubernetes' rules for names. The guest library has them too, but a guest need not use it.

pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_lower_case_word)
}

/// The key of a label or an annotation.
pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_object_name(prefix) && is_key_name(name),
        None => is_key_name(key),
    }
}

fn is_key_name(name: &str) -> bool {
    !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value))
}

/// A role's or a binding's name may be anything that fits in a URL's path segment.
pub fn is_rbac_name(name: &str) -> bool {
    (1..=253).contains(&name.len())
        && !matches!(name, "." | "..")
        && !name.contains(|c: char| c == '/' || c == '%' || c.is_control())
}

/// In a pattern `*` is any run of characters, and `?` is any one.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern == name || (is_pattern(pattern) && wildmatch::WildMatch::new(pattern).matches(name))
}

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// Letters and digits, with `-`, `_` or `.` allowed between them.
fn is_word(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}

fn is_lower_case_word(text: &str) -> bool {
    is_word(text) && !text.contains(|c| matches!(c, '_' | 'A'..='Z'))
}

/// For a namespace from a file, which the API server has not checked.
pub fn check_namespace_name(name: &str) -> Result<(), String> {
    if is_namespace_name(name) {
        return Ok(());
    }
    let rule = "use at most 63 lower-case letters, digits and '-'";
    Err(format!("{name:?} is not a namespace's name; {rule}"))
}
