//! Asks the controller to release what `maxRemovals` holds.
//!
//! The request is an annotation, because the spec may be Helm's or Git's. It is there only while the
//! command waits, so that nothing goes later, when nobody is watching.

use crate::logging::Progress;
use crate::output::print;
use anyhow::{Context, bail, ensure};
use kube::Api;
use kube::api::{Patch, PatchParams};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_controller::resource::{
    HELD, RELEASE_ANNOTATION, Release, ServiceAccountPolicy, Status,
};
use sakeeper_engine::model::printable;
use serde_json::json;
use std::time::Duration;

/// Prints what is held and how to release it, in the controller's words.
pub fn show(status: &Status) -> anyhow::Result<()> {
    if let Some(held) = status.condition(HELD)
        && held.status == "True"
    {
        print(&[printable(&format!("Held: {}", held.message))])?;
    }
    Ok(())
}

/// Has the hold in this status released. Returns the status after that, unless the policy is gone.
pub async fn release(
    client: &Client,
    name: &str,
    status: &Status,
    timeout: Duration,
) -> anyhow::Result<Option<Status>> {
    let hold_id = status.removals.hold_id.clone().context(
        "the status has no ID for the hold; upgrade the controller, and its CRD with \
         `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`",
    )?;
    let release = Release { request: format!("{:016x}", fastrand::u64(..)), hold_id };
    let api = client.api();
    annotate(&api, name, Some(&release)).await?;
    let answer = tokio::time::timeout(timeout, wait(&api, name, &release, status)).await;
    annotate(&api, name, None).await?;
    match answer {
        Ok(answer) => answer,
        Err(_) => bail!(
            "no controller has answered, so the request is withdrawn; is one running with --policy-name {name}?"
        ),
    }
}

/// Sets the annotation, or with `None` takes it off.
async fn annotate(
    api: &Api<ServiceAccountPolicy>,
    name: &str,
    release: Option<&Release>,
) -> Result<(), ApiError> {
    let value = release.map(|release| json!(release).to_string());
    let patch = Patch::Merge(json!({"metadata": {"annotations": {RELEASE_ANNOTATION: value}}}));
    ApiError::unless_gone(api.patch(name, &PatchParams::default(), &patch).await)?;
    Ok(())
}

async fn wait(
    api: &Api<ServiceAccountPolicy>,
    name: &str,
    release: &Release,
    before: &Status,
) -> anyhow::Result<Option<Status>> {
    let _progress = Progress::start("waiting for the controller");
    while let Some(resource) = ApiError::unless_gone(api.get(name).await)? {
        let status = resource.status();
        ensure!(
            status.observed_generation == before.observed_generation,
            "someone changed the policy meanwhile; see `sakeeper status`"
        );
        // More deletions may have been held under the same ID since.
        if status.removals.hold_id != before.removals.hold_id
            || status.held_removals < before.held_removals
        {
            return Ok(Some(status));
        }
        let is_standing = resource.release().as_ref() == Some(release);
        ensure!(is_standing, "someone else asked for a release at the same time; run this again");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(None)
}
