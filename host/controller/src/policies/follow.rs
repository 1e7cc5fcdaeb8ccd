//! Tells the policy controller what the files or the resources ask for, whenever that changes.

use super::{Message, PolicyHandle};
use crate::loader::Loader;
use crate::policy_source::{DesiredPolicy, PolicyFiles, PolicyResources};
use sakeeper_engine::document::ModuleRef;
use std::sync::Arc;
use tokio::signal::unix::Signal;

pub async fn files(
    mut files: PolicyFiles,
    policies: PolicyHandle,
    loader: Arc<Loader>,
    mut hangup: Signal,
) {
    // A document that is alone has been loaded already, so that a bad one is an error at the start.
    // Only a rollout watches a module's ConfigMap, so with one of those it is loaded again.
    if policies.serving().is_some() && !files.desired.iter().any(has_config_map) {
        for desired in &files.desired {
            policies.send(Message::AlreadyServing(Box::new(desired.clone())));
        }
    } else {
        policies.send(Message::Sync(files.desired.clone(), loader.clone()));
    }
    loop {
        tokio::select! {
            () = files.changed() => {}
            _ = hangup.recv() => policies.send(Message::ForgetTags),
        }
        files.read_again().await;
        policies.send(Message::Sync(files.desired.clone(), loader.clone()));
    }
}

fn has_config_map(desired: &DesiredPolicy) -> bool {
    matches!(desired.best_spec().module, ModuleRef::ConfigMap { .. })
}

pub async fn resources(
    resources: Arc<PolicyResources>,
    policies: PolicyHandle,
    loader: Arc<Loader>,
) {
    let mut changes = resources.store.changes();
    let mut known_to_be_missing = Vec::new();
    loop {
        let missing = resources.missing();
        for name in missing.iter().filter(|name| !known_to_be_missing.contains(*name)) {
            tracing::info!("waiting for ServiceAccountPolicy {name} and its CRD to exist");
        }
        known_to_be_missing = missing;
        policies.send(Message::Peers(resources.peers()));
        policies.send(Message::Sync(resources.desired(), loader.clone()));
        let _ = changes.changed().await;
    }
}
