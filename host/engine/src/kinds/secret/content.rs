use crate::kinds::owned::{Content, Owned, UnderFinalizer};
use crate::model::ownership::Ownership;
use crate::model::shared::{Recent, shared};
use crate::model::{Boundary, Grants, Metadata, OwnMetadata, Protected, Reason, WantedCopy, hash};
use crate::objects::{
    Diff, Digest, Edit, Field, Kind, Outline, SecretWire, SourceSecret, metadata_patch,
};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A Secret that has the name of a copy.
pub type SecretCopy = Owned<CopiedSecret>;

#[derive(Clone)]
pub struct CopiedSecret {
    /// `NAMESPACE/NAME` of its source. Like the outline, it is blank for someone else's Secret.
    from: String,
    outline: Arc<Outline>,
    is_immutable: bool,
    options: Arc<Options>,
    /// For one that is wanted, if there is anything to copy.
    source: Option<Arc<SourceSecret>>,
}

/// What the policy chose for it beside its source.
#[derive(Clone, PartialEq)]
struct Options {
    /// Empty for a copy of all keys.
    keys: Vec<String>,
    /// The labels and annotations in its record.
    recorded: OwnMetadata,
    /// The values that those really have.
    metadata: OwnMetadata,
}

thread_local!(static OPTIONS: Recent<Options> = Recent::default());
thread_local!(static OUTLINES: Recent<Outline> = Recent::default());

impl PartialEq for CopiedSecret {
    fn eq(&self, other: &Self) -> bool {
        self.from == other.from
            && self.options == other.options
            && self.outline.r#type == other.outline.r#type
            && self.outline.has_the_data_of(&other.outline)
    }
}

impl CopiedSecret {
    pub(super) fn of(
        copy: &WantedCopy,
        source: Option<Arc<SourceSecret>>,
        metadata: OwnMetadata,
    ) -> Self {
        let outline = source.as_ref().map(|source| source.outline.clone()).unwrap_or_default();
        let keys = copy.keys.clone().unwrap_or_default();
        let options = Arc::new(Options { keys, recorded: metadata.clone(), metadata });
        Self { from: copy.source.clone(), outline, is_immutable: false, options, source }
    }

    fn digest(&self, key: &str) -> Option<Digest> {
        let keys = &self.outline.keys;
        let index = keys.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(keys[index].1)
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.outline.keys.iter().map(|(key, _)| key.as_str())
    }
}

/// The keys that are added, changed or removed.
fn changed_keys<'a>(
    before: Option<&'a CopiedSecret>,
    after: &'a CopiedSecret,
) -> BTreeSet<&'a str> {
    if before.is_some_and(|before| before.outline.has_the_data_of(&after.outline)) {
        return BTreeSet::new();
    }
    let mut keys: BTreeSet<&str> = after.keys().collect();
    if let Some(before) = before {
        keys.extend(before.keys());
        keys.retain(|key| before.digest(key) != after.digest(key));
    }
    keys
}

pub(super) fn conflict(name: &str, from: &str) -> String {
    format!(
        "Secret {name} was not created by sakeeper; delete it, and lose its data, to let sakeeper \
         copy {from} there"
    )
}

impl SecretCopy {
    pub const KIND: Kind =
        Kind { name: "Secret", group: "", version: "v1", plural: "secrets", is_confidential: true };
}

impl Content for CopiedSecret {
    const CONFLICT: Reason = Reason::SecretConflict;

    type Wire = SecretWire<Digest>;
    /// A copy is revoked whole, so its one part is its source.
    type Part = String;

    fn kind(&self) -> Kind {
        SecretCopy::KIND
    }

    fn under_finalizer(&self) -> UnderFinalizer {
        UnderFinalizer::Report
    }

    /// An account may name it as a pull secret.
    fn goes_first(&self) -> bool {
        true
    }

    fn metadata(wire: &Self::Wire) -> &Metadata {
        &wire.metadata
    }

    fn metadata_mut(wire: &mut Self::Wire) -> &mut Metadata {
        &mut wire.metadata
    }

