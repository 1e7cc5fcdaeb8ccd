//! The `spec.settings` of a ServiceAccountPolicy that uses this module.

use sakeeper_guest::v2::Glob;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The ClusterPolicies, as they are written.
    pub policies: Vec<Value>,
    /// Each is `RULE` or `POLICY/RULE`.
    #[serde(default)]
    pub ignore_rules: Vec<String>,
    #[serde(default = "kyverno_default_exclusions")]
    pub exclude_namespaces: Vec<Glob>,
    /// Logs the refusals, the differences from Kyverno and the grants, for `policy import`.
    #[serde(default)]
    pub report: bool,
}

fn kyverno_default_exclusions() -> Vec<Glob> {
    ["kube-system", "kube-public", "kube-node-lease", "kyverno"].map(Glob::new).into()
}
