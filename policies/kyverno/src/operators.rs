//! The operators of Kyverno's conditions.
//!
//! Text is tried as a duration, then as a quantity, and only then as text with wildcards. So `1h`
//! equals `60m`, `1Gi` equals `1024Mi`, and `web` equals `w*`.
//!
//! What cannot be compared meets neither an operator nor its opposite. The functions here return
//! `None` for that.

use crate::json::into_text;
use crate::units::{parse_duration, parse_quantity};
use sakeeper_guest::v2::Glob;
use serde_json::Value;
use std::cmp::Ordering;

#[derive(Clone, Copy)]
pub enum Operator {
    Equals,
    NotEquals,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    /// Deprecated in Kyverno. It is `AllIn` with no ranges, and no wildcards for a list of keys.
    In,
    /// Deprecated in Kyverno. It is `AnyNotIn` with the limits of `In`.
    NotIn,
    Compare(Comparison),
    CompareDurations(Comparison),
}

#[derive(Clone, Copy)]
pub enum Comparison {
    GreaterThan,
    GreaterThanOrEquals,
    LessThan,
    LessThanOrEquals,
}

impl Operator {
    /// Kyverno takes the names in any case.
    pub fn parse(name: &str) -> Result<Self, String> {
        let operator = match name.to_lowercase().as_str() {
            "equal" | "equals" => Self::Equals,
            "notequal" | "notequals" => Self::NotEquals,
            "anyin" => Self::AnyIn,
            "allin" => Self::AllIn,
            "anynotin" => Self::AnyNotIn,
            "allnotin" => Self::AllNotIn,
            "in" => Self::In,
            "notin" => Self::NotIn,
            "greaterthan" => Self::Compare(Comparison::GreaterThan),
            "greaterthanorequals" => Self::Compare(Comparison::GreaterThanOrEquals),
            "lessthan" => Self::Compare(Comparison::LessThan),
            "lessthanorequals" => Self::Compare(Comparison::LessThanOrEquals),
            "durationgreaterthan" => Self::CompareDurations(Comparison::GreaterThan),
            "durationgreaterthanorequals" => {
                Self::CompareDurations(Comparison::GreaterThanOrEquals)
            }
            "durationlessthan" => Self::CompareDurations(Comparison::LessThan),
            "durationlessthanorequals" => Self::CompareDurations(Comparison::LessThanOrEquals),
            _ => return Err(format!("the operator {name} is not supported")),
        };
        Ok(operator)
    }

    pub fn holds(self, key: &Value, value: &Value) -> bool {
        self.try_holds(key, value).unwrap_or(false)
    }

    fn try_holds(self, key: &Value, value: &Value) -> Option<bool> {
        let holds = match self {
            Self::Equals => equals(key, value)?,
            Self::NotEquals => !equals(key, value)?,
            Self::AnyIn => self.find_keys(key, value)?.contains(&true),
            Self::AllIn | Self::In => !self.find_keys(key, value)?.contains(&false),
            Self::AnyNotIn | Self::NotIn => self.find_keys(key, value)?.contains(&false),
            Self::AllNotIn => !self.find_keys(key, value)?.contains(&true),
            Self::Compare(comparison) => comparison.accepts(compare(key, value)?),
            Self::CompareDurations(comparison) => comparison.accepts(compare_seconds(key, value)?),
        };
        Some(holds)
    }

    /// For each key, whether it is among the values. `key` is one key or a list of them.
    fn find_keys(self, key: &Value, values: &Value) -> Option<Vec<bool>> {
        let is_deprecated = matches!(self, Self::In | Self::NotIn);
        let search = KeySearch {
            values,
            takes_wildcards: !(is_deprecated && key.is_array()),
            takes_ranges: !is_deprecated,
        };
        match key {
            Value::Null | Value::Object(_) => None,
            Value::Array(keys) => keys.iter().map(|key| search.finds(key)).collect(),
            key => Some(vec![search.finds(key)?]),
        }
    }
}

