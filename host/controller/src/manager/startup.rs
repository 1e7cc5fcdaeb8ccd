//! Fills the caches and starts the policy controller, as every replica does.

use super::RunOptions;
use crate::caches::Caches;
use crate::cluster::Watches;
use crate::loader::Loader;
use crate::policies::{self, PolicyController, PolicyHandle, Swapper, follow};
use crate::policy_set::{LongAnnotations, PolicySet};
use crate::policy_source::{
    PolicyFiles, PolicyResources, PolicySource, Statuses, add_earlier_grants, look_for_peers,
};
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::planning::Follows;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

pub struct Started {
    pub policies: PolicyHandle,
    pub caches: Arc<Caches>,
    /// `None` unless the policies are resources that are watched.
    pub resources: Option<Arc<PolicyResources>>,
    /// As they were at the start.
    pub statuses: Statuses,
}

/// Tasks that must run for as long as the process does go into `background`.
pub async fn start_policies(
    options: &RunOptions,
    source: &PolicySource,
    loader: &Arc<Loader>,
    watches: &Watches,
    background: &mut JoinSet<()>,
) -> anyhow::Result<Started> {
    let hangup = signal(SignalKind::hangup())?;
    let mut files = None;
    if !options.once && !source.files.is_empty() {
        files = Some(PolicyFiles::start(&source.files).await?);
    }
    let mut resources = None;
    if !options.once && source.has_resources() {
        resources = Some(PolicyResources::start(watches, source).await?);
    }
    let mut names: Vec<PolicyName> =
        files.iter().flat_map(|files| &files.desired).map(|desired| desired.name.clone()).collect();

    // A resource may come later or be broken, and so may one of several documents. A policy that is
    // alone in a file or in the flags has to be good from the start.
    let mut loaded = None;
    let mut statuses = resources.as_ref().map(|resources| resources.statuses()).unwrap_or_default();
    if resources.is_none() && names.len() <= 1 {
        let policies = source.read(loader).await?.load(loader, options.grants.clone()).await?;
        names = policies.set.names();
        statuses.clone_from(&policies.statuses);
        loaded = Some(policies);
    }

    let mut grants = options.grants.clone();
    let mut peers = source.peers();
    add_earlier_grants(&mut grants, &statuses, peers.follows == Follows::Files);
    grants.protect_by_default(options.leader.namespace(watches.client()));
    // With no role granted, the bindings that a policy made earlier are still ours to delete.
    let has_policies = peers.follows != Follows::Nothing;
    let caches = Arc::new(Caches::fill(watches, &grants, has_policies).await?);
    if resources.is_none() && has_policies {
        peers = look_for_peers(&peers, &names, loader.cluster.client().await?).await;
    }

    let metrics = loader.cluster.metrics.clone();
    let mut empty = PolicySet::empty(peers, Arc::new(grants), metrics.clone());
    let long_annotations =
        LongAnnotations { client: watches.client().clone(), accounts: caches.accounts.clone() };
    empty.long_annotations = Some(Arc::new(long_annotations));
    for (name, boundary) in loaded.iter().flat_map(|loaded| loaded.set.boundaries()) {
        empty.set_boundary(name, Some(boundary.clone()));
    }
    let controller = PolicyController::new(empty, caches.clone(), metrics.clone());
    let policies = controller.handle();
    background.spawn(controller.run());
    if let Some(loaded) = loaded {
        let swapper = Swapper { policies: policies.clone(), caches: caches.clone(), metrics };
        policies::start_with(loaded, &swapper, loader).await?;
    }
    if let Some(files) = files {
        background.spawn(follow::files(files, policies.clone(), loader.clone(), hangup));
    }
    if let Some(resources) = &resources {
        background.spawn(follow::resources(resources.clone(), policies.clone(), loader.clone()));
    }
    Ok(Started { policies, caches, resources, statuses })
}
