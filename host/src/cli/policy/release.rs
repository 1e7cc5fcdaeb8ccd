use super::deploy::{Deploy, DeployOptions, held};
use crate::cli::Exit;
use crate::cli::flags::values;
use crate::cli::logging::Progress;
use crate::cli::output::print;
use crate::cluster::{ApiError, Kind, Write};
use crate::document::status::{RELEASE_ANNOTATION, Release, Status};
use crate::model::counted;
use crate::rollout::{Request, get_resource};
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy
    #[arg(value_parser = values::object_name)]
    name: String,
    #[command(flatten)]
    deploy: DeployOptions,
}

pub async fn run(Options { name, deploy }: Options) -> anyhow::Result<Exit> {
    let modules = deploy.modules.open()?;
    let client = modules.cluster.client().await?;
    let resource = get_resource(client, &name).await?;
    let mut request = Request::of_resource(&resource);
    let deploy = Deploy {
        client,
        modules: &modules,
        options: &deploy,
        name: &name,
        resource: Some(resource),
    };
    let status = deploy.status();
    if status.held_removals == 0 {
        return print(&["Nothing is held.".to_owned()]).map(|()| Exit::Clean);
    }
    // Behind a version that is refused, the hold is that of the one which is serving.
    if status.refusal_of(request.generation).is_some_and(|refusal| refusal.reason != "Held") {
        request = request.as_accepted().unwrap_or(request);
    }
    modules.look_where_kept(&status);
    let member = request.load(&modules).await.context("the policy that is held")?;
    let preview =
        deploy.plan(member, format!("in the cluster, generation {}", request.generation)).await?;
    print(&preview.held_lines(&request.name))?;
    let objects = counted(status.held_removals, "object");
    if !deploy.confirm(&format!("Release it, for {objects}?"))? {
        return Ok(Exit::Findings);
    }
    let after = ask_controller(&deploy, &status).await?;
    print(&[format!("Released the hold on {objects}.")])?;
    print(&after.as_ref().map(held).unwrap_or_default())?;
    Ok(Exit::Clean)
}

/// Has the hold in this status released. Returns the status after that, unless the policy is gone.
pub async fn ask_controller(
    deploy: &Deploy<'_>,
    status: &Status,
) -> anyhow::Result<Option<Status>> {
    let hold_id = status.removals.hold_id.clone().context(
        "the status has no ID for the hold; upgrade the controller, and its CRD with \
         `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`",
    )?;
    let release = Release { request: format!("{:016x}", fastrand::u64(..)), hold_id };
    annotate(deploy, json!(release).to_string().into()).await?;
    let answer =
        tokio::time::timeout(deploy.options.timeout, answer(deploy, &release, status)).await;
    // Also without an answer, so that nothing goes later, when nobody is watching.
    annotate(deploy, Value::Null).await?;
    answer.ok().context(format!(
        "no controller has answered, so the request is withdrawn; is one running with --policy-name {}?",
        deploy.name
    ))?
}

/// An annotation, because the spec may be Helm's or Git's.
async fn annotate(deploy: &Deploy<'_>, request: Value) -> anyhow::Result<()> {
    let patch = json!({"metadata": {"annotations": {RELEASE_ANNOTATION: request}}});
    let target = Kind::POLICY.all().named(deploy.name);
    ApiError::unless_gone(deploy.client.write::<Value>(&target, Write::MergeKeys(&patch)).await)?;
    Ok(())
}

async fn answer(
    deploy: &Deploy<'_>,
    release: &Release,
    before: &Status,
) -> anyhow::Result<Option<Status>> {
    let _progress = Progress::start("waiting for the controller");
    let target = Kind::POLICY.all().named(deploy.name);
    while let Some(resource) = deploy.client.get::<Value>(&target).await? {
        let status = Status::of_resource(&resource);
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
        let is_standing = Release::of_resource(&resource).as_ref() == Some(release);
        ensure!(is_standing, "someone else asked for a release at the same time; run this again");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(None)
}