impl Comparison {
    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::GreaterThan => ordering.is_gt(),
            Self::GreaterThanOrEquals => ordering.is_ge(),
            Self::LessThan => ordering.is_lt(),
            Self::LessThanOrEquals => ordering.is_le(),
        }
    }
}

/// How `AnyIn` and its like look for a key.
struct KeySearch<'a> {
    /// A list, or a text that is a wildcard pattern, a list in JSON or a range.
    values: &'a Value,
    /// Whether wildcards count in a list of values, and in the key that is looked for there.
    takes_wildcards: bool,
    takes_ranges: bool,
}

impl KeySearch<'_> {
    fn finds(&self, key: &Value) -> Option<bool> {
        let key_text = into_text(key.clone());
        match self.values {
            Value::Array(items) => Some(items.iter().any(|item| self.is_match(&key_text, item))),
            Value::String(text) => {
                if Glob::new(text).matches(&key_text) {
                    Some(true)
                } else if let Ok(items) = serde_json::from_str::<Vec<String>>(text) {
                    Some(items.contains(&key_text))
                } else if self.takes_ranges {
                    Some(is_in_range(key, text))
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    fn is_match(&self, key: &str, item: &Value) -> bool {
        let item = into_text(item.clone());
        if item == key {
            return true;
        }
        self.takes_wildcards && (Glob::new(&item).matches(key) || Glob::new(key).matches(&item))
    }
}

/// For a range such as `1-10` or `1Gi-2Gi`, which includes both ends.
fn is_in_range(key: &Value, range: &str) -> bool {
    let Some((lowest, highest)) = range.split_once('-') else { return false };
    compare(key, &Value::from(lowest)).is_some_and(Ordering::is_ge)
        && compare(key, &Value::from(highest)).is_some_and(Ordering::is_le)
}

fn equals(key: &Value, value: &Value) -> Option<bool> {
    match (key, value) {
        (Value::Null, _) => None,
        (Value::Number(key), Value::String(value)) => Some(key.as_f64() == value.parse().ok()),
        (Value::Number(key), _) => Some(key.as_f64() == value.as_f64()),
        (Value::String(_), _) if let Some(ordering) = compare_seconds(key, value) => {
            Some(ordering.is_eq())
        }
        (Value::String(key), Value::String(value)) => match parse_quantity(key) {
            Some(quantity) if !value.is_empty() => Some(quantity == parse_quantity(value)?),
            _ => Some(Glob::new(value).matches(key)),
        },
        _ => Some(key == value),
    }
}

/// Compares as durations, or else as numbers and quantities, or else as versions.
fn compare(key: &Value, value: &Value) -> Option<Ordering> {
    compare_seconds(key, value)
        .or_else(|| compare_quantities(key, value))
        .or_else(|| compare_versions(key, value))
}

fn compare_seconds(key: &Value, value: &Value) -> Option<Ordering> {
    as_seconds(key)?.partial_cmp(&as_seconds(value)?)
}

fn compare_quantities(key: &Value, value: &Value) -> Option<Ordering> {
    as_quantity(key)?.partial_cmp(&as_quantity(value)?)
}

fn compare_versions(key: &Value, value: &Value) -> Option<Ordering> {
    Some(as_version(key)?.cmp(&as_version(value)?))
}

/// A number counts as so many seconds.
fn as_seconds(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => parse_duration(text),
        other => other.as_f64(),
    }
}

fn as_quantity(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => parse_quantity(text),
        other => other.as_f64(),
    }
}

/// The three numbers of a version such as `1.10.0`.
fn as_version(value: &Value) -> Option<[u64; 3]> {
    let mut numbers = Vec::new();
    for part in value.as_str()?.split('.') {
        numbers.push(part.parse().ok()?);
    }
    numbers.try_into().ok()
}
