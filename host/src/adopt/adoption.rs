//! The patch that makes one object ours.
//!
//! It takes off the other tool's marks and sets our record. A RoleBinding that Kyverno generated
//! loses `app.kubernetes.io/managed-by`, gains `sakeeper.dev/managed`, and keeps its subjects.

use super::differences;
use super::find::LiveObject;
use super::marks::{self, Mark};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use sakeeper_controller::caches::api_resource;
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::ownership::{ANNOTATION, CREATED_LABEL, Ownership, Provenance};
use sakeeper_engine::model::{DEFAULT_ACCOUNT, Metadata};
use sakeeper_engine::objects::{Action, Change};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct Adoption {
    pub namespace: String,
    pub kind: &'static str,
    pub name: String,
    /// What is taken off.
    pub removes: Vec<String>,
    /// The fields that the controller will then overwrite.
    pub differs: Vec<String>,
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    #[serde(skip)]
    resource: ApiResource,
    #[serde(skip)]
    is_confidential: bool,
    #[serde(skip)]
    patch: Value,
}

/// Why an object is not adopted.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub enum Obstacle {
    Differs,
    ManagedByOthers,
    NotWanted,
}

/// What the user has allowed.
#[derive(clap::Args)]
pub struct Consent {
    /// Also take off this label or annotation, for a tool that sakeeper does not know (repeatable)
    #[arg(long, value_name = "KEY")]
    remove_key: Vec<String>,
    /// Also adopt objects that differ from what the policy wants, which the controller then overwrites
    #[arg(long)]
    overwrite: bool,
}

impl Adoption {
    /// `create` is the change that would have made it. `None` if there is nothing to take over.
    pub async fn of(
        live: &LiveObject,
        create: &Change,
        consent: &Consent,
        client: &Client,
    ) -> anyhow::Result<Option<Self>> {
        let Action::Create(wanted) = &create.action else { return Ok(None) };
        let object = &live.object;
        let mut metadata = Metadata::deserialize(&json!(object.metadata))?;
        let (record, provenance) = metadata.take_ownership();
        let wanted_record = wanted["metadata"]["annotations"][ANNOTATION].as_str();
        // With `ifNotPresent` it stays the tenant's, and is only freed from the tool that made it.
        let is_for_the_tenant =
            wanted_record.and_then(Ownership::parse).is_some_and(|record| record.if_not_present);
        if metadata.is_terminating() || (is_for_the_tenant && !marks::is_generated(object)) {
            return Ok(None);
        }

        let mut adoption = Self::new(live);
        adoption.take_off_marks(object, wanted, &consent.remove_key);
        let has_marks = !adoption.removes.is_empty();
        // The record of the default account never says that we created it.
        let is_default_account = create.object == ServiceAccount::KIND.id(DEFAULT_ACCOUNT);
        let is_ours = provenance == Provenance::Ours
            && record.as_ref().is_some_and(|record| record.created || is_default_account);
        let needs_record = !is_for_the_tenant && (!is_ours || (is_default_account && has_marks));
        match wanted_record {
            Some(wanted_record) if needs_record => {
                adoption.set_record(object, wanted_record);
                adoption.differs = differences::of(client, live, create, wanted).await;
            }
            _ if has_marks => {}
            _ => return Ok(None),
        }

        if marks::is_deployed(object, metadata, &record.unwrap_or_default(), &consent.remove_key) {
            adoption.obstacle = Some(Obstacle::ManagedByOthers);
        } else if !adoption.differs.is_empty() && !consent.overwrite {
            adoption.obstacle = Some(Obstacle::Differs);
        }
        if adoption.obstacle.is_some() {
            adoption.removes.clear();
        }
        Ok(Some(adoption))
    }

    /// For an object that no policy would create.
    pub fn unwanted(live: &LiveObject) -> Self {
        Self { obstacle: Some(Obstacle::NotWanted), ..Self::new(live) }
    }

    fn new(LiveObject { kind, object }: &LiveObject) -> Self {
        Self {
            namespace: object.namespace().unwrap_or_default(),
            kind: kind.name,
            name: object.name_any(),
            removes: Vec::new(),
            differs: Vec::new(),
            obstacle: None,
            resource: api_resource(kind),
            is_confidential: kind.is_confidential,
            // With the resourceVersion, the patch fails if the object has changed since it was shown.
            patch: json!({"metadata": {"resourceVersion": object.resource_version()}}),
        }
    }

    fn take_off_marks(&mut self, live: &DynamicObject, wanted: &Value, more: &[String]) {
        for Mark { map, key } in marks::on(live, wanted, more) {
            self.patch["metadata"][map][key] = Value::Null;
            self.removes.push(format!("{map}[{key}]"));
        }
        // The garbage collector would delete it with the other tool's resource.
        if live.metadata.owner_references.is_some() {
            self.patch["metadata"]["ownerReferences"] = Value::Null;
            self.removes.push("ownerReferences".to_owned());
        }
    }

    fn set_record(&mut self, live: &DynamicObject, record: &str) {
        let mut record = record.to_owned();
        // The server makes us a field's manager only if we change it.
        if live.annotations().get(ANNOTATION) == Some(&record) {
            record.push(' ');
        }
        self.patch["metadata"]["annotations"][ANNOTATION] = record.into();
        self.patch["metadata"]["labels"][CREATED_LABEL] = "true".into();
    }

    pub async fn write(&self, client: &Client) -> Result<(), ApiError> {
        let api: Api<DynamicObject> =
            Api::namespaced_with(client.kube(), &self.namespace, &self.resource);
        let patch = Patch::Merge(&self.patch);
        match api.patch(&self.name, &PatchParams::default(), &patch).await.map_err(ApiError::from) {
            Ok(_) => Ok(()),
            Err(error) if self.is_confidential => Err(error.without_quotes()),
            Err(error) => Err(error),
        }
    }
}
