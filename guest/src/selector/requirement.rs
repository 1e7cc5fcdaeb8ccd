//! One requirement of a label selector, such as `env in (dev,prod)` or `!frozen`.

use crate::{StringMap, names};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requirement {
    pub key: String,
    pub condition: Condition,
}

/// An operator with its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Condition {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Requirement {
    pub fn new(key: &str, condition: Condition) -> Result<Self, String> {
        names::check_label_key(key)?;
        if let Condition::In(values) | Condition::NotIn(values) = &condition {
            for value in values {
                names::check_label_value(value)?;
            }
        }
        Ok(Self { key: key.to_owned(), condition })
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        let value = labels.get(&self.key);
        match &self.condition {
            Condition::In(values) => value.is_some_and(|value| values.contains(value)),
            Condition::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Condition::Exists => value.is_some(),
            Condition::DoesNotExist => value.is_none(),
            Condition::GreaterThan(bound) => as_number(value).is_some_and(|number| number > *bound),
            Condition::LessThan(bound) => as_number(value).is_some_and(|number| number < *bound),
        }
    }
}

fn as_number(label_value: Option<&String>) -> Option<i64> {
    label_value?.parse().ok()
}

/// With the empty value once at most, because Kubernetes refuses `(dev,,)`.
fn joined(values: &[String]) -> String {
    let mut shown: Vec<&str> = Vec::new();
    for value in values {
        if !value.is_empty() || !shown.contains(&"") {
            shown.push(value);
        }
    }
    shown.join(",")
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = &self.key;
        match &self.condition {
            Condition::In(values) if values.len() == 1 => write!(f, "{key}={}", values.concat()),
            Condition::NotIn(values) if values.len() == 1 => {
                write!(f, "{key}!={}", values.concat())
            }
            Condition::In(values) => write!(f, "{key} in ({})", joined(values)),
            Condition::NotIn(values) => write!(f, "{key} notin ({})", joined(values)),
            Condition::Exists => write!(f, "{key}"),
            Condition::DoesNotExist => write!(f, "!{key}"),
            Condition::GreaterThan(bound) => write!(f, "{key}>{bound}"),
            Condition::LessThan(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
