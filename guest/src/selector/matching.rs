//! A selector is a list of requirements, and matches the labels that meet all of them.

use super::parse;
use super::requirement::Requirement;
use crate::StringMap;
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
pub struct Selector {
    pub(crate) requirements: Vec<Requirement>,
}

impl Selector {
    /// Whether the labels meet every requirement.
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.first_unmet(labels).is_none()
    }

    /// The keys of the labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements.iter().map(|requirement| requirement.key.as_str())
    }

    pub(crate) fn first_unmet(&self, labels: &StringMap) -> Option<&Requirement> {
        self.requirements.iter().find(|requirement| !requirement.matches(labels))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse::requirements(text) {
            Ok(requirements) => Ok(Self { requirements }),
            Err(why) => Err(format!("bad selector {text:?}: {why}")),
        }
    }
}
