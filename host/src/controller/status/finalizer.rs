//! Keeps a deleted policy there until what it made is gone, unless it has `onDelete: Orphan`.

use crate::cluster::{ApiError, Client, Kind, Write};
use crate::document::FINALIZER;
use crate::model::Whole;
use crate::rollout::{ResourceFollower, Rollout};
use serde_json::{Value, json};

fn finalizers(resource: &Whole) -> &[Value] {
    resource.json["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
}

fn has_ours(resource: &Whole) -> bool {
    finalizers(resource).iter().any(|name| name == FINALIZER)
}

fn withdraws(resource: &Whole) -> bool {
    resource.json["spec"]["onDelete"] != "Orphan"
}

pub async fn add(
    client: &Client,
    follower: &ResourceFollower,
    resource: &Whole,
) -> Result<(), ApiError> {
    if withdraws(resource) && !has_ours(resource) && !resource.meta.terminating {
        write(client, follower, resource, [finalizers(resource), &[FINALIZER.into()]].concat())
            .await?;
    }
    Ok(())
}

/// `rollout` is given once its holds are known.
pub async fn remove(
    client: &Client,
    follower: &ResourceFollower,
    resource: &Whole,
    rollout: Option<&Rollout>,
) -> Result<(), ApiError> {
    let name = resource.meta.name.as_str().into();
    let is_done =
        || resource.meta.terminating && rollout.is_some_and(|rollout| rollout.has_withdrawn(&name));
    if has_ours(resource) && (!withdraws(resource) || is_done()) {
        let others = finalizers(resource).iter().filter(|name| *name != FINALIZER);
        write(client, follower, resource, others.cloned().collect()).await?;
    }
    Ok(())
}

async fn write(
    client: &Client,
    follower: &ResourceFollower,
    resource: &Whole,
    finalizers: Vec<Value>,
) -> Result<(), ApiError> {
    let (target, patch) = (
        Kind::POLICY.all().named(&resource.meta.name),
        json!({"metadata": {"finalizers": finalizers}}),
    );
    match client.write(&target, Write::MergePatch(&resource.meta, &patch)).await {
        // The next round sees what is there now.
        Err(error) if error.is_lost_race() || error.is_not_found() => Ok(()),
        // It may be gone now, which the watch will say.
        written if resource.meta.terminating => written.map(drop),
        written => written.map(|wire| follower.store.learn(wire)),
    }
}
