//! An account's writable fields, and how they look to a policy.

use crate::model::ownership::{Claim, Ownership};
use crate::model::{Existing, Inputs, Keys, NameSet, StringMap, hash};
use std::collections::BTreeMap;

/// A policy that lists these annotations gets the fields in them, whatever a tenant put there.
const AS_AUTOMOUNT: &str = "field.sakeeper.dev/automountServiceAccountToken";
const AS_PULL_SECRETS: &str = "field.sakeeper.dev/imagePullSecrets";

/// A record's labels or annotations, by key.
pub(super) type Claims = BTreeMap<String, Claim<String>>;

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
    pub omitted: Omitted,
}

/// The lists that are too long to cache. Of those, the fields have only what the record claims.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Omitted {
    pub labels: bool,
    pub annotations: bool,
    pub pull_secrets: bool,
}

impl Omitted {
    pub fn any(self) -> bool {
        self.labels || self.annotations || self.pull_secrets
    }
}

impl Fields {
    pub fn created_by_us(&self) -> bool {
        self.ownership.as_ref().is_some_and(|record| record.created)
    }

    /// Whether the two differ in their record at most.
    pub fn has_the_values_of(&self, other: &Self) -> bool {
        self.labels == other.labels
            && self.annotations == other.annotations
            && self.pull_secrets == other.pull_secrets
            && self.automount == other.automount
    }

    /// A hash of the values that we set.
    pub fn intent(&self) -> u64 {
        let Some(record) = &self.ownership else { return 0 };
        let claims = record.labels.iter().chain(&record.annotations);
        let values: Vec<_> = claims.map(|(key, claim)| (key, &claim.set)).collect();
        let automount = record.automount.as_ref().map(|claim| claim.set);
        hash((values, &record.image_pull_secrets, automount))
    }

    /// The account as a policy sees it. Hiding our own writes keeps it from chasing them.
    pub fn as_existing(&self, name: &str, inputs: &Inputs) -> Option<Existing> {
        if self.created_by_us() {
            return None;
        }
        let label_keys = &inputs.account_labels;
        let annotation_keys = &inputs.account_annotations;
        let mut labels = StringMap::from(label_keys.pick(&self.labels));
        let mut annotations = StringMap::from(annotation_keys.pick(&self.annotations));
        if let Some(record) = &self.ownership {
            undo_claims(&mut labels, &record.labels, label_keys);
            undo_claims(&mut annotations, &record.annotations, annotation_keys);
        }

        annotations.set(AS_AUTOMOUNT, None);
        if annotation_keys.lists(AS_AUTOMOUNT)
            && let Some(automount) = self.automount_of_others()
        {
            annotations.set(AS_AUTOMOUNT, Some(automount.to_string()));
        }
        annotations.set(AS_PULL_SECRETS, None);
        if annotation_keys.lists(AS_PULL_SECRETS) {
            let names = self.pull_secrets_of_others();
            if !names.is_empty() {
                annotations.set(AS_PULL_SECRETS, Some(names.join(",")));
            }
        }
        Some(Existing { name: name.to_owned(), labels, annotations })
    }

    fn automount_of_others(&self) -> Option<bool> {
        match self.ownership.as_ref().and_then(|record| record.automount.as_ref()) {
            Some(claim) => claim.was,
            None => self.automount,
        }
    }

    fn pull_secrets_of_others(&self) -> Vec<&str> {
        let all = self.pull_secrets.iter().map(String::as_str);
        let Some(record) = &self.ownership else { return all.collect() };
        let ours = NameSet::new(&record.image_pull_secrets);
        all.filter(|name| !ours.contains(name)).collect()
    }
}

/// Gives each claimed key among `keys` the value that it had before we set it.
fn undo_claims(map: &mut StringMap, claims: &Claims, keys: &Keys) {
    let read = claims.iter().filter(|(key, _)| keys.has(key));
    map.set_all(read.map(|(key, claim)| (key.clone(), claim.was.clone())).collect());
}
