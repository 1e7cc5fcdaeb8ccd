//! The record that sakeeper keeps on each object of what it did there.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const ANNOTATION: &str = "sakeeper.dev/managed";
/// Our name in `managedFields`, which is how the API server tells us who wrote the annotation.
pub const FIELD_MANAGER: &str = "sakeeper";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ownership {
    v: u32,
    /// `namespace/name`, so that a record copied to another object is recognised.
    object: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    /// It said `created` when it came back from a backup, which is too little to delete on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) restored: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Claim<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, Claim<String>>,
    /// The entries that we added.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub automount: Option<Claim<bool>>,
    /// On a binding that a policy named: the subjects that we put there, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) subjects: Vec<String>,
    /// On a copy of a Secret: `NAMESPACE/NAME` of the original.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) source: String,
}

/// A value that we set, and the one it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim<T> {
    pub set: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<T>,
}

/// How far an object's annotation can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Provenance {
    /// We wrote it, or there is none.
    #[default]
    Ours,
    /// It names this object, but nothing shows that we wrote it. It is good for revoking only.
    Restored {
        /// The server will soon forget who did write it, so it has to be stored as distrusted.
        fading: bool,
    },
    /// It is about another object.
    Copied(Box<Ownership>),
    /// It is damaged, or of an unknown version.
    Unreadable,
}

impl Ownership {
    pub fn new(namespace: &str, name: &str, created: bool) -> Self {
        Self { v: VERSION, object: format!("{namespace}/{name}"), created, ..Self::default() }
    }

    /// `None` for a record that is damaged, of an unknown version, or about another object.
    pub fn read(annotation: &str, namespace: &str, name: &str) -> Option<Self> {
        Self::parse(annotation).filter(|record| record.is_about(namespace, name))
    }

    pub(crate) fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|record: &Self| record.v == VERSION)
    }

    pub(crate) fn is_about(&self, namespace: &str, name: &str) -> bool {
        self.object.split_once('/') == Some((namespace, name))
    }

    /// The record without what could delete an account or write a value that we never saw.
    pub(crate) fn for_revoking(&self) -> Self {
        let mut record =
            Self { created: false, restored: self.restored || self.created, ..self.clone() };
        record
            .labels
            .values_mut()
            .chain(record.annotations.values_mut())
            .for_each(|it| it.was = None);
        record.automount.iter_mut().for_each(|claim| claim.was = None);
        record
    }

    pub fn to_annotation(&self) -> String {
        // Serialising strings and booleans cannot fail.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Whether there is nothing to record, so that the object carries no mark.
    pub fn is_blank(&self) -> bool {
        !self.created
            && !self.restored
            && self.labels.is_empty()
            && self.annotations.is_empty()
            && self.image_pull_secrets.is_empty()
            && self.automount.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"v":1,"object":"a/ci","created":true,"labels":{"team":{"set":"web","was":"old"}},"annotations":{"arn":{"set":"x"}},"imagePullSecrets":["registry"],"automount":{"set":false}}"#;

    #[test]
    fn version_1_reads_whole_and_writes_back_the_same() {
        let record = Ownership::read(VERSION_1, "a", "ci").unwrap();
        assert_eq!(record.labels["team"], Claim { set: "web".into(), was: Some("old".into()) });
        assert_eq!(record.to_annotation(), VERSION_1);
    }

    #[test]
    fn a_copied_damaged_or_newer_record_is_not_trusted() {
        assert_eq!(Ownership::read(VERSION_1, "b", "ci"), None);
        assert_eq!(Ownership::read(VERSION_1, "a", "other"), None);
        assert_eq!(Ownership::read(&VERSION_1[..40], "a", "ci"), None);
        assert_eq!(Ownership::read(&VERSION_1.replace(r#""v":1"#, r#""v":2"#), "a", "ci"), None);
        assert_eq!(Ownership::read(r#"{"created":true}"#, "a", "ci"), None);
    }
}
