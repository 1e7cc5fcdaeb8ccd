//! The status of a ServiceAccountPolicy.
//!
//! The doc comments on these types become the CRD's descriptions, which `kubectl explain` shows.
//! Each type keeps in `unknown` the fields that a newer version wrote, so that they outlast a rollback.

use super::stored_spec::StoredSpec;
use sakeeper_engine::document::{ModuleRef, Spec};
use sakeeper_engine::model::printable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// `sakeeper policy release` puts a [`Release`] in this annotation of the resource.
pub const RELEASE_ANNOTATION: &str = "sakeeper.dev/release";
/// The reason of the condition `Leftovers` while RoleBindings cannot be seen.
pub const BINDINGS_REMAIN: &str = "BindingsRemain";
/// The reason of the condition `Ready` while a version is held, and the type of the condition that
/// reports any hold.
pub const HELD: &str = "Held";

/// What the controller has made of the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation that the conditions are about.
    pub observed_generation: u64,
    /// Ready, and any warnings.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The digest of the module that is serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_digest: Option<String>,
    /// Namespaces that the policy serves.
    pub in_scope: usize,
    /// Namespaces that lack something they should have.
    pub failing: usize,
    /// Objects on which maxRemovals holds a removal or an overwrite.
    pub held_removals: usize,
    /// The first failing namespaces.
    pub failures: Vec<NamespaceNote>,
    /// The controller's --allow-role.
    pub allowed_roles: Vec<String>,
    /// The controller's --namespaces.
    pub namespaces: Vec<String>,
    /// The spec that is serving, with any tag resolved. A restart comes up on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Revision>,
    /// The spec that served before it, for a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Revision>,
    /// The controller's --revoke-bindings.
    #[serde(skip_serializing_if = "is_default")]
    pub revoke_bindings: bool,
    /// The controller's --allow-subject.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_subjects: Vec<String>,
    /// The controller's --allow-secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_secrets: Vec<String>,
    /// The policies that the controller follows, if there may be several. A * is all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub followed: Vec<String>,
    /// The controller's --revoke-secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoke_secrets: Vec<String>,
    /// NAMESPACE/NAME of the Lease that the controller's replicas share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
    /// How many copies of each name sakeeper had made, when it could last see them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, usize>,
    /// Objects that keep something of sakeeper's that is not wanted.
    #[serde(skip_serializing_if = "is_default")]
    pub leftovers: usize,
    /// The first namespaces with leftovers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leftover_namespaces: Vec<NamespaceNote>,
    /// The RoleBindings of sakeeper's, when it could last see them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bindings: Option<usize>,
    /// The hold that heldRemovals counts.
    #[serde(skip_serializing_if = "is_default")]
    pub removals: Removals,
    /// The controller's --allow-resource.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_resources: Vec<String>,
    /// The controller's --allow-configmap.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed_config_maps: Vec<String>,
    /// The controller's --revoke-resource.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub revoke_resources: Vec<String>,
    /// The controller's --protected-namespaces, if it may write objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected_namespaces: Option<Vec<String>>,
    /// How many objects sakeeper had made of each RESOURCE or RESOURCE/NAME, when it could last see them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, usize>,
    /// The controller's --installed-by-chart.
    #[serde(skip_serializing_if = "is_default")]
    pub installed_by_chart: bool,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
    /// The stored fields that could not be read, and are empty here. Such a status is never written.
    #[serde(skip)]
    pub unreadable: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

// k8s-openapi has this type, but its schemars feature takes minutes to build.
/// One aspect of the policy's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name, such as Ready.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// Why, as one word for programs.
    #[serde(default)]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// The generation that the condition is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the condition's status last changed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// A hold on removals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Removals {
    /// The value for spec.releaseHold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_id: Option<String>,
    /// The limit under which it was held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_removals: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// Asks for a hold to be released, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// Tells this request from any other.
    pub request: String,
    pub hold_id: String,
}

/// What is wrong in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamespaceNote {
    pub namespace: String,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// A spec that has served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
// The CRD requires none of the fields.
#[schemars(default)]
pub struct Revision {
    /// The generation that had this spec. 0 if it came from an earlier resource of the same name.
    pub generation: u64,
    /// The spec, with any tag resolved.
    #[schemars(with = "Map<String, Value>")]
    pub spec: StoredSpec,
    /// The module as it was written, if that was a tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub tag: Option<ModuleRef>,
    /// The version's ID, once all of it has been let in. Older statuses have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

impl Revision {
    pub fn new(generation: u64, spec: Spec, tag: Option<ModuleRef>, id: Option<String>) -> Self {
        Self { generation, spec: spec.into(), tag, id, unknown: Map::new() }
    }
}

impl Status {
    /// What to tell people, if some of it could not be read.
    pub fn problem(&self) -> Option<String> {
        if self.unreadable.is_empty() {
            return None;
        }
        Some(format!(
            "its status cannot be read, and is left as it is; correct or remove {}",
            printable(&self.unreadable.join(", "))
        ))
    }

    /// Fills in what older statuses left unsaid.
    pub(super) fn migrated(mut self) -> Self {
        if let Some(accepted) = &self.accepted
            && self.held_removals > 0
            && self.removals.max_removals.is_none()
        {
            self.removals.max_removals = Some(accepted.spec.max_removals);
        }
        self
    }

    /// Whether RoleBindings of ours were there when last seen.
    pub fn may_have_bindings(&self) -> bool {
        if let Some(count) = self.bindings {
            return count > 0;
        }
        // The oldest statuses have no count.
        let leftovers = self.condition("Leftovers");
        let were_reported = leftovers.is_some_and(|condition| condition.reason == BINDINGS_REMAIN);
        were_reported || !self.allowed_roles.is_empty()
    }

    /// The `Ready` condition, if it says that this generation is refused.
    pub fn refusal_of(&self, generation: u64) -> Option<&Condition> {
        if self.observed_generation != generation {
            return None;
        }
        self.condition("Ready").filter(|ready| ready.status == "False")
    }

    /// Whether the controller that wrote this also follows another policy.
    pub fn follows(&self, policy: &str) -> bool {
        self.followed.iter().any(|name| name == "*" || name == policy)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }
}
