//! Copies of Secrets.

mod content;
mod plan;

pub use content::Source;

use super::{Edit, Edits, Managed, Planner};
use crate::model::ownership::{ANNOTATION, Item, Ownership, Provenance};
use crate::model::shared::{Recent, shared};
use crate::model::{Grants, Meta, Metadata, Owner, SecretGrant, Trimmed, Wanted, hash};
use content::{Digest, Outline, SecretWire};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// How to remove copies whose name is no longer granted.
pub fn how_to_revoke(name: &str) -> String {
    format!("start sakeeper with --revoke-secret {name} (the chart's revokeSecrets) to delete them")
}

/// A Secret that has the name of a copy.
#[derive(Clone)]
pub struct SecretCopy {
    meta: Meta,
    /// `NAMESPACE/NAME`, if we created it. As for a binding, a restore does not change that.
    source: Option<String>,
    owners: Vec<Owner>,
    /// It looks like ours, but its record is gone, unreadable or about another object.
    has_lost_its_record: bool,
    /// Blank for someone else's.
    outline: Arc<Outline>,
    is_immutable: bool,
    /// For one that is wanted.
    original: Option<Arc<Source>>,
}

thread_local!(static OUTLINES: Recent<Outline> = Recent::default());

impl Trimmed for SecretCopy {
    type Wire = SecretWire<Digest>;

    fn metadata(wire: &Self::Wire) -> &Metadata {
        &wire.metadata
    }

    fn trim(SecretWire { mut metadata, r#type, data, immutable }: Self::Wire) -> Option<Self> {
        let (record, provenance) = metadata.take_ownership();
        let owners = record.as_ref().map(|it| it.owners(Item::Created)).unwrap_or_default();
        let source = record.filter(|it| it.created || it.restored).map(|record| record.source);
        let looks_ours = provenance != Provenance::Ours || metadata.was_written_by_us();
        let outline =
            source.as_ref().map(|_| Outline { r#type, keys: data.into_iter().flatten().collect() });
        Some(Self {
            meta: metadata.take_meta(),
            has_lost_its_record: looks_ours && source.is_none(),
            source,
            owners,
            outline: shared(&OUTLINES, Arc::new(outline.unwrap_or_default())),
            is_immutable: immutable == Some(true),
            original: None,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Managed for SecretCopy {
    type Api = k8s_openapi::api::core::v1::Secret;

    fn is_granted(grants: &Grants) -> bool {
        !grants.secrets.is_empty() || !grants.revoke_secrets.is_empty()
    }

    fn authorize(Wanted { secrets, problems, .. }: &mut Wanted, _: &str, grants: &Grants) {
        secrets.sort_by(|a, b| a.name.cmp(&b.name));
        for copy in std::mem::take(secrets) {
            let needed = SecretGrant { source: copy.source.clone(), copy: copy.name.clone() };
            let why = if !needed.is_valid() {
                "its name is invalid, or its source is not NAMESPACE/NAME".to_owned()
            } else if !grants.allows_secret(&copy.source, &copy.name) {
                format!("start sakeeper with --allow-secret {needed} to permit it")
            } else if secrets.last().is_some_and(|last| last.name == copy.name) {
                "it is listed twice".to_owned()
            } else {
                secrets.push(copy);
                continue;
            };
            problems
                .push(format!("copying {} as Secret {} is refused: {why}", copy.source, copy.name));
        }
    }

    fn plan(planner: &mut Planner) {
        plan::plan(planner);
    }

    fn patch(before: Option<&Self>, after: &Self, namespace: &str) -> Value {
        let keys = after.differing_keys(before).map(|key| (key, ()));
        let mut body = json!({"data": Value::from_iter(keys)});
        if before
            .is_none_or(|before| before.source != after.source || before.owners != after.owners)
        {
            let mut record = Ownership::new(namespace, &after.meta.name, true);
            record.source = after.source.clone().unwrap_or_default();
            record.set_owners(|_, _| after.owners.clone());
            body["metadata"] = json!({"annotations": {ANNOTATION: record.to_annotation()}});
        }
        if before.is_none() {
            (body["apiVersion"], body["kind"]) = ("v1".into(), "Secret".into());
            body["type"] = after.outline.r#type.as_str().into();
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str, edits: &mut Edits) {
        edits.value("from", before.and_then(|it| it.source.clone()), after.source.clone());
        edits.value("type", before.map(|it| &*it.outline.r#type), Some(&after.outline.r#type));
        for key in after.differing_keys(before) {
            let [from, to] =
                [before, Some(after)].map(|side| side?.digest(key).map(|_| "(hidden)".into()));
            edits.0.push(Edit { field: format!("data[{key}]"), from, to });
        }
        edits.owners(before.map(|before| &before.owners[..]), &after.owners);
    }

    fn original(&self) -> Option<Arc<Source>> {
        self.original.clone()
    }

    fn is_marked(&self) -> bool {
        self.source.is_some()
    }

    fn intent(&self) -> u64 {
        hash(self.original.as_ref().map(|source| (&source.meta.uid, source.meta.version)))
    }
}

impl SecretCopy {
    fn digest(&self, key: &str) -> Option<Digest> {
        let keys = &self.outline.keys;
        Some(keys[keys.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?].1)
    }

    fn differing_keys<'a>(&'a self, other: Option<&'a Self>) -> impl Iterator<Item = &'a str> {
        let all = [Some(self), other].into_iter().flatten().flat_map(|it| &it.outline.keys);
        let all = BTreeSet::from_iter(all.map(|(key, _)| key.as_str()));
        all.into_iter().filter(move |key| self.digest(key) != other.and_then(|it| it.digest(key)))
    }
}
