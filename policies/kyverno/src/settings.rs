//! The `spec.settings` of a ServiceAccountPolicy that uses this module.

use crate::import;
use sakeeper_guest::v2::Glob;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Kyverno's documents, as they are written.
    pub policies: Vec<Value>,
    /// Each is `RULE` or `POLICY/RULE`.
    #[serde(default)]
    pub ignore_rules: Vec<String>,
    #[serde(default = "kyverno_default_exclusions")]
    pub exclude_namespaces: Vec<Glob>,
    /// As in Kyverno's own ConfigMap.
    #[serde(default)]
    pub resource_filters: String,
    /// For each rule, where it generates nothing: `NAMESPACE`, or `NAMESPACE/KIND/NAME`.
    #[serde(default)]
    pub skip_existing: BTreeMap<String, Vec<String>>,
    /// Set only by `policy import`, to learn what one rule wants.
    pub only_rule: Option<String>,
    /// Set only by `policy import`, which then gets a report in place of prepared settings.
    pub import: Option<import::Question>,
}

fn kyverno_default_exclusions() -> Vec<Glob> {
    ["kube-system", "kube-public", "kube-node-lease", "kyverno"].map(Glob::new).into()
}
