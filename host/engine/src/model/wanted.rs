//! The objects that a policy can ask for.

use super::{Role, StringMap, Subject};
use std::collections::HashSet;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct WantedAccount {
    pub name: String,
    /// If this is false, the account is only amended, where it exists already.
    pub create: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
    pub roles: Vec<Role>,
    pub reason: String,
}

impl WantedAccount {
    pub fn find<'a>(sorted: &'a [Self], name: &str) -> Option<&'a Self> {
        let index = sorted.binary_search_by(|account| account.name.as_str().cmp(name)).ok()?;
        sorted.get(index)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct WantedBinding {
    pub name: String,
    pub role: Role,
    pub subjects: Vec<Subject>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub reason: String,
}

impl WantedBinding {
    /// Whether the two are equal, apart from their reasons and the order of their subjects.
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.role == other.role
            && self.labels == other.labels
            && self.annotations == other.annotations
            && (self.subjects == other.subjects || self.subject_set() == other.subject_set())
    }

    fn subject_set(&self) -> HashSet<&Subject> {
        self.subjects.iter().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct WantedSecret {
    pub name: String,
    /// The Secret to copy, as `NAMESPACE/NAME`.
    pub source: String,
    pub reason: String,
}
