//! `--existing-namespaces skip`: finds where a rule wants an object that is not there.
//!
//! Each rule is run by itself in each namespace. One that has none of the rule's objects is listed
//! by its name. One that has some goes on being served those, and the rest are listed as
//! `NAMESPACE/KIND/NAME`.

use anyhow::Context;
use kube::api::{DynamicObject, GroupVersionKind, ListParams};
use kube::error::DiscoveryError;
use kube::{Api, ResourceExt};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_engine::model::{Meta, Namespace, Wanted, counted};
use sakeeper_sandbox::Module;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The entries for each rule.
pub type Skipped = BTreeMap<String, Vec<String>>;

struct WantedObject<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
}

/// What the cluster has. Each kind is listed once, for its metadata alone.
struct Inventory<'a> {
    client: &'a Client,
    /// `NAMESPACE/NAME`, by apiVersion and kind.
    by_kind: BTreeMap<(String, String), BTreeSet<String>>,
}

pub async fn to_skip(
    client: &Client,
    module: &Arc<Module>,
    settings: &Value,
    rules: &[String],
) -> anyhow::Result<Skipped> {
    let namespaces = list_namespaces(client).await?;
    let mut inventory = Inventory { client, by_kind: BTreeMap::new() };
    let mut skipped = Skipped::new();
    for rule in rules {
        let mut settings = settings.clone();
        settings["onlyRule"] = rule.as_str().into();
        let guest = module.with_settings(&settings)?;
        let mut entries = Vec::new();
        for namespace in &namespaces {
            let name = &namespace.meta.name;
            let (wanted, _) = guest.evaluate(None, namespace, &[]);
            let wanted = wanted.with_context(|| format!("rule {rule} in namespace {name}"))?;
            entries.extend(inventory.lacking(name, &wanted).await?);
        }
        skipped.insert(rule.clone(), entries);
    }
    Ok(skipped)
}

pub fn summary(skipped: &Skipped) -> Vec<String> {
    let mut lines = Vec::new();
    for (rule, entries) in skipped {
        let namespaces: BTreeSet<&str> =
            entries.iter().filter_map(|entry| entry.split('/').next()).collect();
        lines
            .push(format!("rule {rule} skips {}", counted(namespaces.len(), "existing namespace")));
    }
    lines
}

async fn list_namespaces(client: &Client) -> Result<Vec<Namespace>, ApiError> {
    let api = Api::<k8s_openapi::api::core::v1::Namespace>::all(client.kube());
    let mut namespaces = Vec::new();
    for listed in api.list_metadata(&ListParams::default()).await? {
        // Its name may soon be a new namespace's.
        if listed.metadata.deletion_timestamp.is_some() {
            continue;
        }
        let meta = Meta::named(listed.name_any());
        let labels: Vec<_> = listed.labels().clone().into_iter().collect();
        let annotations: Vec<_> = listed.annotations().clone().into_iter().collect();
        namespaces.push(Namespace::new(meta, labels.into(), annotations.into()));
    }
    Ok(namespaces)
}

impl Inventory<'_> {
    /// The entries for one rule in one namespace.
    async fn lacking(&mut self, namespace: &str, wanted: &Wanted) -> Result<Vec<String>, ApiError> {
        let objects = objects_of(wanted);
        let mut entries = Vec::new();
        for object in &objects {
            if !self.has(namespace, object).await? {
                entries.push(format!("{namespace}/{}/{}", object.kind, object.name));
            }
        }
        // A rule that fails there matches it too, and would serve it once the fault is mended.
        let matches = !objects.is_empty() || !wanted.problems.is_empty();
        if matches && entries.len() == objects.len() {
            return Ok(vec![namespace.to_owned()]);
        }
        Ok(entries)
    }

    async fn has(&mut self, namespace: &str, object: &WantedObject<'_>) -> Result<bool, ApiError> {
        let key = (object.api_version.to_owned(), object.kind.to_owned());
        if !self.by_kind.contains_key(&key) {
            let names = list_names(self.client, object.api_version, object.kind).await?;
            self.by_kind.insert(key.clone(), names);
        }
        let wanted = format!("{namespace}/{}", object.name);
        Ok(self.by_kind.get(&key).is_some_and(|names| names.contains(&wanted)))
    }
}

/// Empty for a kind that the cluster does not serve.
async fn list_names(
    client: &Client,
    api_version: &str,
    kind: &str,
) -> Result<BTreeSet<String>, ApiError> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = GroupVersionKind::gvk(group, version, kind);
    let found = match kube::discovery::pinned_kind(&client.kube(), &kind).await {
        Err(kube::Error::Discovery(DiscoveryError::MissingKind(_))) => None,
        result => ApiError::unless_gone(result)?,
    };
    let Some((resource, _)) = found else { return Ok(BTreeSet::new()) };
    let api = Api::<DynamicObject>::all_with(client.kube(), &resource);
    let mut names = BTreeSet::new();
    for object in api.list_metadata(&ListParams::default()).await? {
        names.insert(format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any()));
    }
    Ok(names)
}

fn objects_of(wanted: &Wanted) -> Vec<WantedObject<'_>> {
    let mut objects = Vec::new();
    let mut add = |api_version, kind, name| objects.push(WantedObject { api_version, kind, name });
    for account in &wanted.accounts {
        add("v1", "ServiceAccount", account.name.as_str());
    }
    for binding in &wanted.bindings {
        add("rbac.authorization.k8s.io/v1", "RoleBinding", &binding.name);
    }
    for copy in &wanted.secrets {
        add("v1", "Secret", &copy.name);
    }
    for copy in &wanted.config_maps {
        add("v1", "ConfigMap", &copy.name);
    }
    for object in &wanted.objects {
        add(&object.api_version, &object.kind, &object.name);
    }
    objects
}
