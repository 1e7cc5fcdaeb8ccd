//! The patch that makes one object ours.
//!
//! It takes off the other tool's marks and sets our record. A RoleBinding that Kyverno generated
//! loses `app.kubernetes.io/managed-by`, gains `sakeeper.dev/managed`, and keeps its subjects.

use super::find::LiveObject;
use super::marks::{self, Mark};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_engine::kinds::account::has_an_owner;
use sakeeper_engine::kinds::{SecretCopy, ServiceAccount};
use sakeeper_engine::model::ownership::{ANNOTATION, CREATED_LABEL, Provenance};
use sakeeper_engine::model::{DEFAULT_ACCOUNT, Metadata, ObjectId, Subject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Adoption {
    pub namespace: String,
    pub kind: &'static str,
    pub name: String,
    /// What is taken off.
    pub removes: Vec<String>,
    /// What the controller will then change, other than labels and annotations.
    pub differs: Vec<&'static str>,
    #[serde(skip)]
    resource: ApiResource,
    #[serde(skip)]
    patch: Value,
}

impl Adoption {
    /// `wanted` is the body that would have created it. `None` if it is ours already, or must not
    /// become so.
    pub fn of(
        id: ObjectId,
        LiveObject { resource, object }: &LiveObject,
        wanted: &Value,
        remove_keys: &[String],
    ) -> anyhow::Result<Option<Self>> {
        let mut metadata = Metadata::deserialize(&json!(object.metadata))?;
        let (record, provenance) = metadata.take_ownership();
        let namespace = metadata.namespace.clone();
        let is_copy = id.kind == SecretCopy::KIND.name;
        if !is_copy && has_an_owner(&metadata, &record.clone().unwrap_or_default()) {
            tracing::warn!(
                "{id} in {namespace} is not adopted, because Helm, Argo CD or Flux manages it"
            );
            return Ok(None);
        }

        // With the resourceVersion, the patch fails if the object has changed since it was shown.
        let mut patch = json!({"metadata": {"resourceVersion": object.resource_version()}});
        let mut removes = Vec::new();
        for Mark { map, key } in marks::on(object, is_copy, remove_keys) {
            if wanted["metadata"][map][key].is_null() {
                patch["metadata"][map][key] = Value::Null;
                removes.push(format!("{map}[{key}]"));
            }
        }
        // The garbage collector would delete it with the other tool's resource.
        if object.metadata.owner_references.is_some() {
            patch["metadata"]["ownerReferences"] = Value::Null;
            removes.push("ownerReferences".to_owned());
        }

        // The record of the default account never says that we created it.
        let is_named_default = id.name == DEFAULT_ACCOUNT;
        let is_default_account = is_named_default && id.kind == ServiceAccount::KIND.name;
        let is_ours = provenance == Provenance::Ours
            && record.is_some_and(|record| record.created || is_default_account);
        let needs_record = !is_ours || (is_named_default && !removes.is_empty());
        match wanted["metadata"]["annotations"][ANNOTATION].as_str() {
            Some(record) if needs_record => set_record(&mut patch, object, record),
            _ if removes.is_empty() => return Ok(None),
            _ => {}
        }
        if metadata.is_terminating() {
            return Ok(None);
        }

        let differs = differing_fields(&object.data, wanted, &namespace);
        let ObjectId { kind, name, .. } = id;
        Ok(Some(Self {
            namespace,
            kind,
            name,
            removes,
            differs,
            resource: resource.clone(),
            patch,
        }))
    }

    pub async fn write(&self, client: &Client) -> Result<(), ApiError> {
        let api: Api<DynamicObject> =
            Api::namespaced_with(client.kube(), &self.namespace, &self.resource);
        let patch = Patch::Merge(&self.patch);
        match api.patch(&self.name, &PatchParams::default(), &patch).await.map_err(ApiError::from) {
            Ok(_) => Ok(()),
            Err(error) if self.kind == SecretCopy::KIND.name => Err(error.without_quotes()),
            Err(error) => Err(error),
        }
    }
}

fn set_record(patch: &mut Value, live: &DynamicObject, record: &str) {
    let mut record = record.to_owned();
    // The server makes us a field's manager only if we change it.
    if live.annotations().get(ANNOTATION) == Some(&record) {
        record.push(' ');
    }
    patch["metadata"]["annotations"][ANNOTATION] = record.into();
    patch["metadata"]["labels"][CREATED_LABEL] = "true".into();
}

fn differing_fields(live: &Value, wanted: &Value, namespace: &str) -> Vec<&'static str> {
    let mut fields = vec!["roleRef", "type"];
    fields.retain(|field| live[field] != wanted[field]);
    if subjects(live, namespace) != subjects(wanted, namespace) {
        fields.push("subjects");
    }
    fields
}

/// With the defaults filled in, so that two spellings of one subject are equal.
fn subjects(object: &Value, namespace: &str) -> BTreeSet<Subject> {
    let mut subjects = BTreeSet::new();
    for written in Vec::<Subject>::deserialize(&object["subjects"]).unwrap_or_default() {
        subjects.insert(Subject::new(
            &written.kind,
            written.name,
            Some(written.namespace),
            namespace,
        ));
    }
    subjects
}
