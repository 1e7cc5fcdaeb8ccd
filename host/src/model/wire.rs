//! The API's JSON, read straight into the trimmed types. Fields not named here are skipped.

use super::ownership::{ANNOTATION, FIELD_MANAGER, Ownership};
use super::{Meta, Namespace, StringMap};
pub use crate::kinds::{account::AccountWire, binding::BindingWire};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// An object as it is cached.
pub trait Trimmed: Sized + Send + Sync + 'static {
    /// Every field is optional, because a bookmark is an object with only a resourceVersion.
    type Wire: DeserializeOwned + Send;

    fn metadata(wire: &Self::Wire) -> &Metadata;
    /// `None` for an object that is not worth caching.
    fn trim(wire: Self::Wire) -> Option<Self>;
    fn meta(&self) -> &Meta;
}

#[derive(Default, Deserialize)]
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
    managed_fields: Option<Vec<Manager>>,
}

pub fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match Option::<String>::deserialize(deserializer)?.as_deref() {
        None | Some("") => Ok(0),
        Some(text) => text.parse().map_err(|_| D::Error::custom("it is not a number")),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    #[serde(rename = "fieldsV1")]
    fields: ManagedObject,
}

#[derive(Default, Deserialize)]
struct ManagedObject {
    #[serde(default, rename = "f:metadata")]
    metadata: ManagedMetadata,
}

#[derive(Default, Deserialize)]
struct ManagedMetadata {
    #[serde(default, rename = "f:annotations")]
    annotations: ManagedAnnotations,
}

#[derive(Default, Deserialize)]
struct ManagedAnnotations {
    #[serde(rename = "f:sakeeper.dev/managed")]
    ownership: Option<IgnoredAny>,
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

    /// Removes the ownership annotation, and reads it unless someone else wrote it.
    pub(crate) fn take_ownership(&mut self) -> Option<Ownership> {
        let annotation = self.annotations.set(ANNOTATION, None)?;
        let record = Ownership::read(&annotation, &self.namespace, &self.name)?;
        let writers = || {
            let entries = self.managed_fields.iter().flatten();
            let entries = entries.filter(|e| e.fields.metadata.annotations.ownership.is_some());
            entries.map(|entry| entry.manager.as_str())
        };
        // The server does not track what a webhook adds, or writes to an object that was created
        // bare; it later files those under a name of its own. Our creations are always tracked.
        let untracked = writers().all(|writer| writer == "before-first-apply");
        let ours = writers().any(|writer| writer == FIELD_MANAGER);
        (ours || (untracked && !record.created)).then_some(record)
    }
}

#[derive(Deserialize)]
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

/// A whole object, for the few that are watched by name.
pub struct Whole {
    pub meta: Meta,
    pub json: Value,
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct WholeWire(Metadata, Value);

impl TryFrom<Value> for WholeWire {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        Ok(Self(Metadata::deserialize(&json["metadata"])?, json))
    }
}

impl Trimmed for Whole {
    type Wire = WholeWire;

    fn metadata(wire: &WholeWire) -> &Metadata {
        &wire.0
    }

    fn trim(WholeWire(mut metadata, json): WholeWire) -> Option<Self> {
        Some(Self { meta: metadata.take_meta(), json })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
