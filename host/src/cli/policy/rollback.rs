use super::rollout::{Rollout, RolloutOptions};
use crate::cli::Exit;
use crate::cluster::Kind;
use crate::document::status::{Status, generation};
use crate::flags;
use crate::source::get_resource;
use anyhow::{Context, bail};
use serde_json::Value;

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy [default: the only one]
    #[arg(value_parser = flags::object_name)]
    name: Option<String>,
    /// The same, spelt as for `run`
    #[arg(long, value_name = "NAME", conflicts_with = "name", value_parser = flags::object_name)]
    policy_name: Option<String>,
    #[command(flatten)]
    rollout: RolloutOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let client = options.rollout.loader.cluster.connect().await?.client("policy")?;
    let name = match options.name.or(options.policy_name) {
        Some(name) => name,
        None => {
            let list: Value = client.get(&Kind::POLICY.all()).await?.unwrap_or_default();
            match list["items"].as_array().map(Vec::as_slice) {
                Some([only]) => only["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
                _ => bail!(
                    "there is not exactly one ServiceAccountPolicy; name the one to roll back"
                ),
            }
        }
    };
    let resource = get_resource(&client, &name).await?;
    let status = Status::of_resource(&resource);
    // If the latest spec was never accepted, going back means withdrawing it.
    let still_serving =
        status.accepted.filter(|accepted| accepted.generation != generation(&resource));
    let revision = still_serving.or(status.previous);
    let revision =
        revision.context(format!("ServiceAccountPolicy {name} has no earlier accepted policy"))?;

    let rollout = Rollout::begin(&name, &options.rollout).await?;
    let policy = rollout.loader.load(&revision.spec, None).await.context("the earlier policy")?;
    if rollout.preview(&policy).await? {
        rollout.apply(&revision.spec).await
    } else {
        Ok(Exit::Findings)
    }
}
