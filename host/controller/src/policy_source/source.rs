//! Which policies the flags choose, and reading and loading them once.

use super::files::{check_names, read_policies};
use super::{DesiredPolicy, history_of};
use crate::cluster::Client;
use crate::loader::{Loader, Refusal};
use crate::policy_set::{Policy, PolicySet};
use crate::resource::{self, ServiceAccountPolicy, Status};
use anyhow::{anyhow, ensure};
use kube::ResourceExt;
use sakeeper_engine::document::Spec;
use sakeeper_engine::kinds::object::REPLACEABLE;
use sakeeper_engine::model::{Grants, PolicyName, ResourceGrant, quoted};
use sakeeper_engine::planning::{Follows, Peers};
use sakeeper_modules::files;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// A document takes the place of the resource of its name.
#[derive(Clone, Default)]
pub struct PolicySource {
    pub files: Vec<PathBuf>,
    pub names: Vec<String>,
    /// Also the resources that have this label, with this value.
    pub label: Option<(String, String)>,
    /// Every resource.
    pub all: bool,
    /// The policy if there is no other.
    pub flags: Spec,
}

pub type Statuses = BTreeMap<PolicyName, Status>;

/// What a [`PolicySource`] asks for now.
pub struct DesiredPolicies {
    pub all: Vec<DesiredPolicy>,
    pub statuses: Statuses,
    pub peers: Peers,
}

pub struct LoadedPolicies {
    pub set: PolicySet,
    pub statuses: Statuses,
    /// Of several policies, those that did not load. They keep what they had.
    pub failures: Vec<LoadFailure>,
}

pub struct LoadFailure {
    pub desired: DesiredPolicy,
    pub refusal: Refusal,
    /// The same with the file or the resource that it is about.
    pub error: anyhow::Error,
}

impl PolicySource {
    pub fn has_resources(&self) -> bool {
        self.all || !self.names.is_empty()
    }

    pub fn follows(&self, resource: &ServiceAccountPolicy) -> bool {
        let has_label = |(key, value): &(String, String)| resource.labels().get(key) == Some(value);
        self.all
            || self.label.as_ref().is_some_and(has_label)
            || self.names.iter().any(|name| name == resource.name())
    }

    /// With nothing known yet of other controllers' policies.
    pub fn peers(&self) -> Peers {
        let follows = if self.all {
            Follows::AllResources
        } else if !self.names.is_empty() {
            Follows::Names(self.names.clone())
        } else if !self.files.is_empty() {
            Follows::Files
        } else {
            Follows::Nothing
        };
        Peers { follows, others: None }
    }

    /// The flags that choose it.
    pub fn flags(&self) -> String {
        let mut flags = String::new();
        for file in &self.files {
            flags += &format!(" --policy {}", quoted(file.display()));
        }
        for name in &self.names {
            flags += &format!(" --policy-name {name}");
        }
        if self.all {
            flags += " --all-policies";
        }
        flags
    }

    pub async fn read(&self, loader: &Loader) -> anyhow::Result<DesiredPolicies> {
        let mut all = Vec::new();
        for file in &self.files {
            all.extend(read_policies(file).await?);
        }
        ensure!(
            !self.all || all.iter().all(|desired| !desired.name.is_empty()),
            "with --all-policies each document needs a metadata.name; add one"
        );
        check_names(&all)?;
        let mut statuses = Statuses::new();
        for resource in self.read_resources(loader).await? {
            let desired = DesiredPolicy::of_resource(&resource);
            let status = resource.status();
            if let Some(problem) = status.problem() {
                tracing::warn!("ServiceAccountPolicy {}: {problem}", desired.name);
            }
            look_where_kept(loader, &status);
            statuses.insert(desired.name.clone(), status);
            let document = all.iter_mut().find(|document| document.name == desired.name);
            match (document, &desired.accepted) {
                (Some(document), Some(accepted)) => document.keep_digest_of(accepted),
                (Some(_), None) => {}
                (None, _) => all.push(desired),
            }
        }
        if self.files.is_empty() && !self.has_resources() {
            all.push(DesiredPolicy::of_spec("", Ok(self.flags.clone()), None));
        }
        Ok(DesiredPolicies { all, statuses, peers: self.peers() })
    }

