//! An owned object as it is cached and written.

use super::Content;
use crate::model::ownership::{ANNOTATION, CREATED_LABEL, Item, Ownership, Provenance};
use crate::model::{Meta, Metadata, Owner, Trimmed};
use crate::objects::{BodyWrite, Diff, Kind, Managed, SourceSecret};
use serde_json::Value;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Owned<C> {
    pub meta: Meta,
    pub claim: Claim,
    /// The policies that its record names.
    pub owners: Vec<Owner>,
    pub content: C,
}

/// Whose an object is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// We created it. A restore does not change that, because it can be made again.
    Ours,
    Theirs,
    /// It looks like ours, but its record is gone, unreadable or about another object.
    RecordLost,
}

impl<C: Content> Owned<C> {
    /// One that is not in a cluster.
    pub fn new(name: &str, content: C, owners: Vec<Owner>) -> Self {
        let claim = if content.is_for_the_tenant() { Claim::Theirs } else { Claim::Ours };
        Self { meta: Meta::named(name), claim, owners, content }
    }

    pub(super) fn with(&self, content: C, owners: Vec<Owner>) -> Self {
        Self { meta: self.meta.clone(), claim: self.claim, owners, content }
    }

    pub(crate) fn record(&self, namespace: &str) -> Ownership {
        let mut record = self.content.record(namespace, &self.meta.name);
        record.set_owners(|_, item| match item {
            Item::Created => self.owners.clone(),
            _ => Vec::new(),
        });
        record
    }
}

impl<C: Content> Trimmed for Owned<C> {
    type Wire = C::Wire;

    fn metadata(wire: &C::Wire) -> &Metadata {
        C::metadata(wire)
    }

    fn trim(mut wire: C::Wire) -> Option<Self> {
        let metadata = C::metadata_mut(&mut wire);
        let has_our_label = metadata.labels.get(CREATED_LABEL).is_some();
        let (mut record, provenance) = metadata.take_ownership();
        let disclaimer = record.take_if(|record| !record.created && !record.restored);
        let claim = if record.is_some() {
            Claim::Ours
        } else if disclaimer.is_some_and(|record| record.if_not_present) {
            Claim::Theirs
        } else if has_our_label || provenance != Provenance::Ours || metadata.was_written_by_us() {
            Claim::RecordLost
        } else {
            Claim::Theirs
        };
        let mut owners = Vec::new();
        if let Some(record) = &mut record {
            owners = record.owners(Item::Created);
            owners.shrink_to_fit();
            record.set_owners(|_, _| Vec::new());
        }
        let meta = metadata.to_meta();
        Some(Self { meta, claim, owners, content: C::read(wire, record) })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn is_only_a_name(&self) -> bool {
        !C::CACHES_OTHERS && self.claim == Claim::Theirs
    }
}

impl<C: Content> Managed for Owned<C> {
    fn kind(&self) -> Kind {
        self.content.kind()
    }

    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value {
        let mut body = C::patch(before.map(|before| &before.content), &after.content);
        let record = after.record(namespace);
        if before.is_none_or(|before| before.record(namespace) != record) {
            body["metadata"]["annotations"][ANNOTATION] = record.to_annotation().into();
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, namespace: &str) -> Diff {
        let mut diff = C::describe(before.map(|before| &before.content), &after.content, namespace);
        if let Some(before) = before
            && diff.edits.is_empty()
        {
            diff.owners(&before.owners, &after.owners);
        }
        diff
    }

    fn source(&self) -> Option<Arc<SourceSecret>> {
        self.content.source()
    }

    fn body_write(&self) -> Option<BodyWrite> {
        self.content.body_write()
    }

    fn is_owned_by(&self, policy: &str) -> bool {
        self.owners.iter().any(|owner| *owner.name == *policy)
    }

    fn is_marked(&self) -> bool {
        self.claim == Claim::Ours
    }

    fn intent(&self) -> u64 {
        self.content.intent()
    }
}
