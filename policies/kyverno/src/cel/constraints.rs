//! Turns `matchConstraints` into the `match` and `exclude` that choose the same objects.
//!
//! Unlike a ClusterPolicy's, its selectors take no wildcards, and its `namespaceSelector` does
//! match a Namespace, by that Namespace's own labels.

use crate::json;
use crate::kind::Kind;
use crate::matching::Match;
use sakeeper_guest::StringMap;
use sakeeper_guest::v2::Glob;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MatchConstraints {
    resource_rules: Vec<ResourceRule>,
    exclude_resource_rules: Vec<ResourceRule>,
    namespace_selector: LabelSelector,
    object_selector: LabelSelector,
    /// Neither kind has a second version.
    #[serde(rename = "matchPolicy")]
    _match_policy: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ResourceRule {
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    operations: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    scope: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: StringMap,
    match_expressions: Vec<Value>,
}

impl MatchConstraints {
    /// Refuses constraints that match anything but `kind`.
    pub fn to_match(&self, kind: Kind) -> Result<Match, String> {
        let mut blocks = Vec::new();
        for (index, rule) in self.resource_rules.iter().enumerate() {
            if rule.resources != [kind.plural()] || !rule.covers(kind) {
                return Err(format!(
                    "matchConstraints.resourceRules[{index}] is for {} of the groups {:?}, and only \
                     {} of the group \"\" and the version v1 is supported",
                    rule.resources.join(", "),
                    rule.api_groups,
                    kind.plural()
                ));
            }
            let mut resources = rule.to_resources(kind)?;
            self.add_selectors(&mut resources, kind);
            blocks.push(json!({"resources": resources}));
        }
        if blocks.is_empty() {
            return Err("matchConstraints has no resourceRules".into());
        }
        json::deserialize(&json!({"any": blocks}))
    }

    pub fn to_exclude(&self, kind: Kind) -> Result<Match, String> {
        let mut blocks = Vec::new();
        for rule in &self.exclude_resource_rules {
            if rule.covers(kind) {
                blocks.push(json!({"resources": rule.to_resources(kind)?}));
            }
        }
        json::deserialize(&json!({"any": blocks}))
    }

    fn add_selectors(&self, resources: &mut Value, kind: Kind) {
        let mut on_object = self.object_selector.requirements();
        let on_namespace = self.namespace_selector.requirements();
        match kind {
            Kind::Namespace => on_object.extend(on_namespace),
            Kind::ServiceAccount => {
                resources["namespaceSelector"] = json!({"matchExpressions": on_namespace});
            }
        }
        resources["selector"] = json!({"matchExpressions": on_object});
    }
}

impl ResourceRule {
    fn covers(&self, kind: Kind) -> bool {
        let scope = match kind {
            Kind::Namespace => "Cluster",
            Kind::ServiceAccount => "Namespaced",
        };
        let has_resource =
            lists(&self.resources, kind.plural()) || self.resources.iter().any(|all| all == "*/*");
        has_resource
            && lists(&self.api_groups, "")
            && lists(&self.api_versions, "v1")
            && self.scope.as_deref().is_none_or(|written| written == "*" || written == scope)
    }

    fn to_resources(&self, kind: Kind) -> Result<Value, String> {
        if let Some(name) = self.resource_names.iter().find(|name| name.contains(Glob::WILDCARDS)) {
            return Err(format!("matchConstraints: resourceNames takes no wildcard, as in {name}"));
        }
        if self.operations.is_empty() {
            return Err("matchConstraints: a rule has no operations".into());
        }
        let mut resources = json!({"kinds": [kind.name()], "names": self.resource_names});
        if !self.operations.iter().any(|operation| operation == "*") {
            resources["operations"] = json!(self.operations);
        }
        Ok(resources)
    }
}

impl LabelSelector {
    fn requirements(&self) -> Vec<Value> {
        let mut requirements = self.match_expressions.clone();
        for (key, value) in &self.match_labels {
            requirements.push(json!({"key": key, "operator": "In", "values": [value]}));
        }
        requirements
    }
}

fn lists(entries: &[String], wanted: &str) -> bool {
    entries.iter().any(|entry| entry == wanted || entry == "*")
}
