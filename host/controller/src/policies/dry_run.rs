//! Shows the server the objects that a version wants, before that version serves.
//!
//! The objects of one kind that one rule wants count as one template. A version is refused if the server
//! rejects a template in every namespace that is tried. So a misspelt value refuses the version, while
//! a quota that one tenant's label makes invalid fails only that tenant's namespace.
//!
//! A rule is known by the reason that it gives, and a module need give none. So objects with the same
//! fields count as a template too. A tenant may choose a map's keys, and so get such a template to
//! themselves, which is why only an unknown field in one refuses the version.

use super::trial::ask_alone;
use crate::caches::Caches;
use crate::cluster::ApiError;
use crate::loader::Refusal;
use crate::policy_set::{Policy, PolicySet};
use sakeeper_engine::kinds::Object;
use sakeeper_engine::model::{BodyDigest, Wanted, WantedManifest, hash};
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
    /// In some namespace none of its objects is new.
    is_in_use: bool,
    /// A namespace and its new objects. No two have the same objects.
    samples: Vec<(String, Vec<WantedManifest>)>,
}

/// By a hash of what their objects have in common.
#[derive(Default)]
struct Templates(BTreeMap<u64, Template>);

pub async fn check(
    set: &PolicySet,
    candidate: &Policy,
    earlier: Option<&Policy>,
    namespaces: impl IntoIterator<Item = String>,
    strictness: Strictness,
    caches: &Caches,
) -> Result<(), Refusal> {
    let mut by_rule = Templates::default();
    let mut by_shape = Templates::default();
    // Most namespaces want the same bodies, so each is parsed once.
    let mut shapes: HashMap<BodyDigest, u64> = HashMap::new();
    for namespace in namespaces {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&namespace) else { continue };
        let Some(answer) = ask_alone(set, Some(candidate), Some(&snapshot)).await else { continue };
        let Ok(wanted) = &answer.decision else { continue };
        let mut old_answer = None;
        if !wanted.objects.iter().all(|object| is_written(object, &snapshot)) {
            old_answer = ask_alone(set, earlier, Some(&snapshot)).await;
        }
        let wanted_before = old_answer.as_ref().and_then(|answer| answer.decision.as_ref().ok());
        // What the version before it wants too is no fault of this one.
        let is_new = |object: &WantedManifest| {
            !is_written(object, &snapshot)
                && !wanted_before.is_some_and(|before| has_the_same(before, object))
        };
        by_rule.add(&namespace, &wanted.objects, is_new, |object| hash(&object.reason));
        by_shape.add(&namespace, &wanted.objects, is_new, |object| {
            *shapes.entry(object.body.digest()).or_insert_with(|| shape_of(object))
        });
    }
    by_rule.check(strictness, caches).await?;
    by_shape.check(Strictness::UnknownFields, caches).await
}

impl Templates {
    /// Objects of one kind with the same `key` belong to one template.
    fn add(
        &mut self,
        namespace: &str,
        objects: &[WantedManifest],
        is_new: impl Fn(&WantedManifest) -> bool,
        mut key: impl FnMut(&WantedManifest) -> u64,
    ) {
        let mut new_objects: BTreeMap<u64, Vec<WantedManifest>> = BTreeMap::new();
        for object in objects {
            let template = hash((&object.api_version, &object.kind, key(object)));
            let sample = new_objects.entry(template).or_default();
            if sample.len() < MOST_OBJECTS && is_new(object) {
                sample.push(object.clone());
            }
        }
        for (template, sample) in new_objects {
            if self.0.len() < MOST_TEMPLATES || self.0.contains_key(&template) {
                self.0.entry(template).or_default().add(namespace, sample);
            }
        }
    }

    async fn check(&self, strictness: Strictness, caches: &Caches) -> Result<(), Refusal> {
        for template in self.0.values().filter(|template| !template.is_in_use) {
            template.check(strictness, caches).await?;
        }
        Ok(())
    }
}

impl Template {
    fn add(&mut self, namespace: &str, new_objects: Vec<WantedManifest>) {
        self.is_in_use |= new_objects.is_empty();
        let is_repeated = self.samples.iter().any(|(_, sample)| *sample == new_objects);
        if self.samples.len() < MOST_NAMESPACES && !is_repeated {
            self.samples.push((namespace.to_owned(), new_objects));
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

fn has_the_same(answer: &Wanted, object: &WantedManifest) -> bool {
    answer.object(object.key()).is_some_and(|own| own.means_the_same(object))
}

fn shape_of(object: &WantedManifest) -> u64 {
    let mut paths = BTreeSet::new();
    add_paths("", &object.body.fields().into(), &mut paths);
    hash(paths)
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
