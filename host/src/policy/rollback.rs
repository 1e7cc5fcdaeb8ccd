use super::deploy::{Annotation, Deploy, DeployOptions};
use crate::controllers_grants::boundary_of;
use crate::exit::Exit;
use crate::flags::values;
use crate::managers;
use crate::rights::readable_policies;
use crate::selection::typed_command;
use crate::warnings::Strict;
use anyhow::{Context, bail, ensure};
use kube::ResourceExt;
use sakeeper_controller::cluster::Client;
use sakeeper_controller::policy_source::{DesiredPolicy, look_where_kept};
use sakeeper_controller::resource::{self, ServiceAccountPolicy};
use sakeeper_engine::document::{OnDelete, Spec};

/// The generation that the last rollback left.
const LEFT_ANNOTATION: &str = "sakeeper.dev/rolled-back-from";

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy [default: the only one]
    #[arg(value_parser = values::object_name)]
    name: Option<String>,
    /// The same, spelt as for `run`
    #[arg(long, value_name = "NAME", conflicts_with = "name", value_parser = values::object_name)]
    policy_name: Option<String>,
    /// Return even to the policy that the last rollback left, or where Helm or a GitOps tool manages
    /// it without server-side apply
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    deploy: DeployOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let loader = options.deploy.modules.open()?;
    let client = loader.cluster.client().await?;
    let name = match options.name.or(options.policy_name) {
        Some(name) => name,
        None => only_policy(client).await?,
    };
    let resource = resource::get(client, &name).await?;
    let status = resource.status();
    if let Some(problem) = status.problem() {
        bail!("ServiceAccountPolicy {name}: {problem}");
    }
    look_where_kept(&loader, &status);

    let latest = resource.generation();
    let mut annotation = None;
    let revision = match status.accepted {
        // The latest spec was never accepted, so going back means withdrawing it.
        Some(serving) if serving.generation != latest => Some(serving),
        _ => {
            annotation = Some(Annotation { key: LEFT_ANNOTATION, value: latest.to_string() });
            status.previous
        }
    };
    let revision =
        revision.context(format!("ServiceAccountPolicy {name} has no earlier accepted policy"))?;
    ensure!(
        !revision.spec.has_unknown_fields(),
        "generation {} of ServiceAccountPolicy {name} has fields that this version does not know; \
         roll back with the version of sakeeper that accepted it",
        revision.generation
    );
    let was_left =
        resource.annotations().get(LEFT_ANNOTATION) == Some(&revision.generation.to_string());
    ensure!(
        options.force || !was_left,
        "ServiceAccountPolicy {name} was rolled back already, and going back again would return to \
         generation {}, which that rollback left; if you mean that, run `{} --force`",
        revision.generation,
        typed_command()
    );
    managers::check_write(&resource, options.force)?;

    // These two are the operator's, so an earlier version must not bring back its own.
    let mut spec = revision.spec.without_release();
    spec.boundary = boundary_of(&resource);
    spec.on_delete = if resource.spec.orphans() { OnDelete::Orphan } else { OnDelete::Withdraw };
    ensure!(
        resource.spec.parse().as_ref() != Ok(&spec),
        "generation {} of ServiceAccountPolicy {name} differs only in its boundary or onDelete, \
         which a rollback keeps; push the version that you want",
        revision.generation
    );
    let deploy = Deploy {
        client,
        loader: &loader,
        options: &options.deploy,
        name: &name,
        resource: Some(resource),
        boundary: spec.boundary.clone(),
    };
    let desired = DesiredPolicy::of_spec(&name, Ok(spec.clone()), None);
    desired.check_module(&spec).context("the earlier policy")?;
    let is_agreed = if deploy.can_plan_with(&spec.module).await? {
        let policy = desired.load(&loader).await.context("the earlier policy")?;
        spec = Spec::clone(&policy.spec);
        let source = format!("in the cluster, as it was in generation {}", revision.generation);
        deploy.preview(policy, source, Strict::default()).await?
    } else {
        deploy.confirm_change()?
    };
    if !is_agreed {
        return Ok(Exit::Findings);
    }
    deploy.apply(&spec, annotation, false).await
}

async fn only_policy(client: &Client) -> anyhow::Result<String> {
    let resources = readable_policies(client).await?.policies;
    let names: Vec<&str> = resources.iter().map(ServiceAccountPolicy::name).collect();
    match names[..] {
        [only] => Ok(only.to_owned()),
        [] => bail!("the cluster has no ServiceAccountPolicy to roll back"),
        _ => bail!("name the ServiceAccountPolicy to roll back: one of {}", names.join(", ")),
    }
}
