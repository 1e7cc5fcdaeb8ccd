//! The record's JSON, its versions, and the items that it claims.

use super::item::{Item, automount_value, presence_value};
use crate::model::shared::{Recent, shared};
use crate::model::{Body, BodyDigest, Origin, Owner, StringMap, WantedAccount};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The annotation that holds the record.
pub const ANNOTATION: &str = "sakeeper.dev/managed";
/// For `kubectl get -l`. It comes with the record of an object that we create and goes with it. No
/// write is decided on it, but an object that has it and no record is reported.
pub const CREATED_LABEL: &str = "sakeeper.dev/created";
/// Our name in `managedFields`, which is how the API server tells us who wrote the annotation.
pub const FIELD_MANAGER: &str = "sakeeper";
const VERSION: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ownership {
    /// The version of this format.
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
    /// When each of them was put there. One that is missing has been there since the binding was created.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub since: StringMap,
    /// When the binding goes, even if its policy cannot answer then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// On a copy: `NAMESPACE/NAME` of the original.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// On a copy of some of a Secret's keys: those that were asked for, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// On an object: the digest of the body that was last wanted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<BodyDigest>,
    /// That body itself, if it is small. It is only ever shown, never written back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Body>,
    /// We created it for the tenant, and claim nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub if_not_present: bool,
    /// The [`Item`]s that are each policy's. One that is in no list comes from a record of version 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) policies: Arc<ItemsByOwner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<HeldDeletion>>,
}

type ItemsByOwner = BTreeMap<Owner, Vec<String>>;

thread_local!(static RECENT_POLICIES: Recent<ItemsByOwner> = Recent::default());

/// Marks an account or an object whose deletion was over the speed limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HeldDeletion {
    /// The `releaseHold` that releases it.
    pub id: String,
    /// The limit at the time. Under a higher one it is tried again.
    pub max_removals: u64,
}

/// A value that we set, and the one it replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim<T> {
    pub set: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub was: Option<T>,
}

impl Ownership {
    pub fn new(namespace: &str, name: &str, created: bool) -> Self {
        Self { v: VERSION, object: format!("{namespace}/{name}"), created, ..Self::default() }
    }

    /// `None` for a record that is damaged, or of an unknown version.
    pub fn parse(annotation: &str) -> Option<Self> {
        let stored: Self = serde_json::from_str(annotation).ok()?;
        let mut record = stored.migrated()?;
        // JSON can spell a key in ways that admission would not see.
        if record.gives_power() && !shows_power(annotation) {
            return None;
        }
        record.policies = shared(&RECENT_POLICIES, record.policies);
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
                let mut policies = ItemsByOwner::new();
                for (owner, items) in self.policies.iter() {
                    let owner = Owner { name: owner.name.clone(), origin: Origin::Unknown };
                    policies.insert(owner, items.clone());
                }
                self.policies = Arc::new(policies);
            }
            _ => return None,
        }
        self.v = VERSION;
        Some(self)
    }

    /// All that it claims.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let created = self.claims_object().then_some(Item::Created);
        let labels = self.labels.keys().map(|key| Item::Label(key));
        let annotations = self.annotations.keys().map(|key| Item::Annotation(key));
        let pull_secrets = self.image_pull_secrets.iter().map(|name| Item::PullSecret(name));
        let automount = self.automount.is_some().then_some(Item::Automount);
        created.into_iter().chain(labels).chain(annotations).chain(pull_secrets).chain(automount)
    }

    fn claims_object(&self) -> bool {
        self.created || self.restored
    }

    /// The policies that own an item, sorted. It reads every list, so for many items there is
    /// `OwnerIndex`.
    pub fn owners(&self, item: Item) -> Vec<Owner> {
        let item = item.to_string();
        let mut owners = Vec::new();
        for (owner, items) in self.policies.iter() {
            if items.contains(&item) {
                owners.push(owner.clone());
            }
        }
        owners
    }

    pub fn all_owners(&self) -> Vec<Owner> {
        self.policies.keys().cloned().collect()
    }

    /// Replaces the owners of each item with what `owners` returns for it.
    pub fn set_owners(&mut self, mut owners: impl FnMut(&Self, Item) -> Vec<Owner>) {
        let mut policies = ItemsByOwner::new();
        for item in self.items() {
            for owner in owners(self, item) {
                policies.entry(owner).or_default().push(item.to_string());
            }
        }
        self.policies = shared(&RECENT_POLICIES, policies.into());
    }

    pub fn is_about(&self, namespace: &str, name: &str) -> bool {
        self.object.split_once('/') == Some((namespace, name))
    }

    /// Whether [`Self::for_revoking`] would take anything out.
    fn gives_power(&self) -> bool {
        let mut claims = self.labels.values().chain(self.annotations.values());
        self.created
            || self.held.is_some()
            || claims.any(|claim| claim.was.is_some())
            || self.automount.as_ref().is_some_and(|claim| claim.was.is_some())
    }

    /// The record without what could delete an account or write a value that we never saw.
    pub fn for_revoking(&self) -> Self {
        let mut record =
            Self { created: false, restored: self.claims_object(), held: None, ..self.clone() };
        for claim in record.labels.values_mut().chain(record.annotations.values_mut()) {
            claim.was = None;
        }
        if let Some(claim) = &mut record.automount {
            claim.was = None;
        }
        record
    }

    pub fn to_annotation(&self) -> String {
        // Serialising strings and booleans cannot fail.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Whether there is nothing to record, so that the object carries no mark.
    pub fn is_blank(&self) -> bool {
        !self.claims_object()
            && self.labels.is_empty()
            && self.annotations.is_empty()
            && self.image_pull_secrets.is_empty()
            && self.automount.is_none()
    }
}

