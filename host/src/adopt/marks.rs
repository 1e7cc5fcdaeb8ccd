//! What another tool's labels and annotations say about whose an object is.
//!
//! Helm deletes what its release lists, whatever we take off, so what it manages is never adopted.
//! But a copier passes on its source's marks, and a clone of Helm's Secret is not Helm's.

use kube::ResourceExt;
use kube::api::DynamicObject;
use sakeeper_engine::kinds::account::has_an_owner;
use sakeeper_engine::model::Metadata;
use sakeeper_engine::model::ownership::Ownership;
use sakeeper_engine::model::tool_marks::marks_ownership;
use serde_json::Value;

/// As `managedFields` names Helm and Flux. For Argo CD, `has_an_owner` looks there itself.
const DEPLOYMENT_TOOLS: [&str; 3] = ["helm", "helm-controller", "kustomize-controller"];

pub struct Mark<'a> {
    /// `labels` or `annotations`.
    pub map: &'static str,
    pub key: &'a str,
}

/// Those to take off. `more` are keys that the user names. What the policy itself sets stays.
pub fn on<'a>(object: &'a DynamicObject, wanted: &Value, more: &[String]) -> Vec<Mark<'a>> {
    let mut marks = Vec::new();
    for (map, entries) in [("labels", object.labels()), ("annotations", object.annotations())] {
        for (key, value) in entries {
            let is_wanted = wanted["metadata"][map][key] == *value;
            if !is_wanted && (more.contains(key) || marks_ownership(key)) {
                marks.push(Mark { map, key });
            }
        }
    }
    marks
}

/// Whether Kyverno or a copier created it, rather than filling in what someone else did.
pub fn is_generated(object: &DynamicObject) -> bool {
    let label = |key| object.labels().get(key).map(String::as_str);
    let annotation = |key| object.annotations().get(key).map(String::as_str);
    let is_kyvernos = label("generate.kyverno.io/policy-name").is_some()
        || label("app.kubernetes.io/managed-by") == Some("kyverno");
    let is_reflectors = annotation("reflector.v1.k8s.emberstack.com/auto-reflects")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let is_replicators = annotation("replicator.v1.mittwald.de/replicated-at").is_some()
        && annotation("replicator.v1.mittwald.de/replicate-from").is_none();
    let is_kubeds = annotation("kubed.appscode.com/origin").is_some();
    is_kyvernos || is_reflectors || is_replicators || is_kubeds
}

/// Whether Helm, Argo CD or Flux manages it. A mark in `more` is one that the user knows is stale.
pub fn is_deployed(
    object: &DynamicObject,
    mut metadata: Metadata,
    record: &Ownership,
    more: &[String],
) -> bool {
    let mut writers = metadata.managed_fields.iter().flatten();
    let was_deployed = writers.any(|writer| DEPLOYMENT_TOOLS.contains(&writer.manager.as_str()));
    if is_generated(object) && !was_deployed {
        metadata.labels = Default::default();
        metadata.annotations = Default::default();
    }
    for key in more {
        metadata.labels.set(key, None);
        metadata.annotations.set(key, None);
    }
    has_an_owner(&metadata, record)
}
