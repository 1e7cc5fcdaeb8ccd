//! The output of `helm template`: the grants in its Deployment, and what an upgrade does to policies.

use crate::managers::has_helms_spec;
use crate::{Cli, Command};
use anyhow::bail;
use clap::Parser;
use kube::ResourceExt;
use sakeeper_controller::policy_source::{DesiredPolicy, parse_file};
use sakeeper_controller::resource::ServiceAccountPolicy;
use sakeeper_engine::document::{KIND, yaml};
use sakeeper_engine::model::Grants;
use sakeeper_modules::files;
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct RenderedChart {
    pub file: PathBuf,
    /// That of its Deployment, which its policies have as a label.
    name: String,
    /// The policies whose spec has nothing but a boundary.
    handed_over: Vec<String>,
    grants: Grants,
}

impl RenderedChart {
    /// `None` if none of the files has the controller's Deployment.
    pub fn find(policy_files: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        let mut found = Vec::new();
        for file in policy_files {
            found.extend(parse_file(file, |bytes| charts_in(file, bytes))?);
        }
        if let [_, second, ..] = &found[..] {
            let file = files::name(&second.file);
            bail!("{file}: it has a second controller's Deployment; give one at a time");
        }
        Ok(found.pop())
    }

    /// For a document with only a boundary, the live policy under that boundary. Helm takes out
    /// only what it has set, so the team's spec stays.
    pub fn with_teams_spec(
        &self,
        document: &DesiredPolicy,
        live: &ServiceAccountPolicy,
    ) -> Option<DesiredPolicy> {
        let is_handed_over = self.handed_over.iter().any(|name| name == live.name());
        if !is_handed_over || document.spec.is_err() || has_helms_spec(live) {
            return None;
        }
        let mut policy = DesiredPolicy::of_resource(live);
        policy.replace_boundary(document.boundary.clone());
        Some(policy)
    }

    /// Whether an upgrade deletes this policy, if no document has its name.
    pub fn would_delete(&self, live: &ServiceAccountPolicy) -> bool {
        let label = |key: &str| live.labels().get(key).map(String::as_str);
        let retention = live.annotations().get("helm.sh/resource-policy");
        label("sakeeper.dev/controller") == Some(self.name.as_str())
            && label("app.kubernetes.io/managed-by") == Some("Helm")
            && retention.is_none_or(|retention| retention != "keep")
    }

    /// Each sort of grant that no flag gives is the chart's. What that lacks is refused.
    pub fn fill_in(&self, given: Grants) -> Grants {
        fn or<T>(given: Vec<T>, charts: Vec<T>) -> Vec<T> {
            if given.is_empty() { charts } else { given }
        }
        let chart = self.grants.clone();
        Grants {
            namespaces: or(given.namespaces, chart.namespaces),
            roles: or(given.roles, chart.roles),
            subjects: or(given.subjects, chart.subjects),
            revoke_bindings: given.revoke_bindings || chart.revoke_bindings,
            secrets: or(given.secrets, chart.secrets),
            revoke_secrets: or(given.revoke_secrets, chart.revoke_secrets),
            config_maps: or(given.config_maps, chart.config_maps),
            resources: or(given.resources, chart.resources),
            revoke_resources: or(given.revoke_resources, chart.revoke_resources),
            protected_namespaces: given.protected_namespaces.or(chart.protected_namespaces),
            is_offline: given.is_offline,
            ..chart
        }
    }
}

/// One for each controller in a file.
fn charts_in(file: &Path, bytes: &[u8]) -> Result<Vec<RenderedChart>, String> {
    let objects = yaml::objects(bytes)?;
    let name_of = |object: &Value| object["metadata"]["name"].as_str().unwrap_or("").to_owned();
    let handed_over: Vec<String> =
        objects.iter().filter(|object| has_only_a_boundary(object)).map(name_of).collect();
    let mut charts = Vec::new();
    for object in objects.iter().filter(|object| object["kind"] == "Deployment") {
        if let Some(grants) = grants_of(object)? {
            let name = name_of(object);
            let handed_over = handed_over.clone();
            charts.push(RenderedChart { file: file.to_owned(), name, handed_over, grants });
        }
    }
    Ok(charts)
}

fn has_only_a_boundary(object: &Value) -> bool {
    let spec = object["spec"].as_object();
    object["kind"] == KIND && spec.is_some_and(|spec| spec.keys().eq(["boundary"]))
}

/// `None` if the Deployment is not a controller's.
pub fn grants_of(deployment: &Value) -> Result<Option<Grants>, String> {
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array();
    for container in containers.into_iter().flatten() {
        if container["name"] == "sakeeper" && container["args"][0] == "run" {
            let name = &deployment["metadata"]["name"];
            return parse_arguments(&container["args"]).map(Some).map_err(|why| {
                format!(
                    "the args of Deployment {name}: {why}; correct the chart's values, or use the \
                     sakeeper of the chart's version"
                )
            });
        }
    }
    Ok(None)
}

fn parse_arguments(arguments: &Value) -> Result<Grants, String> {
    let mut words = Vec::<String>::deserialize(arguments).map_err(|error| error.to_string())?;
    words.insert(0, "sakeeper".to_owned());
    match Cli::try_parse_from(words) {
        Ok(Cli { command: Command::Run(options), .. }) => Ok(options.into_grants()),
        Ok(_) => Err("they do not start with `run`".to_owned()),
        Err(error) => {
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default();
            Err(first_line.trim_start_matches("error: ").to_owned())
        }
    }
}
