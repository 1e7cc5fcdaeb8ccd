//! Written here because no Rust library parses the string form as the API server does.

mod parse;
mod structured;

use crate::{StringMap, names};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A Kubernetes label selector. The default one matches everything.
///
/// In settings it is a string as `kubectl -l` takes, or `{matchLabels, matchExpressions}`.
///
/// ```
/// # use sakeeper_guest::{Namespace, Selector};
/// let selector: Selector = "env in (dev,prod),!frozen".parse().unwrap();
/// assert!(selector.matches(&Namespace::new("a").with_label("env", "dev").labels));
/// assert!("env in dev".parse::<Selector>().is_err());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub(crate) Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Selector {
    /// Whether the labels meet every requirement.
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.first_unmet(labels).is_none()
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }

    pub(crate) fn first_unmet(&self, labels: &StringMap) -> Option<&Requirement> {
        self.0.iter().find(|requirement| !requirement.matches(labels))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse::requirements(text).map(Self).map_err(|why| format!("bad selector {text:?}: {why}"))
    }
}

impl Requirement {
    fn new(key: &str, test: Test) -> Result<Self, String> {
        names::check_label_key(key)?;
        if let Test::In(values) | Test::NotIn(values) = &test {
            values.iter().try_for_each(|value| names::check_label_value(value))?;
        }
        Ok(Self { key: key.to_owned(), test })
    }

    fn matches(&self, labels: &StringMap) -> bool {
        let value = labels.get(&self.key);
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::In(values) => value.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Test::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values.concat()),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values.concat()),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::GreaterThan(bound) => write!(f, "{key}>{bound}"),
            Test::LessThan(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
