use super::deploy::{Deploy, DeployOptions};
use super::hold;
use crate::exit::Exit;
use crate::flags::values;
use crate::output::print;
use anyhow::Context;
use sakeeper_controller::policy_source::{DesiredPolicy, look_where_kept};
use sakeeper_controller::resource::{self, HELD};
use sakeeper_engine::model::counted;

#[derive(clap::Args)]
pub struct Options {
    /// The ServiceAccountPolicy
    #[arg(value_parser = values::object_name)]
    name: String,
    #[command(flatten)]
    deploy: DeployOptions,
}

pub async fn run(Options { name, deploy: options }: Options) -> anyhow::Result<Exit> {
    let loader = options.modules.open()?;
    let client = loader.cluster.client().await?;
    let resource = resource::get(client, &name).await?;
    let status = resource.status();
    if status.held_removals == 0 {
        print(&["Nothing is held.".to_owned()])?;
        return Ok(Exit::Clean);
    }

    let mut desired = DesiredPolicy::of_resource(&resource);
    // Behind a version that is refused, the hold is that of the one which is serving.
    if status.refusal_of(desired.generation).is_some_and(|refusal| refusal.reason != HELD) {
        desired = desired.as_accepted().unwrap_or(desired);
    }
    look_where_kept(&loader, &status);
    let deploy = Deploy {
        client,
        loader: &loader,
        options: &options,
        name: &name,
        resource: Some(resource),
        boundary: desired.boundary.clone(),
    };
    if deploy.can_plan_with(&desired.best_spec().module).await? {
        let policy = desired.load(&loader).await.context("the policy that is held")?;
        let source = format!("in the cluster, generation {}", desired.generation);
        let preview = deploy.plan(policy, source).await?;
        print(&preview.held_lines(&desired.name))?;
    }

    let objects = counted(status.held_removals, "object");
    if !deploy.confirm(&format!("Release it, for {objects}?"))? {
        return Ok(Exit::Findings);
    }
    let after = hold::release(client, &name, &status, options.timeout).await?;
    print(&[format!("Released the hold on {objects}.")])?;
    if let Some(after) = &after {
        hold::show(after)?;
    }
    Ok(Exit::Clean)
}
