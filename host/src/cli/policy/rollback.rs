use super::deploy::{Deploy, DeployOptions};
use crate::cli::Exit;
use crate::cli::flags::values;
use crate::document::status::{Status, generation};
use crate::rollout::{get_resource, list_resources, load};
use anyhow::{Context, bail};

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy [default: the only one]
    #[arg(value_parser = values::object_name)]
    name: Option<String>,
    /// The same, spelt as for `run`
    #[arg(long, value_name = "NAME", conflicts_with = "name", value_parser = values::object_name)]
    policy_name: Option<String>,
    #[command(flatten)]
    deploy: DeployOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let modules = options.deploy.modules.open()?;
    let client = modules.cluster.client().await?;
    let name = match options.name.or(options.policy_name) {
        Some(name) => name,
        None => {
            let [only] = &list_resources(client).await?[..] else {
                bail!("there is not exactly one ServiceAccountPolicy; name the one to roll back")
            };
            only["metadata"]["name"].as_str().unwrap_or_default().to_owned()
        }
    };
    let resource = get_resource(client, &name).await?;
    let status = Status::of_resource(&resource);
    // If the latest spec was never accepted, going back means withdrawing it.
    let still_serving =
        status.accepted.filter(|accepted| accepted.generation != generation(&resource));
    let revision = still_serving.or(status.previous);
    let revision =
        revision.context(format!("ServiceAccountPolicy {name} has no earlier accepted policy"))?;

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
    if deploy.preview(&policy).await? {
        deploy.apply(&policy.spec).await
    } else {
        Ok(Exit::Findings)
    }
}
