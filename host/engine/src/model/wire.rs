//! The API's JSON, read straight into the trimmed types. Fields not named here are skipped.

use super::managers::Manager;
use super::ownership::{ANNOTATION, CREATED_LABEL, FIELD_MANAGER, Ownership, Provenance};
use super::{Meta, Namespace, StringMap};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

/// Past ten writers the server merges the oldest into one of this name, and we are often first.
const MERGED_WRITERS: &str = "ancient-changes";
const MANY_WRITERS: usize = 5;

/// An object as it is cached.
pub trait Trimmed: Sized + Send + Sync + 'static {
    /// Every field is optional, because a bookmark is an object with only a resourceVersion.
    type Wire: DeserializeOwned + Clone + Send + Sync + 'static;

    fn metadata(wire: &Self::Wire) -> &Metadata;
    /// `None` for an object that is not worth caching.
    fn trim(wire: Self::Wire) -> Option<Self>;
    fn meta(&self) -> &Meta;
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
            terminating: self.deletion_timestamp.is_some(),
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

    pub fn was_written_by_us(&self) -> bool {
        self.managed_fields.iter().flatten().any(|entry| entry.manager == FIELD_MANAGER)
    }

    /// Removes our label and the ownership annotation, and returns as much of that as we may act on.
    pub fn take_ownership(&mut self) -> (Option<Ownership>, Provenance) {
        self.labels.set(CREATED_LABEL, None);
        let record =
            match self.annotations.set(ANNOTATION, None).map(|text| Ownership::parse(&text)) {
                None => return (None, Provenance::Ours),
                Some(None) => return (None, Provenance::Unreadable),
                Some(Some(record)) if record.is_about(&self.namespace, &self.name) => record,
                Some(Some(record)) => return (None, Provenance::Copied(record.into())),
            };
        let entries = self.managed_fields.as_deref().unwrap_or_default();
        let writers = Vec::from_iter(entries.iter().filter(|entry| entry.has_record()));
        let writers = || writers.iter().map(|entry| entry.manager.as_str());
        // The server does not track what a webhook adds, or writes to an object that was created
        // bare; it later files those under a name of its own. Our creations are always tracked.
        let untracked = writers().all(|writer| writer == "before-first-apply");
        let ours = writers().any(|writer| [FIELD_MANAGER, MERGED_WRITERS].contains(&writer));
        if ours || (untracked && !record.created) {
            return (Some(record), Provenance::Ours);
        }
        let distrusted = record.for_revoking();
        let fading = entries.len() >= MANY_WRITERS && distrusted != record;
        (Some(distrusted), Provenance::Restored { fading })
    }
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
    fn trim(NamespaceWire { mut metadata }: NamespaceWire) -> Option<Self> {
        Some(Self::new(metadata.take_meta(), metadata.labels, metadata.annotations))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
