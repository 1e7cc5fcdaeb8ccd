//! The objects that a policy can ask for.

use super::{Body, OwnMetadata, Role, StringMap, Subject};
use jiff::Timestamp;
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
    /// From then on it is not wanted.
    pub expires_at: Option<Timestamp>,
    pub reason: String,
}

impl WantedBinding {
    /// Whether the two are equal, apart from their reasons and the order of their subjects.
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.role == other.role
            && self.expires_at == other.expires_at
            && self.labels == other.labels
            && self.annotations == other.annotations
            && (self.subjects == other.subjects || self.subject_set() == other.subject_set())
    }

    fn subject_set(&self) -> HashSet<&Subject> {
        self.subjects.iter().collect()
    }
}

/// A copy of a Secret or of a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct WantedCopy {
    pub name: String,
    /// What to copy, as `NAMESPACE/NAME`.
    pub source: String,
    /// The only keys to copy. `None`: all of them.
    pub keys: Option<Vec<String>>,
    pub metadata: OwnMetadata,
    /// Whether it gets its source's labels and annotations too.
    pub copy_metadata: bool,
    /// It is created when it is missing, and after that it is the tenant's.
    pub if_not_present: bool,
    pub reason: String,
}

impl WantedCopy {
    /// Whether the two are equal, apart from their reasons.
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.name == other.name
            && self.source == other.source
            && self.keys == other.keys
            && self.metadata == other.metadata
            && self.copy_metadata == other.copy_metadata
            && self.if_not_present == other.if_not_present
    }

    pub fn is_its_source_in(&self, namespace: &str) -> bool {
        self.source.split_once('/') == Some((namespace, &self.name))
    }
}

/// An object of any kind.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct WantedManifest {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub metadata: OwnMetadata,
    pub body: Body,
    /// It is created when it is missing, and after that it is the tenant's.
    pub if_not_present: bool,
    pub reason: String,
}

/// Tells an object from all others in its namespace, and sorts by kind and then by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ManifestKey<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub group: &'a str,
}

impl<'a> ManifestKey<'a> {
    pub fn of_config_map(name: &'a str) -> Self {
        Self { kind: "ConfigMap", name, group: "" }
    }
}

impl WantedManifest {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_of(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    pub fn key(&self) -> ManifestKey<'_> {
        ManifestKey { kind: &self.kind, name: &self.name, group: self.group() }
    }

    /// Whether the two are equal, apart from their reasons.
    pub fn means_the_same(&self, other: &Self) -> bool {
        self.key() == other.key()
            && self.api_version == other.api_version
            && self.metadata == other.metadata
            && self.body == other.body
            && self.if_not_present == other.if_not_present
    }
}
