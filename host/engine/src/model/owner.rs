//! The policies that a record names.

use super::PolicyName;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Spelt `NAME` for a resource, and otherwise as in `file:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Owner {
    pub name: PolicyName,
    pub origin: Origin,
}

/// Where a policy came from, which tells what its absence means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    Resource,
    File,
    /// A document with `onDelete: Orphan`. Once it has left its file, only the record can say so.
    OrphaningFile,
    /// Records of version 2 did not say.
    Unknown,
}

const PREFIXES: [(Origin, &str); 3] = [
    (Origin::File, "file:"),
    (Origin::OrphaningFile, "file-orphan:"),
    (Origin::Unknown, "unknown:"),
];

impl Owner {
    pub fn is_from_file(&self) -> bool {
        matches!(self.origin, Origin::File | Origin::OrphaningFile)
    }
}

impl From<String> for Owner {
    fn from(text: String) -> Self {
        let mut prefixed = PREFIXES
            .iter()
            .filter_map(|(origin, prefix)| Some((*origin, text.strip_prefix(prefix)?)));
        let (origin, name) = prefixed.next().unwrap_or((Origin::Resource, &text));
        Self { name: name.into(), origin }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = PREFIXES.iter().find(|(origin, _)| *origin == self.origin);
        write!(f, "{}{}", prefix.map_or("", |(_, prefix)| prefix), self.name)
    }
}

impl From<Owner> for String {
    fn from(owner: Owner) -> Self {
        owner.to_string()
    }
}