    async fn read_resources(&self, loader: &Loader) -> anyhow::Result<Vec<ServiceAccountPolicy>> {
        let mut resources = Vec::new();
        for name in &self.names {
            resources.push(resource::get(loader.cluster.client().await?, name).await?);
        }
        if self.all {
            resources.extend(resource::list(loader.cluster.client().await?).await?);
        }
        Ok(resources)
    }
}

impl DesiredPolicies {
    /// A policy that is alone has to load.
    pub async fn load(self, loader: &Loader, mut grants: Grants) -> anyhow::Result<LoadedPolicies> {
        let Self { all, statuses, peers } = self;
        let are_several = all.len() > 1;
        let runs_files = peers.follows == Follows::Files;
        add_earlier_grants(&mut grants, &statuses, runs_files);
        let mut set = PolicySet::empty(peers, Arc::new(grants), loader.cluster.metrics.clone());
        let mut failures = Vec::new();
        for desired in all {
            set.set_boundary(&desired.name, desired.boundary.clone());
            let refusal = match desired.load(loader).await {
                Ok(policy) => {
                    // Beside resources, a document only stands in for one.
                    set.insert(policy.with_origin(runs_files));
                    continue;
                }
                Err(refusal) => refusal,
            };
            let error = explained(&desired, refusal.clone(), are_several);
            if !are_several {
                return Err(error);
            }
            set.insert(match desired.load_accepted(loader).await {
                Some(Ok(accepted)) => accepted,
                _ => desired.unloaded(),
            });
            failures.push(LoadFailure { desired, refusal, error });
        }
        Ok(LoadedPolicies { set, statuses, failures })
    }
}

fn explained(desired: &DesiredPolicy, refusal: Refusal, are_several: bool) -> anyhow::Error {
    let name = &desired.name;
    match (&desired.file, refusal) {
        (Some(_), Refusal::InvalidSpec(problem)) => anyhow!(problem),
        (Some(file), refusal) if are_several => {
            anyhow!(refusal).context(format!("{}: policy {name}", files::name(file)))
        }
        (Some(file), refusal) => anyhow!(refusal).context(files::name(file)),
        (None, refusal) if name.is_empty() => anyhow!(refusal).context("the policy from the flags"),
        (None, refusal) => anyhow!(refusal).context(format!("ServiceAccountPolicy {name}")),
    }
}

/// Lets a command find the modules that the controller which wrote this status has kept.
pub fn look_where_kept(loader: &Loader, status: &Status) {
    if let Some((namespace, _)) = status.lease.as_ref().and_then(|lease| lease.split_once('/')) {
        loader.look_for_kept_in(namespace);
    }
}

/// Adds the names of the cluster's policies that are not `own`, if they can be listed.
pub async fn look_for_peers(peers: &Peers, own: &[PolicyName], client: &Client) -> Peers {
    let mut peers = Peers { follows: peers.follows.clone(), others: None };
    if let Ok(resources) = resource::list(client).await {
        let names = resources.iter().map(ServiceAccountPolicy::name);
        let others = names.filter(|name| !own.iter().any(|own| **own == **name));
        peers.others = Some(others.map(str::to_owned).collect());
    }
    peers
}

/// The version that was let in before this one, if the status knows of one and it loads.
pub async fn earlier_version(policy: &Policy, status: &Status, loader: &Loader) -> Option<Policy> {
    let history = history_of(status);
    if history.admitted.is_none() || history.has_admitted(&policy.id) {
        return None;
    }
    let mut earlier = DesiredPolicy::of_accepted(&policy.name, status)?;
    earlier.boundary.clone_from(&policy.spec.boundary);
    earlier.load(loader).await.ok()
}

/// What we made under grants that may be gone. A resource's status remembers those. A file has none,
/// so for files the kinds that are deleted without `prune` are looked for.
pub fn add_earlier_grants(grants: &mut Grants, statuses: &Statuses, runs_files: bool) {
    for status in statuses.values() {
        grants.earlier_secrets.extend(status.secrets.keys().cloned());
        grants
            .earlier_resources
            .extend(status.resources.keys().filter_map(|text| text.parse().ok()));
    }
    if runs_files {
        let whole =
            REPLACEABLE.iter().map(|kind| ResourceGrant { resource: kind.resource(), name: None });
        grants.earlier_resources.extend(whole);
    }
}