    fn read(wire: Self::Wire, record: Option<Ownership>) -> Self {
        let mut outline = Outline::default();
        if record.is_some() {
            outline = Outline::of_copy(wire.r#type, wire.data.into_iter().flatten().collect());
        }
        let record = record.unwrap_or_default();
        let recorded = OwnMetadata::claimed_by(&record);
        let metadata = recorded.as_found_on(&wire.metadata);
        Self {
            from: record.source,
            options: shared(&OPTIONS, Arc::new(Options { keys: record.keys, recorded, metadata })),
            outline: shared(&OUTLINES, Arc::new(outline)),
            is_immutable: wire.immutable == Some(true),
            source: None,
        }
    }

    fn record(&self, namespace: &str, name: &str) -> Ownership {
        let mut record = Ownership::new(namespace, name, true);
        record.source.clone_from(&self.from);
        record.keys.clone_from(&self.options.keys);
        self.options.recorded.claim_in(&mut record);
        record
    }

    /// Its `data` has only the keys. [`SourceSecret::fill_in`] adds the values as it is sent.
    fn patch(before: Option<&Self>, after: &Self) -> Value {
        let keys = changed_keys(before, after).into_iter().map(|key| (key, Value::Null));
        let mut body =
            metadata_patch(before.map(|before| &before.options.metadata), &after.options.metadata);
        body["data"] = Value::from_iter(keys);
        if before.is_none() {
            body["apiVersion"] = SecretCopy::KIND.version.into();
            body["kind"] = SecretCopy::KIND.name.into();
            body["type"] = after.outline.r#type.as_str().into();
        }
        body
    }

    fn describe(before: Option<&Self>, after: &Self, _: &str) -> Diff {
        let mut diff = Diff::default();
        diff.value(Field::From, before.map(|before| &*before.from), Some(&after.from));
        let old_type = before.map(|before| &*before.outline.r#type);
        diff.value(Field::Type, old_type, Some(&after.outline.r#type));
        diff.metadata(before.map(|before| &before.options.metadata), &after.options.metadata);
        for key in changed_keys(before, after) {
            let hidden = |copy: &Self| copy.digest(key).map(|_| "(hidden)".into());
            let field = Field::Data(key.to_owned());
            diff.edits.push(Edit { field, from: before.and_then(hidden), to: hidden(after) });
        }
        diff
    }

    fn intent(&self) -> u64 {
        let source = self.source.as_ref().map(|source| (&source.meta.uid, source.meta.version));
        hash((source, &self.options.keys, &self.options.recorded))
    }

    fn source(&self) -> Option<Arc<SourceSecret>> {
        self.source.clone()
    }

    fn is_off_limits(&self, namespace: &str, name: &str, grants: &Grants) -> bool {
        grants.is_source(namespace, name)
    }

    fn is_allowed(&self, name: &str, grants: &Grants) -> bool {
        grants.allows_secret(&self.from, name)
    }

    fn parts(&self) -> &[String] {
        std::slice::from_ref(&self.from)
    }

    fn is_within(&self, boundary: &Boundary, from: &String, _: &str, name: &str) -> bool {
        boundary.allows_secret(from, name)
    }

    fn is_kept_by(&self, protected: &Protected, name: &str, from: &String) -> bool {
        protected.keeps_secret(name, from)
    }

    /// A copy that gets another source is still there, so that is no removal.
    fn is_still_wanted(&self, _: &String, _: &Self) -> bool {
        true
    }

    fn is_known(&self) -> bool {
        self.source.is_some()
    }

    /// A key that `keys` no longer lists is revoked, whatever has become of the source.
    fn may_stay_for(&self, wanted: &Self) -> bool {
        let listed = &wanted.options.keys;
        let is_listed = |key: &str| listed.iter().any(|other| other == key);
        listed.is_empty() || (!self.outline.has_too_many_keys() && self.keys().all(is_listed))
    }

    fn was_made_as(&self, wanted: &Self) -> bool {
        let has_its_metadata =
            self.options.recorded == wanted.options.recorded || !wanted.is_known();
        self.from == wanted.from && self.options.keys == wanted.options.keys && has_its_metadata
    }

    fn needs_replacing(&self, wanted: &Self) -> bool {
        // A patch has to name each key that it removes.
        let cannot_be_patched = self.is_immutable || self.outline.has_too_many_keys();
        self.outline.r#type != wanted.outline.r#type
            || (cannot_be_patched && !self.outline.has_the_data_of(&wanted.outline))
    }

    fn keeps_its_owners(&self, wanted: &Self) -> bool {
        self.from == wanted.from && self.options.keys == wanted.options.keys
    }

    fn updated(&self, wanted: &Self, _: &[&String], is_held: bool) -> Self {
        let mut updated = wanted.clone();
        if is_held && self.loses_anything_else(wanted) {
            let options = Arc::make_mut(&mut updated.options);
            options.recorded = self.options.recorded.with(&options.recorded);
            options.metadata = self.options.metadata.with(&options.metadata);
        }
        updated
    }

    fn loses_anything_else(&self, after: &Self) -> bool {
        self.options.recorded.loses_a_key(&after.options.recorded)
    }

    fn with_only(&self, _: &[&String]) -> Self {
        self.clone()
    }

    fn conflict(&self, name: &str, wanted: &Self) -> Option<String> {
        Some(conflict(name, &wanted.from))
    }
}
