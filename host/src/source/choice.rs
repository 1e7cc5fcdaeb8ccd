use super::{Loader, Policy, get_resource};
use crate::document::{self, PolicyDocument, Spec};
use crate::flags;
use anyhow::{Context, anyhow};
use serde_json::{Map, json};
use std::path::PathBuf;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyOptions {
    /// A policy document, or a folder with a policy.yaml [default: `default` in every namespace]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["namespace_selector", "system_namespace"])]
    policy: Option<PathBuf>,
    /// A ServiceAccountPolicy in the cluster
    #[arg(long, value_name = "NAME", value_parser = flags::object_name)]
    #[arg(conflicts_with_all = ["policy", "namespace_selector", "system_namespace"])]
    policy_name: Option<String>,
    /// Without a policy: short for the built-in's scope.selector
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<String>,
    /// Without a policy: short for the built-in's scope.systemNamespace
    #[arg(long, value_name = "NAME", value_parser = flags::namespace_name)]
    system_namespace: Option<String>,
}

/// Where the policy comes from.
pub enum Choice {
    Flags(Spec),
    File(PathBuf),
    Resource(String),
}

impl PolicyOptions {
    pub fn choice(&self) -> Choice {
        if let Some(path) = &self.policy {
            return Choice::File(document::policy_file(path));
        }
        if let Some(name) = &self.policy_name {
            return Choice::Resource(name.clone());
        }
        let scope =
            [("selector", &self.namespace_selector), ("systemNamespace", &self.system_namespace)];
        let scope: Map<_, _> = scope
            .iter()
            .filter_map(|(key, value)| Some((key.to_string(), json!(value.as_ref()?))))
            .collect();
        let settings = Map::from_iter([("scope".to_owned(), scope.into())]);
        Choice::Flags(Spec { settings, ..Spec::default() })
    }
}

impl Choice {
    /// Loads the policy as it is now.
    pub async fn load(&self, loader: &Loader) -> anyhow::Result<Policy> {
        match self {
            Self::Flags(spec) => loader.load(spec, None).await.context("the policy from the flags"),
            Self::File(file) => {
                let document = document::read(file, PolicyDocument::parse)?;
                loader.load(&document.spec, Some(file)).await.context(file.display().to_string())
            }
            Self::Resource(name) => {
                let resource = get_resource(loader.client().await?, name).await?;
                let policy = async {
                    let spec = Spec::of_resource(&resource).map_err(|problem| anyhow!(problem))?;
                    anyhow::Ok(loader.load(&spec, None).await?)
                };
                policy.await.context(format!("ServiceAccountPolicy {name}"))
            }
        }
    }
}
