//! Kubernetes objects, trimmed to what sakeeper reads.

use super::ownership::Ownership;
use super::{ExistingAccount, LAST_APPLIED, NAME_LABEL, Role, StringMap};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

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

/// The parts of a ServiceAccount that sakeeper may write.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    pub labels: StringMap,
    /// Without the ownership annotation.
    pub annotations: StringMap,
    pub pull_secrets: Vec<String>,
    pub automount: Option<bool>,
    /// Absent also when the annotation is there but cannot be trusted.
    pub ownership: Option<Box<Ownership>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub meta: Meta,
    pub fields: Fields,
}

impl Account {
    pub fn created_by_us(&self) -> bool {
        self.fields.ownership.as_ref().is_some_and(|ownership| ownership.created)
    }

    /// The account as a policy sees it. Hiding our own writes keeps it from chasing them.
    pub fn as_existing(&self) -> Option<ExistingAccount> {
        if self.created_by_us() {
            return None;
        }
        let mut labels = self.fields.labels.clone();
        for (key, claim) in self.fields.ownership.iter().flat_map(|ownership| &ownership.labels) {
            labels.set(key, claim.was.clone());
        }
        Some(ExistingAccount { name: self.meta.name.clone(), labels })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub meta: Meta,
    pub role: Role,
    pub subjects: Vec<Subject>,
    pub created_by_us: bool,
}

impl Binding {
    /// Only bindings named like this are ever ours, so no others are cached.
    pub const NAME_PREFIX: &str = "sakeeper:";

    /// Unambiguous, because an account's name has no colon.
    pub fn name_for(account: &str, role: &Role) -> String {
        let kind = role.kind().to_ascii_lowercase();
        format!("{}{account}:{kind}:{}", Self::NAME_PREFIX, role.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

impl Subject {
    pub fn account(namespace: &str, name: &str) -> Self {
        Self { kind: "ServiceAccount".into(), name: name.into(), namespace: namespace.into() }
    }
}

/// One namespace and what is in it, each list sorted by name.
#[derive(Clone, Debug)]
pub struct Observed {
    pub namespace: Arc<Namespace>,
    pub accounts: Vec<Arc<Account>>,
    pub bindings: Vec<Arc<Binding>>,
}

impl Observed {
    pub fn name(&self) -> &str {
        &self.namespace.meta.name
    }

    pub fn existing(&self) -> Vec<ExistingAccount> {
        self.accounts.iter().filter_map(|account| account.as_existing()).collect()
    }

    pub fn account(&self, name: &str) -> Option<&Arc<Account>> {
        let index = self.accounts.binary_search_by(|account| account.meta.name.as_str().cmp(name));
        self.accounts.get(index.ok()?)
    }

    /// Whether there is anything here that a policy could remove.
    pub fn has_anything_of_ours(&self) -> bool {
        self.accounts.iter().any(|account| account.fields.ownership.is_some())
            || self.bindings.iter().any(|binding| binding.created_by_us)
    }
}
