//! Where a policy comes from, and how it is made ready.

use crate::cluster::{Client, Kind};
use crate::document::status::Status;
use crate::document::{PolicyDocument, Spec};
use crate::engine::Policy;
use crate::model::Grants;
use crate::modules::{Modules, Refusal};
use crate::sandbox::{Module, PolicyError};
use anyhow::{Context, anyhow};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub enum Source {
    Flags(Spec),
    File(PathBuf),
    Resource(String),
}

impl Source {
    /// Adds the names of copies that were granted before, which only a resource remembers.
    pub async fn recall(&self, grants: &mut Grants, modules: &Modules) {
        if let Some(name) = self.resource_name()
            && let Ok(client) = modules.cluster.client().await
            && let Ok(resource) = get_resource(client, name).await
        {
            grants.earlier_secrets = Status::of_resource(&resource).secrets.into_keys().collect();
        }
    }

    pub fn resource_name(&self) -> Option<&str> {
        if let Self::Resource(name) = self { Some(name) } else { None }
    }

    /// Loads the policy as it is now.
    pub async fn load(&self, modules: &Modules) -> anyhow::Result<Policy> {
        match self {
            Self::Flags(spec) => {
                load(modules, spec, None).await.context("the policy from the flags")
            }
            Self::File(file) => {
                let document = PolicyDocument::read(file).await?;
                load(modules, &document.spec, Some(file)).await.context(file.display().to_string())
            }
            Self::Resource(name) => {
                let resource = get_resource(modules.cluster.client().await?, name).await?;
                let spec = Spec::of_resource(&resource).map_err(Refusal::InvalidSpec);
                let policy = async { load(modules, &spec?, None).await };
                policy.await.context(format!("ServiceAccountPolicy {name}"))
            }
        }
    }
}

/// `document` is the file that the spec came from, if it came from one.
pub async fn load(
    modules: &Modules,
    spec: &Spec,
    document: Option<&Path>,
) -> Result<Policy, Refusal> {
    let (pinned, module) = modules.get(&spec.module, document).await?;
    Ok(configure(module, Spec { module: pinned, ..spec.clone() }).await?)
}

pub async fn configure(module: Arc<Module>, spec: Spec) -> Result<Policy, PolicyError> {
    let (runtime, settings) = (module.runtime.clone(), spec.settings.clone().into());
    let guest = runtime.offload(move || module.with_settings(&settings)).await??;
    Ok(Policy { spec: Arc::new(spec), guest: Arc::new(guest) })
}

/// Reads a ServiceAccountPolicy that has to exist.
pub async fn get_resource(client: &Client, name: &str) -> anyhow::Result<serde_json::Value> {
    client.get(&Kind::POLICY.all().named(name)).await?.ok_or_else(|| {
        anyhow!("there is no ServiceAccountPolicy {name:?}; create it with `sakeeper policy push`")
    })
}
