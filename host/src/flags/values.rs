//! Parsers for flag values.

use sakeeper_engine::document::OciRef;
use sakeeper_engine::model::names::{check_namespace_name, is_object_name};
use std::time::Duration;

/// A duration such as `15s`, of at least a millisecond and at most ten years.
pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let sane = Duration::from_millis(1)..=Duration::from_secs(10 * 365 * 86400);
    if !sane.contains(&duration) {
        return Err("give between 1ms and 10 years".to_owned());
    }
    Ok(duration)
}

pub fn namespace_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    check_namespace_name(name)?;
    Ok(name.to_owned())
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    if !is_object_name(text) {
        return Err("a name is lower-case letters, digits, '-' and '.'");
    }
    Ok(text.to_owned())
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(rate) if rate.is_finite() => Ok(rate),
        _ => Err("give a number"),
    }
}

/// Whatever can be the host of a module's reference.
pub fn registry_host(text: &str) -> Result<String, &'static str> {
    match format!("oci://{text}/r:t").parse() {
        Ok(OciRef(reference)) if reference.registry() == text => Ok(text.to_owned()),
        _ => Err("write the host alone, such as registry.example.com or registry.example.com:5000"),
    }
}

/// For a list that has a default, and can be emptied with `''`.
pub fn namespace_name_or_none(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { namespace_name(text) }
}

pub fn without_blanks(mut list: Option<Vec<String>>) -> Option<Vec<String>> {
    list.as_mut()?.retain(|entry| !entry.is_empty());
    list
}
