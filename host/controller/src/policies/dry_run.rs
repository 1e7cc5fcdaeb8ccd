//! Shows the server the objects that a version wants, before that version serves.
//!
//! Objects of one kind with the same fields count as one template. A version is refused if the server
//! rejects a template in every namespace that is tried. So a misspelt field refuses the version, while
//! a quota that one tenant's label makes invalid fails only that tenant's namespace.

use super::trial::ask_alone;
use crate::caches::Caches;
use crate::cluster::ApiError;
use crate::loader::Refusal;
use crate::policy_set::{Policy, PolicySet};
use sakeeper_engine::kinds::Object;
use sakeeper_engine::model::{BodyDigest, WantedManifest, hash};
use sakeeper_engine::objects::{Managed, Snapshot};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_TEMPLATES: usize = 100;
const MOST_NAMESPACES: usize = 20;
/// Of one template in one namespace.
const MOST_OBJECTS: usize = 10;

/// How much has to be wrong for a version to be refused.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    AnyRejection,
    /// At a start from files there is nothing to fall back on, so no tenant's value may refuse one.
    UnknownFields,
}

#[derive(Default)]
struct Template {
    /// Some namespace has its objects already.
    is_in_use: bool,
    /// A namespace and its objects. No two have the same objects.
    samples: Vec<(String, Vec<WantedManifest>)>,
}

#[derive(Default)]
struct Templates {
    by_shape: BTreeMap<u64, Template>,
    /// Most namespaces want the same bodies, so each is parsed once.
    shapes: HashMap<BodyDigest, u64>,
}

pub async fn check(
    set: &PolicySet,
    candidate: &Policy,
    namespaces: impl IntoIterator<Item = String>,
    strictness: Strictness,
    caches: &Caches,
) -> Result<(), Refusal> {
    let mut templates = Templates::default();
    for namespace in namespaces {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&namespace) else { continue };
        if let Some(answer) = ask_alone(set, Some(candidate), Some(&snapshot)).await
            && let Ok(wanted) = &answer.decision
        {
            templates.add(&snapshot, &wanted.objects);
        }
    }
    for template in templates.by_shape.values().filter(|template| !template.is_in_use) {
        template.check(strictness, caches).await?;
    }
    Ok(())
}

impl Templates {
    fn add(&mut self, snapshot: &Snapshot, objects: &[WantedManifest]) {
        let mut by_shape: BTreeMap<u64, Vec<&WantedManifest>> = BTreeMap::new();
        for object in objects {
            let of_body = self.shapes.entry(object.body.digest()).or_insert_with(|| {
                let mut paths = BTreeSet::new();
                add_paths("", &object.body.fields().into(), &mut paths);
                hash(paths)
            });
            by_shape
                .entry(hash((&object.api_version, &object.kind, of_body)))
                .or_default()
                .push(object);
        }
        for (shape, mut objects) in by_shape {
            if self.by_shape.len() < MOST_TEMPLATES || self.by_shape.contains_key(&shape) {
                objects.truncate(MOST_OBJECTS);
                self.by_shape.entry(shape).or_default().add(snapshot, &objects);
            }
        }
    }
}

impl Template {
    fn add(&mut self, snapshot: &Snapshot, objects: &[&WantedManifest]) {
        self.is_in_use |= objects.iter().all(|object| is_written(object, snapshot));
        let is_new = |(_, sample): &(String, Vec<WantedManifest>)| {
            !sample.iter().eq(objects.iter().copied())
        };
        if self.samples.len() < MOST_NAMESPACES && self.samples.iter().all(is_new) {
            let objects = objects.iter().copied().cloned().collect();
            self.samples.push((snapshot.name().to_owned(), objects));
        }
    }

    async fn check(&self, strictness: Strictness, caches: &Caches) -> Result<(), Refusal> {
        let mut first_rejection = Ok(());
        for (namespace, objects) in &self.samples {
            match try_all(namespace, objects, strictness, caches).await {
                Ok(()) => return Ok(()),
                rejection => first_rejection = first_rejection.and(rejection),
            }
        }
        first_rejection
    }
}

async fn try_all(
    namespace: &str,
    objects: &[WantedManifest],
    strictness: Strictness,
    caches: &Caches,
) -> Result<(), Refusal> {
    for object in objects {
        // A kind that the cluster does not serve yet is reported in each namespace instead.
        let served = caches
            .objects
            .served()
            .into_iter()
            .find(|served| object.is_of(served.kind.group, served.kind.name));
        let Some(served) = served else { continue };
        if let Err(error) = served.dry_run(namespace, object).await
            && refuses(&error, strictness)
        {
            let is_custom_kind = served.kind.resource().may_be_custom();
            return Err(Refusal::Rejected { error, is_custom_kind });
        }
    }
    Ok(())
}

fn refuses(error: &ApiError, strictness: Strictness) -> bool {
    match strictness {
        // What is not found is the manifest's API version.
        Strictness::AnyRejection => {
            error.is_invalid() || (error.is_not_found() && !error.is_namespace_gone())
        }
        Strictness::UnknownFields => error.is_about_an_unknown_field(),
    }
}

/// A record does not name the API version, so one other than the watched one is always tried.
fn is_written(wanted: &WantedManifest, snapshot: &Snapshot) -> bool {
    let is_it = |object: &Object| {
        let kind = object.kind();
        object.meta.name == wanted.name
            && kind.name == wanted.kind
            && kind.api_version() == wanted.api_version
    };
    let found = snapshot.all::<Object>().iter().find(|object| is_it(object));
    match found {
        Some(object) => object.wanted_digest() == Some(wanted.body.digest()),
        None => false,
    }
}

/// The length of a list may be a tenant's choice, so it makes no difference.
fn add_paths(path: &str, value: &Value, paths: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                add_paths(&format!("{path}.{name}"), field, paths);
            }
        }
        Value::Array(entries) => {
            for entry in entries {
                add_paths(path, entry, paths);
            }
        }
        _ => {}
    }
    paths.insert(path.to_owned());
}
