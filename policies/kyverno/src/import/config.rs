//! Kyverno's own ConfigMap, which says what it keeps out of. That replaces the default exclusions.

use super::Report;
use crate::json::is_blank;
use crate::object::NAME_LABEL;
use serde_json::{Value, json};

/// These choose requests by who sends them, or by what a policy is not told.
const NOT_APPLIED: [&str; 5] =
    ["excludeClusterRoles", "excludeGroups", "excludeRoles", "excludeUsernames", "matchConditions"];

pub fn is_config(document: &Value) -> bool {
    document["kind"] == "ConfigMap" && document["data"]["resourceFilters"].is_string()
}

pub fn add(config: &Value, report: &mut Report) {
    let name = config["metadata"]["name"].as_str().unwrap_or_default();
    let data = &config["data"];
    if report.settings.get("resourceFilters").is_some() {
        let refusal = format!("ConfigMap {name} is the second with resourceFilters; take one out");
        return report.refusals.push(refusal);
    }
    let Webhooks { excluded, select_by_label } = Webhooks::read(&data["webhooks"]);
    report.settings["resourceFilters"] = data["resourceFilters"].clone();
    report.settings["excludeNamespaces"] = json!(excluded);
    report.notes.push(format!(
        "ConfigMap {name}: its resourceFilters apply, in place of the default excludeNamespaces"
    ));
    if select_by_label {
        report.notes.push(format!(
            "ConfigMap {name} differs from Kyverno: of the selectors in webhooks, only the names \
             that they leave out apply; give the rules an exclude for the rest"
        ));
    }
    for key in NOT_APPLIED {
        if data[key].as_str().is_some_and(|value| !matches!(value.trim(), "" | "[]")) {
            report
                .notes
                .push(format!("ConfigMap {name} differs from Kyverno: {key} does not apply"));
        }
    }
}

/// What the selectors of Kyverno's webhooks leave out.
#[derive(Default)]
struct Webhooks {
    /// The names of namespaces.
    excluded: Vec<Value>,
    /// Whether they ask for anything else.
    select_by_label: bool,
}

impl Webhooks {
    /// They are JSON in a text: one map, or in older versions a list of one.
    fn read(written: &Value) -> Self {
        let mut webhooks = Self::default();
        let Some(text) = written.as_str() else { return webhooks };
        let Ok(parsed) = serde_json::from_str::<Value>(text) else {
            return Self { select_by_label: true, ..webhooks };
        };
        let webhook = parsed.get(0).unwrap_or(&parsed);
        let selector = &webhook["namespaceSelector"];
        webhooks.select_by_label =
            !is_blank(&webhook["objectSelector"]) || !is_blank(&selector["matchLabels"]);
        for requirement in selector["matchExpressions"].as_array().into_iter().flatten() {
            if requirement["key"] == NAME_LABEL
                && requirement["operator"] == "NotIn"
                && let Some(names) = requirement["values"].as_array()
            {
                webhooks.excluded.extend(names.iter().cloned());
            } else {
                webhooks.select_by_label = true;
            }
        }
        webhooks
    }
}
