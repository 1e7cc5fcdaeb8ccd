//! The status of a ServiceAccountPolicy.

use super::{ModuleRef, Spec};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// `sakeeper policy release` puts a [`Release`] in this annotation of the resource.
pub const RELEASE_ANNOTATION: &str = "sakeeper.dev/release";
/// The reason of the condition `Leftovers` while RoleBindings cannot be seen.
pub const BINDINGS_REMAIN: &str = "BindingsRemain";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: u64,
    pub conditions: Vec<Condition>,
    pub active_digest: Option<String>,
    pub in_scope: usize,
    pub failing: usize,
    pub held_removals: usize,
    pub failures: Vec<NamespaceNote>,
    pub allowed_roles: Vec<String>,
    pub namespaces: Vec<String>,
    pub accepted: Option<Revision>,
    pub previous: Option<Revision>,
    #[serde(skip_serializing_if = "is_default")]
    pub revoke_bindings: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_subjects: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_secrets: Vec<String>,
    /// The policies that the controller follows, if there may be several. `*` is all of them.
    #[serde(skip_serializing_if = "is_default")]
    pub followed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub revoke_secrets: Vec<String>,
    /// `NAMESPACE/NAME` of the Lease that its replicas share.
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<String>,
    /// How many copies of ours there were of each name, when they could last be seen.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub leftovers: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub leftover_namespaces: Vec<NamespaceNote>,
    /// How many RoleBindings of ours there were when they could last be seen.
    #[serde(skip_serializing_if = "is_default")]
    pub bindings: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub removals: Removals,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The hold that `heldRemovals` counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Removals {
    #[serde(skip_serializing_if = "is_default")]
    pub hold_id: Option<String>,
    /// The limit under which it was held.
    #[serde(skip_serializing_if = "is_default")]
    pub max_removals: Option<u64>,
}

/// Asks for a hold to be released, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// Tells this request from any other.
    pub request: String,
    pub hold_id: String,
}

impl Release {
    pub fn of_resource(resource: &Value) -> Option<Self> {
        serde_json::from_str(resource["metadata"]["annotations"][RELEASE_ANNOTATION].as_str()?).ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamespaceNote {
    pub namespace: String,
    pub reason: String,
    pub message: String,
}

/// A spec that has served.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// 0 if it came from an earlier resource of the same name.
    pub generation: u64,
    pub spec: Spec,
    /// The module as it was written, if that was a tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tag: Option<ModuleRef>,
    /// The version's ID, once all of it has been let in. Older statuses have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
}

impl Status {
    /// A status that is missing or unreadable counts as empty.
    pub fn of_resource(resource: &Value) -> Self {
        Self::deserialize(&resource["status"]).unwrap_or_default().migrated()
    }

    /// Fills in what older statuses left unsaid.
    fn migrated(mut self) -> Self {
        let Some(accepted) = &self.accepted else { return self };
        if self.held_removals > 0 {
            self.removals.max_removals.get_or_insert(accepted.spec.max_removals);
        }
        self
    }

    /// Whether RoleBindings of ours were there when last seen. The oldest statuses have no count.
    pub fn may_have_bindings(&self) -> bool {
        let was_said = self
            .condition("Leftovers")
            .is_some_and(|condition| condition.reason == BINDINGS_REMAIN);
        self.bindings.map_or(was_said || !self.allowed_roles.is_empty(), |count| count > 0)
    }

    /// The `Ready` condition, if it says that this generation is refused.
    pub fn refusal_of(&self, generation: u64) -> Option<&Condition> {
        self.condition("Ready")
            .filter(|it| it.status == "False" && self.observed_generation == generation)
    }

    /// Whether the controller that wrote this also follows another policy.
    pub fn follows(&self, policy: &str) -> bool {
        self.followed.iter().any(|name| name == "*" || name == policy)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }
}

pub fn generation(resource: &Value) -> u64 {
    resource["metadata"]["generation"].as_u64().unwrap_or_default()
}
