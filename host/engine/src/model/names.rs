//! Kubernetes' rules for names. The guest library has them too, but a guest need not use it.

pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

pub fn is_object_name(name: &str) -> bool {
    let is_label = |part| is_word(part) && !part.contains(|c| matches!(c, '_' | 'A'..='Z'));
    name.len() <= 253 && name.split('.').all(is_label)
}

pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(p, name)| (Some(p), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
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

fn is_word(text: &str) -> bool {
    let letter = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(letter)
        && text.ends_with(letter)
        && text.chars().all(|c| letter(c) || matches!(c, '-' | '_' | '.'))
}

/// For a namespace from a file, which the API server has not checked.
pub fn check_namespace_name(name: &str) -> Result<(), String> {
    let rule = "use at most 63 lower-case letters, digits and '-'";
    is_namespace_name(name)
        .then_some(())
        .ok_or_else(|| format!("{name:?} is not a namespace's name; {rule}"))
}
