//! The labels and annotations that sakeeper sets on a copy or an object. Those that others add stay.

use super::ownership::{Claim, Ownership};
use super::{Metadata, StringMap};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct OwnMetadata {
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl OwnMetadata {
    /// What the record says that we set.
    pub fn claimed_by(record: &Ownership) -> Self {
        let values = |claims: &BTreeMap<String, Claim<String>>| {
            Vec::from_iter(claims.iter().map(|(key, claim)| (key.clone(), claim.set.clone())))
        };
        Self {
            labels: values(&record.labels).into(),
            annotations: values(&record.annotations).into(),
        }
    }

    pub fn claim_in(&self, record: &mut Ownership) {
        let claim = |(key, value): &(String, String)| {
            (key.clone(), Claim { set: value.clone(), was: None })
        };
        record.labels = self.labels.pairs().iter().map(claim).collect();
        record.annotations = self.annotations.pairs().iter().map(claim).collect();
    }

    /// The values that these keys have on an object now.
    pub fn as_found_on(&self, object: &Metadata) -> Self {
        let found = |ours: &StringMap, all: &StringMap| {
            let pairs = ours.keys().filter_map(|key| Some((key.clone(), all.get(key)?.clone())));
            StringMap::from(Vec::from_iter(pairs))
        };
        Self {
            labels: found(&self.labels, &object.labels),
            annotations: found(&self.annotations, &object.annotations),
        }
    }

    /// Whether `after` lacks any of these keys.
    pub fn loses_a_key(&self, after: &Self) -> bool {
        self.labels.keys().any(|key| after.labels.get(key).is_none())
            || self.annotations.keys().any(|key| after.annotations.get(key).is_none())
    }

    /// With `more` too, whose values win.
    pub fn with(&self, more: &Self) -> Self {
        Self {
            labels: [self.labels.pairs(), more.labels.pairs()].concat().into(),
            annotations: [self.annotations.pairs(), more.annotations.pairs()].concat().into(),
        }
    }
}