/// Admission cannot parse JSON, so the chart's `record-policy.yaml` looks for these keys in the text.
/// A label may be named `was` too, but its value in a record is an object, and a policy's is a list.
fn shows_power(annotation: &str) -> bool {
    let is_plain_value = |after_key: &str| !after_key.starts_with(['{', '[']);
    [r#""created":"#, r#""was":"#, r#""maxRemovals":"#]
        .into_iter()
        .any(|key| annotation.split(key).skip(1).any(is_plain_value))
}

impl Item<'_> {
    /// The value that we set for it, if any. For a pull secret this scans the list.
    pub fn claimed(self, record: &Ownership) -> Option<&str> {
        match self {
            Self::Created => presence_value(record.claims_object()),
            Self::Label(key) => Some(&record.labels.get(key)?.set),
            Self::Annotation(key) => Some(&record.annotations.get(key)?.set),
            Self::PullSecret(name) => {
                presence_value(record.image_pull_secrets.iter().any(|secret| secret == name))
            }
            Self::Automount => record.automount.as_ref().map(|claim| automount_value(claim.set)),
        }
    }

    /// Makes it wanted as the record has it, or with `None` not wanted.
    pub fn set(self, account: &mut WantedAccount, record: Option<&Ownership>) {
        let value = record.and_then(|record| self.claimed(record));
        match self {
            Self::Created => account.create = value.is_some(),
            Self::Label(key) => {
                account.labels.set(key, value.map(str::to_owned));
            }
            Self::Annotation(key) => {
                account.annotations.set(key, value.map(str::to_owned));
            }
            Self::PullSecret(name) => {
                account.pull_secrets.retain(|secret| secret != name);
                if value.is_some() {
                    account.pull_secrets.push(name.to_owned());
                }
            }
            Self::Automount => {
                account.automount = value.map(|value| value == automount_value(true));
            }
        }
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
    fn a_record_that_hides_its_power_from_admission_is_unreadable() {
        let parse = |keys: &str| Ownership::parse(&format!(r#"{{"v":3,"object":"a/ci",{keys}}}"#));
        for hidden in [
            r#""created" :true"#,
            r#""cre\u0061ted":true"#,
            r#""labels":{"a":["x","y"]}"#,
            r#""labels":{"created":{"set":"x","w\u0061s":"y"}}"#,
            r#""automount":{"set":true,"was"	:false}"#,
            r#""held":["id",1]"#,
        ] {
            assert_eq!(parse(hidden), None, "{hidden}");
        }
        assert!(parse(r#""created": true"#).unwrap().created);
        assert!(parse(r#""labels":{"was":{"set":"x"}}"#).is_some());
    }

    #[test]
    fn a_copied_damaged_or_newer_record_is_not_trusted() {
        let record = Ownership::parse(VERSION_1).unwrap();
        assert!(record.is_about("a", "ci"));
        assert!(!record.is_about("b", "ci"));
        assert!(!record.is_about("a", "other"));
        assert_eq!(Ownership::parse(&VERSION_1[..40]), None);
        assert_eq!(Ownership::parse(&VERSION_1.replace(r#""v":1"#, r#""v":4"#)), None);
        assert_eq!(Ownership::parse(r#"{"created":true}"#), None);
    }
}
