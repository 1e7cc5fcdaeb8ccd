//! The grants in the output of `helm template`, which are the arguments of its Deployment.

use crate::{Cli, Command};
use anyhow::bail;
use clap::Parser;
use sakeeper_controller::policy_source::parse_file;
use sakeeper_engine::document::yaml;
use sakeeper_engine::model::Grants;
use sakeeper_modules::files;
use serde::Deserialize;
use serde_json::Value;
use std::path::PathBuf;

pub struct RenderedChart {
    pub file: String,
    grants: Grants,
}

impl RenderedChart {
    /// `None` if none of the files has the controller's Deployment.
    pub fn find(policy_files: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        let mut found = Vec::new();
        for file in policy_files {
            for grants in parse_file(file, grants_in)? {
                found.push(Self { file: files::name(file), grants });
            }
        }
        if let [_, second, ..] = &found[..] {
            bail!("{}: it has a second controller's Deployment; give one at a time", second.file);
        }
        Ok(found.pop())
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

/// Those of each controller in a file.
fn grants_in(bytes: &[u8]) -> Result<Vec<Grants>, String> {
    let mut all = Vec::new();
    for object in yaml::objects(bytes)?.iter().filter(|object| object["kind"] == "Deployment") {
        let containers = object["spec"]["template"]["spec"]["containers"].as_array();
        for container in containers.into_iter().flatten() {
            if container["name"] == "sakeeper" && container["args"][0] == "run" {
                let name = &object["metadata"]["name"];
                let grants = parse_arguments(&container["args"]).map_err(|why| {
                    format!(
                        "the args of Deployment {name}: {why}; correct the chart's values, or use \
                         the sakeeper of the chart's version"
                    )
                })?;
                all.push(grants);
            }
        }
    }
    Ok(all)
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
