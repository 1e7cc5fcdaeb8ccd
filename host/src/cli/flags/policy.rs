//! The flags that say which policy to use, and how to get its module.

use super::values::{namespace_name, object_name};
use crate::cluster::{Cluster, ClusterOptions};
use crate::document::{self, Spec};
use crate::engine::Engine;
use crate::model::{Grants, Role, SecretGrant, Subject};
use crate::modules::{ModuleOptions, Modules};
use crate::rollout::Source;
use crate::sandbox::PolicyError;
use serde_json::{Map, json};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyFlags {
    /// A policy document, or a folder with a policy.yaml [default: `default` in every namespace]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["namespace_selector", "system_namespace"])]
    policy: Option<PathBuf>,
    /// A ServiceAccountPolicy in the cluster
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    #[arg(conflicts_with_all = ["policy", "namespace_selector", "system_namespace"])]
    policy_name: Option<String>,
    /// Without a policy: short for the built-in's scope.selector
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<String>,
    /// Without a policy: short for the built-in's scope.systemNamespace
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    system_namespace: Option<String>,
}

impl PolicyFlags {
    pub fn source(&self) -> Source {
        if let Some(path) = &self.policy {
            return Source::File(document::policy_file(path));
        }
        if let Some(name) = &self.policy_name {
            return Source::Resource(name.clone());
        }
        let scope =
            [("selector", &self.namespace_selector), ("systemNamespace", &self.system_namespace)];
        let scope: Map<_, _> = scope
            .iter()
            .filter_map(|(key, value)| Some((key.to_string(), json!(value.as_ref()?))))
            .collect();
        let settings = Map::from_iter([("scope".to_owned(), scope.into())]);
        Source::Flags(Spec { settings, ..Spec::default() })
    }

    pub async fn engine(&self, modules: &Modules, mut grants: Grants) -> anyhow::Result<Engine> {
        self.source().recall(&mut grants, modules).await;
        Ok(Engine { policy: self.source().load(modules).await?, grants: Arc::new(grants) })
    }
}

#[derive(clap::Args)]
pub struct ModuleFlags {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    pub options: ModuleOptions,
}

impl ModuleFlags {
    pub fn open(&self) -> Result<Modules, PolicyError> {
        Modules::new(&self.options, &Cluster::new(self.cluster.clone()))
    }
}

/// For the commands that evaluate without a cluster.
#[derive(clap::Args)]
pub struct OfflineFlags {
    /// Refuse other roles, as a controller with this flag would (repeatable) [default: allow all]
    #[arg(long, value_name = "KIND/NAME")]
    allow_role: Vec<Role>,
    /// Refuse other subjects, likewise (repeatable) [default: allow all]
    #[arg(long, value_name = "KIND/NAME")]
    allow_subject: Vec<Subject>,
    /// Refuse other copies, likewise (repeatable) [default: allow all]
    #[arg(long, value_name = "NAMESPACE/NAME[=COPY]")]
    allow_secret: Vec<SecretGrant>,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

impl OfflineFlags {
    pub fn grants(&self) -> Grants {
        let (roles, subjects) = (self.allow_role.clone(), self.allow_subject.clone());
        Grants {
            roles,
            subjects,
            secrets: self.allow_secret.clone(),
            lenient: true,
            ..Grants::default()
        }
    }
}
