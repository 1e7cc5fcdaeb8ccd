//! The status of a ServiceAccountPolicy.

use super::Spec;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: u64,
    pub conditions: Vec<Condition>,
    pub active_digest: Option<String>,
    pub in_scope: usize,
    pub failing: usize,
    pub held_removals: usize,
    pub failures: Vec<NamespaceFailure>,
    pub allowed_roles: Vec<String>,
    pub namespaces: Vec<String>,
    pub accepted: Option<Revision>,
    pub previous: Option<Revision>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamespaceFailure {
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
}

impl Status {
    /// A status that is missing or unreadable counts as empty.
    pub fn of_resource(resource: &Value) -> Self {
        Self::deserialize(&resource["status"]).unwrap_or_default()
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == "Ready")
    }
}

pub fn generation(resource: &Value) -> u64 {
    resource["metadata"]["generation"].as_u64().unwrap_or_default()
}
