//! The policies that a record names.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// A policy's `metadata.name`. A document that is alone may have none, and is then called "".
pub type PolicyName = Arc<str>;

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
        for (origin, prefix) in PREFIXES {
            if let Some(name) = text.strip_prefix(prefix) {
                return Self { name: name.into(), origin };
            }
        }
        Self { name: text.into(), origin: Origin::Resource }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((_, prefix)) = PREFIXES.iter().find(|(origin, _)| *origin == self.origin) {
            f.write_str(prefix)?;
        }
        f.write_str(&self.name)
    }
}

impl From<Owner> for String {
    fn from(owner: Owner) -> Self {
        owner.to_string()
    }
}
