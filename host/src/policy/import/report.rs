//! What the module says of the documents. `policies/kyverno/src/import` writes it.

use sakeeper_engine::model::{ResourceGrant, ResourceName, quoted};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What to store, if there is no refusal.
    pub settings: Value,
    /// The indices of the documents that it has no use for.
    pub passed_over: Vec<usize>,
    pub refusals: Vec<String>,
    pub notes: Vec<String>,
    /// The rules that need `--existing-namespaces`.
    pub for_new_namespaces: Vec<String>,
    pub grants: NeededGrants,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NeededGrants {
    roles: Vec<String>,
    subjects: Vec<String>,
    secrets: Vec<String>,
    config_maps: Vec<String>,
    objects: Vec<NeededObject>,
}

#[derive(Deserialize)]
struct NeededObject {
    group: String,
    kind: String,
    /// `None`: every name.
    name: Option<String>,
}

impl NeededGrants {
    /// As flags, and then as YAML for the chart.
    pub fn lines(&self) -> Vec<String> {
        let resources = self.resources();
        let mut flags = vec!["It needs these grants:".to_owned()];
        let mut values = vec!["As values for the chart:".to_owned()];
        for (flag, chart_value, entries) in [
            ("--allow-resource", "allowedResources", &resources),
            ("--allow-configmap", "allowedConfigMaps", &self.config_maps),
            ("--allow-role", "allowedRoles", &self.roles),
            ("--allow-secret", "allowedSecrets", &self.secrets),
            ("--allow-subject", "allowedSubjects", &self.subjects),
        ] {
            if !entries.is_empty() {
                values.push(format!("{chart_value}:"));
            }
            for entry in entries {
                flags.push(format!("  {flag} {}", quoted(entry)));
                values.push(format!("  - {}", json!(entry)));
            }
        }
        if flags.len() == 1 {
            return vec!["It needs no grant by name.".to_owned()];
        }
        [flags, values].concat()
    }

    /// Without those that another includes.
    fn resources(&self) -> Vec<String> {
        let all: Vec<ResourceGrant> = self.objects.iter().map(NeededObject::grant).collect();
        let is_needed = |grant: &&ResourceGrant| {
            !all.iter().any(|other| other != *grant && other.includes(grant))
        };
        let mut spelt: Vec<String> =
            all.iter().filter(is_needed).map(ToString::to_string).collect();
        spelt.sort();
        spelt
    }
}

impl NeededObject {
    fn grant(&self) -> ResourceGrant {
        let resource = ResourceName::guessed_from(&self.kind, &self.group);
        ResourceGrant { resource, name: self.name.clone() }
    }
}
