//! Keeps a deleted policy there until what it made is gone, unless it has `onDelete: Orphan`.

use crate::cluster::{ApiError, Client};
use crate::policy_source::PolicyResources;
use crate::resource::ServiceAccountPolicy;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use sakeeper_engine::document::FINALIZER;
use serde_json::json;

fn has_ours(policy: &ServiceAccountPolicy) -> bool {
    policy.finalizers().iter().any(|name| name == FINALIZER)
}

pub async fn add(
    client: &Client,
    resources: &PolicyResources,
    policy: &ServiceAccountPolicy,
) -> Result<(), ApiError> {
    if policy.spec.orphans() || policy.is_deleted() || has_ours(policy) {
        return Ok(());
    }
    let mut finalizers = policy.finalizers().to_vec();
    finalizers.push(FINALIZER.to_owned());
    write(client, resources, policy, finalizers).await
}

pub async fn remove(
    client: &Client,
    resources: &PolicyResources,
    policy: &ServiceAccountPolicy,
    has_withdrawn: bool,
) -> Result<(), ApiError> {
    let is_done = policy.spec.orphans() || (policy.is_deleted() && has_withdrawn);
    if !is_done || !has_ours(policy) {
        return Ok(());
    }
    let mut finalizers = policy.finalizers().to_vec();
    finalizers.retain(|name| name != FINALIZER);
    write(client, resources, policy, finalizers).await
}

async fn write(
    client: &Client,
    resources: &PolicyResources,
    policy: &ServiceAccountPolicy,
    finalizers: Vec<String>,
) -> Result<(), ApiError> {
    let metadata = json!({"finalizers": finalizers, "resourceVersion": policy.resource_version()});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let api = client.api::<ServiceAccountPolicy>();
    match api.patch(policy.name(), &PatchParams::default(), &patch).await.map_err(ApiError::from) {
        // The next round sees what is there now.
        Err(error) if error.is_lost_race() || error.is_not_found() => {}
        Err(error) => return Err(error),
        // It may be gone now, which the watch will say.
        Ok(_) if policy.is_deleted() => {}
        Ok(written) => resources.store.learn_object(written),
    }
    Ok(())
}
