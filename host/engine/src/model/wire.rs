//! The API's JSON, read straight into the trimmed types. Fields not named here are skipped.
//!
//! Reading an object also settles how far its record (the annotation `sakeeper.dev/managed`) is
//! trusted. A tenant can write any annotation, so the record counts in full only if it names this
//! object, and `managedFields` does not show that someone else wrote it.
//!
//! Say a tenant annotates the account `ci` with a record that says `"created": true`, or a backup
//! brings such an account back. `managedFields` names kubectl or Velero as the annotation's writer.
//! We still take off the values that the record claims, but we never delete the account, and never
//! put back a value that the record says was there before.

use super::managers::Manager;
use super::ownership::{ANNOTATION, CREATED_LABEL, FIELD_MANAGER, Ownership, Provenance};
use super::{Meta, Namespace, StringMap};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

/// Past ten writers the server merges the oldest into one of this name, and we are often first.
const MERGED_WRITERS: &str = "ancient-changes";
/// The server does not track what a webhook adds, or writes to an object that was created bare. It
/// later files those under this name.
const UNTRACKED_WRITERS: &str = "before-first-apply";
/// From this many writers on, the one who wrote a record may soon be merged, and then pass for us.
const MANY_WRITERS: usize = 5;
/// On the ConfigMaps that `policy push` makes, and on the controller's copies of accepted modules.
const MODULE_LABELS: [&str; 2] = ["sakeeper.dev/module", "sakeeper.dev/kept-by"];

/// An object as it is cached.
pub trait Trimmed: Sized + Send + Sync + 'static {
    /// Every field is optional, because a bookmark is an object with only a resourceVersion.
    type Wire: DeserializeOwned + Clone + Send + Sync + 'static;

    fn metadata(wire: &Self::Wire) -> &Metadata;
    /// `None` for an object that is not worth caching.
    fn trim(wire: Self::Wire) -> Option<Self>;
    fn meta(&self) -> &Meta;
    /// Whether a cache keeps no more of it than that its name is taken.
    fn is_only_a_name(&self) -> bool {
        false
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    #[serde(deserialize_with = "version")]
    pub resource_version: u64,
    pub labels: StringMap,
    pub annotations: StringMap,
    deletion_timestamp: Option<IgnoredAny>,
    pub managed_fields: Option<Vec<Manager>>,
}

/// Reads a resourceVersion. One that is missing or empty is 0.
pub fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match Option::<String>::deserialize(deserializer)?.as_deref() {
        None | Some("") => Ok(0),
        Some(text) => text.parse().map_err(|_| D::Error::custom("it is not a number")),
    }
}

impl Metadata {
    pub fn take_meta(&mut self) -> Meta {
        Meta {
            name: std::mem::take(&mut self.name),
            uid: std::mem::take(&mut self.uid),
            version: self.resource_version,
            terminating: self.is_terminating(),
        }
    }

    pub fn to_meta(&self) -> Meta {
        Meta {
            name: self.name.clone(),
            uid: self.uid.clone(),
            version: self.resource_version,
            terminating: self.is_terminating(),
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// A module's ConfigMap does not count, because it never had a record.
    pub fn was_written_by_us(&self) -> bool {
        let holds_a_module = MODULE_LABELS.iter().any(|label| self.labels.get(label).is_some());
        !holds_a_module
            && self.managed_fields.iter().flatten().any(|entry| entry.manager == FIELD_MANAGER)
    }

    /// Removes our label and the ownership annotation, and returns as much of that as we may act on.
    pub fn take_ownership(&mut self) -> (Option<Ownership>, Provenance) {
        self.labels.set(CREATED_LABEL, None);
        let Some(annotation) = self.annotations.set(ANNOTATION, None) else {
            return (None, Provenance::Ours);
        };
        let Some(record) = Ownership::parse(&annotation) else {
            return (None, Provenance::Unreadable);
        };
        let is_about_this = record.is_about(&self.namespace, &self.name);
        if record.is_too_large() {
            return match self.without_padding(&record) {
                Some(rest) if is_about_this => (Some(rest), Provenance::Restored { fading: true }),
                _ => (None, Provenance::Unreadable),
            };
        }
        if !is_about_this {
            return (None, Provenance::Copied(Box::new(record)));
        }
        let managers = self.managed_fields.as_deref().unwrap_or_default();
        if is_trusted(&record, managers) {
            return (Some(record), Provenance::Ours);
        }
        let distrusted = record.for_revoking();
        let fading = managers.len() >= MANY_WRITERS && distrusted != record;
        (Some(distrusted), Provenance::Restored { fading })
    }

    /// We write no record that is too large, so someone has padded this one. That must not stop a
    /// withdrawal, so the claims on values that are really there still count. `None` if even those
    /// are too many.
    fn without_padding(&self, padded: &Ownership) -> Option<Ownership> {
        let mut record = padded.for_revoking();
        record.forget_owners();
        record.subjects = Vec::new();
        record.since = StringMap::default();
        record.keys = Vec::new();
        record.labels.retain(|key, claim| self.labels.get(key) == Some(&claim.set));
        record.annotations.retain(|key, claim| self.annotations.get(key) == Some(&claim.set));
        if record.is_too_large() {
            record.image_pull_secrets = Vec::new();
        }
        if record.is_too_large() { None } else { Some(record) }
    }
}

/// Whether `managedFields` lets us take the record for one that we wrote.
fn is_trusted(record: &Ownership, managers: &[Manager]) -> bool {
    let mut has_other_writer = false;
    for entry in managers.iter().filter(|entry| entry.has_record()) {
        match entry.manager.as_str() {
            FIELD_MANAGER | MERGED_WRITERS => return true,
            UNTRACKED_WRITERS => {}
            _ => has_other_writer = true,
        }
    }
    // An untracked write may have been ours. Our creations are always tracked, though.
    !has_other_writer && !record.created
}

#[derive(Clone, Deserialize)]
pub struct NamespaceWire {
    pub metadata: Metadata,
}

impl Trimmed for Namespace {
    type Wire = NamespaceWire;

    fn metadata(wire: &NamespaceWire) -> &Metadata {
        &wire.metadata
    }

    // A namespace's phase is Terminating exactly when it has a deletion timestamp.
    fn trim(wire: NamespaceWire) -> Option<Self> {
        let mut metadata = wire.metadata;
        let meta = metadata.take_meta();
        Some(Self::new(meta, metadata.labels, metadata.annotations))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
