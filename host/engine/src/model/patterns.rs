//! A list of names, some of which have wildcards.

use super::names::{is_pattern, matches};
use std::collections::BTreeSet;

/// The plain names are indexed, because a policy may have taken any number of them from a tenant.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Patterns {
    names: BTreeSet<String>,
    with_wildcards: Vec<String>,
}

impl Patterns {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a String>) -> Self {
        let mut all = Self::default();
        for pattern in patterns {
            if is_pattern(pattern) {
                all.with_wildcards.push(pattern.clone());
            } else {
                all.names.insert(pattern.clone());
            }
        }
        all
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names.contains(name)
            || self.with_wildcards.iter().any(|pattern| matches(pattern, name))
    }
}
