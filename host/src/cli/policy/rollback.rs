use super::deploy::{Deploy, DeployOptions};
use super::managers;
use crate::cli::Exit;
use crate::cli::flags::values;
use crate::cli::selection::typed_command;
use crate::document::status::{Status, generation};
use crate::rollout::{get_resource, list_resources, load, names_of};
use anyhow::{Context, bail, ensure};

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
    let modules = options.deploy.modules.open()?;
    let client = modules.cluster.client().await?;
    let name = match options.name.or(options.policy_name) {
        Some(name) => name,
        None => match names_of(&list_resources(client).await?)[..] {
            [only] => only.to_owned(),
            [] => bail!("the cluster has no ServiceAccountPolicy to roll back"),
            ref all => {
                bail!("name the ServiceAccountPolicy to roll back: one of {}", all.join(", "))
            }
        },
    };
    let resource = get_resource(client, &name).await?;
    let status = Status::of_resource(&resource);
    modules.look_where_kept(&status);
    // If the latest spec was never accepted, going back means withdrawing it.
    let latest = generation(&resource);
    let still_serving = status.accepted.filter(|accepted| accepted.generation != latest);
    let left = still_serving.is_none().then(|| (LEFT_ANNOTATION, latest.to_string()));
    let revision = still_serving.or(status.previous);
    let revision =
        revision.context(format!("ServiceAccountPolicy {name} has no earlier accepted policy"))?;
    let was_left = resource["metadata"]["annotations"][LEFT_ANNOTATION].as_str()
        == Some(&revision.generation.to_string());
    ensure!(
        options.force || !was_left,
        "ServiceAccountPolicy {name} was rolled back already, and going back again would return to \
         generation {}, which that rollback left; if you mean that, run `{} --force`",
        revision.generation,
        typed_command()
    );
    managers::check_write(&resource, options.force)?;

    let policy = load(&modules, &revision.spec.without_release(), None)
        .await
        .context("the earlier policy")?;
    let deploy = Deploy {
        client,
        modules: &modules,
        options: &options.deploy,
        name: &name,
        resource: Some(resource),
    };
    let source = format!("in the cluster, as it was in generation {}", revision.generation);
    if deploy.preview(&policy, source, Default::default()).await? {
        deploy.apply(&policy.spec, left, false).await
    } else {
        Ok(Exit::Findings)
    }
}
