//! Kubernetes objects, trimmed to what sakeeper reads.

use super::{LAST_APPLIED, NAME_LABEL, StringMap, printable};

/// An object within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{kind} {}", printable(name))]
pub struct ObjectId {
    pub kind: &'static str,
    pub name: String,
    /// Two API groups may each have a kind of one name.
    pub group: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub name: String,
    pub uid: String,
    /// The resourceVersion, which grows with every write to a kind.
    pub version: u64,
    /// Deleted, and waiting for finalizers.
    pub terminating: bool,
}

impl Meta {
    /// For an object that is not in a cluster.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl Namespace {
    /// The namespace as a policy sees it, whether it came from a cluster or from a file.
    pub fn new(meta: Meta, mut labels: StringMap, mut annotations: StringMap) -> Self {
        if labels.get(NAME_LABEL) != Some(&meta.name) {
            labels.set(NAME_LABEL, Some(meta.name.clone()));
        }
        annotations.set(LAST_APPLIED, None);
        Self { meta, labels, annotations }
    }
}
