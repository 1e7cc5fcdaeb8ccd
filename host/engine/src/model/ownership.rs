//! The record that sakeeper keeps on each object of what it did there.

use super::shared::{Recent, shared};
use super::{Origin, Owner, WantedAccount};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const ANNOTATION: &str = "sakeeper.dev/managed";
/// For `kubectl get -l`. It comes with the record of an object that we create and goes with it, and
/// nothing is decided on it.
pub const CREATED_LABEL: &str = "sakeeper.dev/created";
/// Our name in `managedFields`, which is how the API server tells us who wrote the annotation.
pub const FIELD_MANAGER: &str = "sakeeper";
const VERSION: u32 = 3;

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
    pub restored: bool,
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
    pub subjects: Vec<String>,
    /// On a copy of a Secret: `NAMESPACE/NAME` of the original.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The [`Item`]s that are each policy's. One that is in no list comes from a record of version 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    policies: Arc<Owners>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<HeldDeletion>>,
}

type Owners = BTreeMap<Owner, Vec<String>>;

/// Marks an account whose deletion was over the speed limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HeldDeletion {
    /// The `releaseHold` that releases it.
    pub id: String,
    /// The limit at the time. Under a higher one it is tried again.
    pub max_removals: u64,
}

thread_local!(static OWNERS: Recent<Owners> = Recent::default());

/// A value that we set, and the one it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim<T> {
    pub set: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<T>,
}

/// One thing that a record claims.
#[derive(Clone, Copy, PartialEq, derive_more::Display)]
pub enum Item<'a> {
    #[display("created")]
    Created,
    #[display("labels/{_0}")]
    Label(&'a str),
    #[display("annotations/{_0}")]
    Annotation(&'a str),
    #[display("imagePullSecrets/{_0}")]
    PullSecret(&'a str),
    #[display("automount")]
    Automount,
}

impl Item<'_> {
    /// The value that is wanted for it, if any.
    pub fn wanted(self, account: &WantedAccount) -> Option<&str> {
        match self {
            Self::Created => account.create.then_some(""),
            Self::Label(key) => account.labels.get(key).map(String::as_str),
            Self::Annotation(key) => account.annotations.get(key).map(String::as_str),
            Self::PullSecret(name) => {
                account.pull_secrets.iter().any(|it| it == name).then_some("")
            }
            Self::Automount => account.automount.map(|it| if it { "true" } else { "false" }),
        }
    }

    /// The value that we set for it, if any.
    pub fn claimed(self, record: &Ownership) -> Option<&str> {
        match self {
            Self::Created => (record.created || record.restored).then_some(""),
            Self::Label(key) => Some(&record.labels.get(key)?.set),
            Self::Annotation(key) => Some(&record.annotations.get(key)?.set),
            Self::PullSecret(name) => {
                record.image_pull_secrets.iter().any(|it| it == name).then_some("")
            }
            Self::Automount => {
                record.automount.as_ref().map(|it| if it.set { "true" } else { "false" })
            }
        }
    }

    /// Makes it wanted as the record has it, or with `None` not wanted.
    pub fn set(self, account: &mut WantedAccount, record: Option<&Ownership>) {
        let value = record.and_then(|record| self.claimed(record)).map(str::to_owned);
        match self {
            Self::Created => account.create = value.is_some(),
            Self::Label(key) => _ = account.labels.set(key, value),
            Self::Annotation(key) => _ = account.annotations.set(key, value),
            Self::PullSecret(name) => {
                account.pull_secrets.retain(|it| it != name);
                account.pull_secrets.extend(value.map(|_| name.to_owned()));
            }
            Self::Automount => account.automount = value.map(|value| value == "true"),
        }
    }
}

/// How far an object's annotation can be trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Provenance {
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

    /// `None` for a record that is damaged, or of an unknown version.
    pub fn parse(annotation: &str) -> Option<Self> {
        let mut record = serde_json::from_str(annotation).ok().and_then(Self::migrated)?;
        record.policies = shared(&OWNERS, record.policies);
        record.image_pull_secrets.shrink_to_fit();
        record.subjects.shrink_to_fit();
        Some(record)
    }

    /// Version 1 named no policy, and version 2 did not say where one came from. The planner fills
    /// that in, so the next plan rewrites the record.
    fn migrated(mut self) -> Option<Self> {
        match self.v {
            1 | VERSION => {}
            2 => {
                let without_origin = |(owner, items): (&Owner, &Vec<String>)| {
                    (Owner { name: owner.name.clone(), origin: Origin::Unknown }, items.clone())
                };
                self.policies = Arc::new(self.policies.iter().map(without_origin).collect());
            }
            _ => return None,
        }
        self.v = VERSION;
        Some(self)
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let created = (self.created || self.restored).then_some(Item::Created);
        (created.into_iter())
            .chain(self.labels.keys().map(|key| Item::Label(key)))
            .chain(self.annotations.keys().map(|key| Item::Annotation(key)))
            .chain(self.image_pull_secrets.iter().map(|name| Item::PullSecret(name)))
            .chain(self.automount.as_ref().map(|_| Item::Automount))
    }

    /// Sorted.
    pub fn owners(&self, item: Item) -> Vec<Owner> {
        let item = item.to_string();
        self.policies
            .iter()
            .filter(|(_, all)| all.contains(&item))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn all_owners(&self) -> Vec<Owner> {
        self.policies.keys().cloned().collect()
    }

    pub fn set_owners(&mut self, mut owners: impl FnMut(&Self, Item) -> Vec<Owner>) {
        let mut policies = Owners::new();
        for item in self.items() {
            for owner in owners(self, item) {
                policies.entry(owner).or_default().push(item.to_string());
            }
        }
        self.policies = shared(&OWNERS, policies.into());
    }

    pub fn is_about(&self, namespace: &str, name: &str) -> bool {
        self.object.split_once('/') == Some((namespace, name))
    }

    /// The record without what could delete an account or write a value that we never saw.
    pub fn for_revoking(&self) -> Self {
        let mut record = Self {
            created: false,
            restored: self.restored || self.created,
            held: None,
            ..self.clone()
        };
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
    fn older_versions_read_whole_and_write_back_as_the_latest() {
        let record = Ownership::parse(VERSION_1).unwrap();
        assert_eq!(record.labels["team"], Claim { set: "web".into(), was: Some("old".into()) });
        assert_eq!(record.to_annotation(), VERSION_1.replace(r#""v":1"#, r#""v":3"#));

        let with = |version, owner| {
            format!(
                r#"{{"v":{version},"object":"a/ci","created":true,"policies":{{"{owner}":["created"]}}}}"#
            )
        };
        assert_eq!(Ownership::parse(&with(2, "p")).unwrap().to_annotation(), with(3, "unknown:p"));
        for owner in ["p", "file:", "file:file:p", "file-orphan:p", "unknown:p"] {
            assert_eq!(Ownership::parse(&with(3, owner)).unwrap().to_annotation(), with(3, owner));
        }
    }

    #[test]
    fn a_copied_damaged_or_newer_record_is_not_trusted() {
        let record = Ownership::parse(VERSION_1).unwrap();
        assert!(
            record.is_about("a", "ci")
                && !record.is_about("b", "ci")
                && !record.is_about("a", "other")
        );
        assert_eq!(Ownership::parse(&VERSION_1[..40]), None);
        assert_eq!(Ownership::parse(&VERSION_1.replace(r#""v":1"#, r#""v":4"#)), None);
        assert_eq!(Ownership::parse(r#"{"created":true}"#), None);
    }
}
