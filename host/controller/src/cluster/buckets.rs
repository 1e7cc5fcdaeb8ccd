//! Objects filed by namespace, or by name for a kind that has no namespace.

use sakeeper_engine::model::{Trimmed, wire};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::Arc;

/// Each bucket is sorted by name and never empty.
pub type Buckets<T> = HashMap<Box<str>, Vec<Arc<T>>>;

/// All that is known of an object that cannot be read.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    #[serde(default)]
    pub namespace: String,
    pub name: String,
    pub uid: String,
    #[serde(deserialize_with = "wire::version")]
    pub resource_version: u64,
}

impl Identity {
    pub fn bucket(&self) -> &str {
        if self.namespace.is_empty() { &self.name } else { &self.namespace }
    }
}

pub struct Difference<T> {
    pub bucket: Box<str>,
    pub deleted: Option<Arc<T>>,
}

/// What may have changed between two lists. That is every bucket, because after etcd is restored
/// an object may have other content under the same resourceVersion.
pub fn differences<T: Trimmed>(
    watched: Option<&str>,
    old: &Buckets<T>,
    new: &Buckets<T>,
) -> Vec<Difference<T>> {
    let mut all = Vec::new();
    // Even if it is empty, that it has been listed is news.
    if let Some(bucket) = watched {
        all.push(Difference { bucket: bucket.into(), deleted: None });
    }
    for bucket in new.keys() {
        all.push(Difference { bucket: bucket.clone(), deleted: None });
    }
    for (bucket, objects) in old {
        for object in objects {
            let now = find(new, bucket, &object.meta().name);
            if now.is_none_or(|now| now.meta().uid != object.meta().uid) {
                all.push(Difference { bucket: bucket.clone(), deleted: Some(object.clone()) });
            }
        }
    }
    all
}

pub fn index_of<T: Trimmed>(objects: &[Arc<T>], name: &str) -> Result<usize, usize> {
    objects.binary_search_by(|object| object.meta().name.as_str().cmp(name))
}

pub fn find<'a, T: Trimmed>(
    buckets: &'a Buckets<T>,
    bucket: &str,
    name: &str,
) -> Option<&'a Arc<T>> {
    let objects = buckets.get(bucket)?;
    objects.get(index_of(objects, name).ok()?)
}

pub fn insert<T: Trimmed>(buckets: &mut Buckets<T>, bucket: &str, object: Arc<T>) {
    let objects = buckets.entry(bucket.into()).or_insert_with(|| Vec::with_capacity(1));
    match index_of(objects, &object.meta().name) {
        Ok(index) => objects[index] = object,
        Err(index) => objects.insert(index, object),
    }
}
