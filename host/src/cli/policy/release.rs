use super::deploy::{Deploy, DeployOptions, held};
use crate::cli::Exit;
use crate::cli::flags::values;
use crate::cli::logging::Progress;
use crate::cli::output::print;
use crate::cluster::{Kind, Write};
use crate::document::Spec;
use crate::document::status::{RELEASE_ANNOTATION, Release, Status};
use crate::model::counted;
use crate::rollout::get_resource;
use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy
    #[arg(value_parser = values::object_name)]
    name: String,
    /// Release only removals from this kind: ServiceAccount, RoleBinding or Secret
    #[arg(long, value_parser = kind)]
    kind: Option<String>,
    /// Release only removals in this namespace
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace_name)]
    namespace: Option<String>,
    #[command(flatten)]
    deploy: DeployOptions,
}

/// Spelt in any of kubectl's ways.
fn kind(text: &str) -> Result<String, &'static str> {
    match text.to_ascii_lowercase().trim_end_matches('s') {
        "serviceaccount" | "sa" => Ok("ServiceAccount".to_owned()),
        "rolebinding" => Ok("RoleBinding".to_owned()),
        "secret" => Ok("Secret".to_owned()),
        _ => Err("the kinds are ServiceAccount, RoleBinding and Secret"),
    }
}

pub async fn run(Options { name, kind, namespace, deploy }: Options) -> anyhow::Result<Exit> {
    let modules = deploy.modules.open()?;
    let client = modules.cluster.client().await?;
    let resource = get_resource(client, &name).await?;
    let asked = Spec::of_resource(&resource).map_err(|problem| anyhow!(problem));
    let deploy = Deploy {
        client,
        modules: &modules,
        options: &deploy,
        name: &name,
        resource: Some(resource),
    };
    let status = deploy.status();
    // The ID is read before the cluster is, so that it covers nothing that is not shown.
    let Some(hold_id) = status.removals.hold_id.clone() else {
        ensure!(
            status.held_removals == 0,
            "the status has no ID for the hold; upgrade the controller, and its CRD with \
             `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`"
        );
        return print(&["Nothing is held.".to_owned()]).map(|()| Exit::Clean);
    };
    let spec = status.accepted.clone().map_or(asked, |accepted| Ok(accepted.spec))?;
    let member = deploy.serving(spec).await?;
    let release =
        Release { request: format!("{:016x}", fastrand::u64(..)), hold_id, kind, namespace };
    let preview = deploy.plan(member, "in the cluster, as it is serving".to_owned()).await?;
    let (objects, lines) = preview.released_by(&name.as_str().into(), &release);
    if objects == 0 {
        return print(&[vec!["None of that is held.".to_owned()], held(&status)].concat())
            .map(|()| Exit::Clean);
    }
    print(&lines)?;
    if !deploy.confirm(&format!("Release the removals from {}?", counted(objects, "object")))? {
        return Ok(Exit::Findings);
    }

    annotate(&deploy, json!(release).to_string().into()).await?;
    let answer = tokio::time::timeout(deploy.options.timeout, answer(&deploy, &release)).await;
    // Also without an answer, so that nothing goes later, when nobody is watching.
    annotate(&deploy, Value::Null).await?;
    let (released, status) = answer.ok().context(format!(
        "no controller has answered, so the request is withdrawn; is one running with --policy-name {name}?"
    ))??;
    let result = match released {
        0 => "Nothing was released, because the hold changed meanwhile. Run this again.".to_owned(),
        _ => format!("Released the removals from {}.", counted(released, "object")),
    };
    print(&[vec![result], held(&status)].concat())?;
    Ok(Exit::findings_if(released == 0))
}

/// An annotation, because the spec may be Helm's or Git's.
async fn annotate(deploy: &Deploy<'_>, request: Value) -> anyhow::Result<Value> {
    let patch = json!({"metadata": {"annotations": {RELEASE_ANNOTATION: request}}});
    Ok(deploy
        .client
        .write(&Kind::POLICY.all().named(deploy.name), Write::MergeKeys(&patch))
        .await?)
}

async fn answer(deploy: &Deploy<'_>, release: &Release) -> anyhow::Result<(usize, Status)> {
    let _progress = Progress::start("waiting for the controller");
    loop {
        let resource = get_resource(deploy.client, deploy.name).await?;
        let status = Status::of_resource(&resource);
        if let Some(answer) = status.last_release.clone().filter(|it| it.request == release.request)
        {
            return Ok((answer.objects, status));
        }
        let is_standing = Release::of_resource(&resource).as_ref() == Some(release);
        ensure!(is_standing, "someone else asked for a release at the same time; run this again");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
