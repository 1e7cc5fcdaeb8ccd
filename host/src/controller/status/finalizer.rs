//! Keeps a deleted policy with `onDelete: Withdraw` there until what it made is gone.

use super::kstatus;
use crate::cluster::{ApiError, Client, Kind, Write};
use crate::model::Whole;
use crate::rollout::{Request, ResourceFollower, Rollout};
use serde_json::{Value, json};

const FINALIZER: &str = "sakeeper.dev/withdraw";

fn finalizers(resource: &Whole) -> &[Value] {
    resource.json["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
}

fn has_ours(resource: &Whole) -> bool {
    finalizers(resource).iter().any(|name| name == FINALIZER)
}

pub async fn add(
    client: &Client,
    follower: &ResourceFollower,
    resource: &Whole,
) -> Result<(), ApiError> {
    let asks = resource.json["spec"]["onDelete"] == "Withdraw";
    if asks && !has_ours(resource) && !resource.meta.terminating {
        write(client, follower, resource, [finalizers(resource), &[FINALIZER.into()]].concat())
            .await?;
    }
    Ok(())
}

/// `rollout` is given once its budgets are known.
pub async fn remove(
    client: &Client,
    follower: &ResourceFollower,
    resource: &Whole,
    rollout: Option<&Rollout>,
) -> Result<(), ApiError> {
    if !has_ours(resource)
        || (resource.json["spec"]["onDelete"] == "Withdraw" && !resource.meta.terminating)
    {
        return Ok(());
    }
    let request = Request::of_resource(&resource.json);
    if !request.withdraws()
        || (request.is_withdrawn && rollout.is_some_and(|it| is_done(&request, it)))
    {
        let others = finalizers(resource).iter().filter(|name| *name != FINALIZER);
        write(client, follower, resource, others.cloned().collect()).await?;
    }
    Ok(())
}

fn is_done(Request { name, .. }: &Request, rollout: &Rollout) -> bool {
    let Some(set) = rollout.serving.get() else { return false };
    // What is everyone's may be this policy's, and is on the books of the lowest `maxRemovals`.
    let lowest = set.engine.members().iter().map(|it| (it.spec.max_removals, &it.name)).min();
    let mut budgets = rollout.serving.budgets.lock();
    set.engine.member(name).is_some_and(|member| member.is_withdrawn)
        && kstatus::unswept(name, rollout) == Some(0)
        && budgets.of(name).is_settled()
        && lowest.is_none_or(|(_, lowest)| budgets.of(lowest).hold().is_none())
        && rollout.ledger.counts_of(name).failing == 0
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
