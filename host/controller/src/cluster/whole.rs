//! Caching an object with all its fields, for the kinds of which only a few are watched.

use super::store::Store;
use sakeeper_engine::model::{Meta, Metadata, Trimmed};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub struct Whole<K> {
    pub meta: Meta,
    pub object: K,
}

#[derive(Clone)]
pub struct WholeWire<K> {
    pub metadata: Metadata,
    pub object: K,
}

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: Metadata,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for WholeWire<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Text, because a policy's settings can take a hundred times as much once they are parsed.
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let OnlyMetadata { metadata } =
            serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let object = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { metadata, object })
    }
}

impl<K: DeserializeOwned + Clone + Send + Sync + 'static> Trimmed for Whole<K> {
    type Wire = WholeWire<K>;

    fn metadata(wire: &Self::Wire) -> &Metadata {
        &wire.metadata
    }

    fn trim(mut wire: Self::Wire) -> Option<Self> {
        Some(Self { meta: wire.metadata.take_meta(), object: wire.object })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl<K: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Store<Whole<K>> {
    /// [`Store::learn`], for what a call through kube's `Api` returned.
    pub fn learn_object(&self, object: K) {
        // Nothing is lost if this fails, because the watch brings the object too.
        if let Ok(json) = serde_json::to_string(&object)
            && let Ok(OnlyMetadata { metadata }) = serde_json::from_str(&json)
        {
            self.learn(WholeWire { metadata, object });
        }
    }
}
