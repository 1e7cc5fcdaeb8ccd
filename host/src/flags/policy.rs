//! The flags that say which policy to use.

use super::modules::ModuleFlags;
use super::values::{namespace_name, namespace_name_or_none, object_name, without_blanks};
use sakeeper_controller::policy_source::{PolicySource, policy_file};
use sakeeper_engine::document::Spec;
use sakeeper_engine::model::{CopyGrant, Grants, ResourceGrant, Role, Subject};
use serde_json::{Map, json};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Policy")]
pub struct PolicyFlags {
    /// A file of policy documents, a folder with a policy.yaml, or - for standard input (repeatable) [default: `default` in every namespace]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["namespace_selector", "system_namespace"])]
    policy: Vec<PathBuf>,
    /// A ServiceAccountPolicy in the cluster; a --policy of its name is previewed in its place (repeatable)
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    #[arg(conflicts_with_all = ["namespace_selector", "system_namespace"])]
    policy_name: Vec<String>,
    /// Every ServiceAccountPolicy in the cluster; a --policy is previewed in place of the one of its name
    #[arg(long, conflicts_with_all = ["policy_name", "namespace_selector", "system_namespace"])]
    all_policies: bool,
    /// Without a policy: short for the built-in's scope.selector
    #[arg(long, value_name = "SELECTOR")]
    namespace_selector: Option<String>,
    /// Without a policy: short for the built-in's scope.systemNamespace
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    system_namespace: Option<String>,
}

impl PolicyFlags {
    /// As for `--policy-name NAME`.
    pub fn named(name: &str) -> Self {
        Self { policy_name: vec![name.to_owned()], ..Self::default() }
    }

    pub fn source(&self) -> PolicySource {
        let mut scope = Map::new();
        if let Some(selector) = &self.namespace_selector {
            scope.insert("selector".to_owned(), json!(selector));
        }
        if let Some(namespace) = &self.system_namespace {
            scope.insert("systemNamespace".to_owned(), json!(namespace));
        }
        let settings = Map::from_iter([("scope".to_owned(), scope.into())]);
        let names: BTreeSet<String> = self.policy_name.iter().cloned().collect();
        PolicySource {
            files: self.policy.iter().map(|path| policy_file(path)).collect(),
            names: names.into_iter().collect(),
            label: None,
            all: self.all_policies,
            flags: Spec { settings: settings.into(), ..Spec::default() },
        }
    }

    pub fn are_given(&self) -> bool {
        self.all_policies
            || !self.policy.is_empty()
            || !self.policy_name.is_empty()
            || self.namespace_selector.is_some()
            || self.system_namespace.is_some()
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
    allow_secret: Vec<CopyGrant>,
    /// Refuse other copies of ConfigMaps, likewise (repeatable) [default: allow all]
    #[arg(long, value_name = "NAMESPACE/NAME[=COPY]")]
    allow_configmap: Vec<CopyGrant>,
    /// Refuse other objects, likewise (repeatable) [default: allow all]
    #[arg(long, value_name = "RESOURCE[/NAME]")]
    allow_resource: Vec<ResourceGrant>,
    /// Leave out objects in these; '' is none [default: kube-system, kube-public, kube-node-lease]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = namespace_name_or_none)]
    protected_namespaces: Option<Vec<String>>,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

impl OfflineFlags {
    pub fn grants(&self) -> Grants {
        Grants {
            roles: self.allow_role.clone(),
            subjects: self.allow_subject.clone(),
            secrets: self.allow_secret.clone(),
            config_maps: self.allow_configmap.clone(),
            resources: self.allow_resource.clone(),
            protected_namespaces: without_blanks(self.protected_namespaces.clone()),
            is_offline: true,
            lenient: true,
            ..Grants::default()
        }
    }
}
