//! Reads each object of a list or a watch by itself, so that a bad one costs only itself.
//!
//! An account whose `managedFields` have a byte that is not UTF-8 is repaired, and stays managed:
//! nobody may keep access by damaging an object. One whose labels are a number is unreadable, and
//! only its name is known.

use crate::cluster::buckets::Identity;
use crate::cluster::repair::read_repairing;
use kube::Resource;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use sakeeper_engine::model::Trimmed;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

#[derive(Clone)]
pub enum Object<W> {
    Intact(W),
    Repaired(W),
    /// With the parser's error, which may quote the object.
    Unreadable(Identity, String),
}

impl<W> Object<W> {
    pub fn version<T: Trimmed<Wire = W>>(&self) -> u64 {
        match self {
            Self::Intact(wire) | Self::Repaired(wire) => T::metadata(wire).resource_version,
            Self::Unreadable(identity, _) => identity.resource_version,
        }
    }
}

/// An [`Object`] as a kube resource. The watcher reads only its resourceVersion.
pub struct Watched<T: Trimmed> {
    pub object: Object<T::Wire>,
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct OnlyMetadata<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyManagedFields {
    managed_fields: Box<RawValue>,
}

impl<'de, T: Trimmed> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // This copies nothing, has no limit on depth, and takes a fraction of the time of a parse.
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let object = read::<T>(text).map_err(D::Error::custom)?;
        let resource_version = Some(object.version::<T>().to_string());
        Ok(Self { object, metadata: ObjectMeta { resource_version, ..ObjectMeta::default() } })
    }
}

/// It fails only for an object that does not even say which it is.
fn read<T: Trimmed>(text: &str) -> serde_json::Result<Object<T::Wire>> {
    match serde_json::from_str(text) {
        Ok(wire) if had_bad_bytes(text) => return Ok(Object::Repaired(wire)),
        Ok(wire) => return Ok(Object::Intact(wire)),
        Err(_) => {}
    }
    let repaired = read_repairing(text.as_bytes())?;
    match T::Wire::deserialize(&repaired) {
        Ok(wire) => Ok(Object::Repaired(wire)),
        Err(why) => {
            let OnlyMetadata { metadata } = OnlyMetadata::deserialize(&repaired)?;
            Ok(Object::Unreadable(metadata, why.to_string()))
        }
    }
}

/// The client's layers have replaced them. Elsewhere than in `managedFields`, U+FFFD is just text.
fn had_bad_bytes(text: &str) -> bool {
    if !text.contains('\u{fffd}') {
        return false;
    }
    let object = serde_json::from_str::<OnlyMetadata<OnlyManagedFields>>(text);
    object.is_ok_and(|object| object.metadata.managed_fields.get().contains('\u{fffd}'))
}

impl<T: Trimmed> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), metadata: self.metadata.clone() }
    }
}

/// It prints nothing, because it may hold a Secret.
impl<T: Trimmed> fmt::Debug for Watched<T> {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
}

impl<T: Trimmed> Resource for Watched<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
