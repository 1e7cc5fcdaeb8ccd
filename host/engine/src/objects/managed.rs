use super::{BodyWrite, Diff, SourceSecret};
use crate::model::{ObjectId, ResourceName, Trimmed};
use serde_json::Value;
use std::sync::Arc;

/// A namespaced kind, and its place in the API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    /// Whether an error about a write could quote something that must not be shown.
    pub is_confidential: bool,
}

impl Kind {
    /// Whether the two are one kind, in whichever versions.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.group == other.group
    }

    pub fn api_version(&self) -> String {
        match self.group {
            "" => self.version.to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }

    pub fn resource(&self) -> ResourceName {
        ResourceName::new(self.plural, self.group)
    }

    /// Of its object with this name.
    pub fn id(&self, name: &str) -> ObjectId {
        ObjectId { kind: self.name, name: name.to_owned(), group: self.group }
    }

    pub fn is_kind_of(&self, object: &ObjectId) -> bool {
        self.name == object.kind && self.group == object.group
    }
}

/// An object that sakeeper writes to.
pub trait Managed: Trimmed {
    fn kind(&self) -> Kind;

    fn id(&self) -> ObjectId {
        self.kind().id(&self.meta().name)
    }

    /// The JSON merge patch from `before`, or with none the body of a create. It is never printed.
    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value;

    /// What people may see of that patch. Logs and plans show a value only if it is put here.
    fn describe(before: Option<&Self>, after: &Self, namespace: &str) -> Diff;

    /// A second patch, which gives the fields of the first back to their other managers.
    fn hand_back(_before: &Self, _after: &Self) -> Option<Value> {
        None
    }

    /// The Secret whose values go into the patch as it is sent.
    fn source(&self) -> Option<Arc<SourceSecret>> {
        None
    }

    /// The body that goes into the patch as it is sent.
    fn body_write(&self) -> Option<BodyWrite> {
        None
    }

    /// Whether it carries anything of ours.
    fn is_marked(&self) -> bool;

    /// Whether the policy is an owner of the whole object.
    fn is_owned_by(&self, _policy: &str) -> bool {
        false
    }

    /// Whether any policy could remove or overwrite anything on it.
    fn has_anything_to_lose(&self) -> bool {
        self.is_marked()
    }

    /// A hash of what we want of it, which tells a repeated repair from a change of mind.
    fn intent(&self) -> u64;
}

/// A `{kind, name}` or a `{name}` in the API's JSON.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
}
