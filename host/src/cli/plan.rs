use super::Exit;
use super::flags::{ModuleFlags, PolicyFlags};
use super::output::Output;
use super::preview::Preview;
use crate::document::status::Status;
use crate::model::Grants;
use crate::rollout::get_resource;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub policy: PolicyFlags,
    #[command(flatten)]
    pub grants: Grants,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let modules = options.modules.open()?;
    let engine = options.policy.engine(&modules, options.grants).await?;
    let (source, mut status) = (options.policy.source(), Status::default());
    if let Some(name) = source.resource_name() {
        status = Status::of_resource(&get_resource(modules.cluster.client().await?, name).await?);
    }
    let preview = Preview::of(&engine, &modules, &status).await?;
    options
        .output
        .show(&preview, || [preview.lines(), preview.advice(source.resource_name())].concat())?;
    if preview.policy_failed() {
        return Ok(Exit::Error);
    }
    Ok(Exit::findings_if(preview.has_changes()))
}
