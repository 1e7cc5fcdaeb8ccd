//! Linear-time work on lists whose length a tenant chooses, such as an account's pull secrets.

use std::collections::HashSet;
use std::hash::Hash;

/// Up to this length, scanning a list for each look-up costs less than building an index of it.
pub(super) const SHORT_LIST: usize = 32;

/// Tells whether a list has a name. Nearly all lists are short, and those need no allocation.
pub(crate) enum NameSet<'a> {
    Short(&'a [String]),
    Long(HashSet<&'a str>),
}

impl<'a> NameSet<'a> {
    pub fn new(names: &'a [String]) -> Self {
        if names.len() <= SHORT_LIST {
            Self::Short(names)
        } else {
            Self::Long(names.iter().map(String::as_str).collect())
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        match self {
            Self::Short(names) => names.iter().any(|listed| listed == name),
            Self::Long(names) => names.contains(name),
        }
    }
}

/// Keeps the first of equal items.
pub(crate) fn distinct<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    if items.len() > 1 {
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
    }
}
