use super::Exit;
use super::flags::{ModuleFlags, PolicyFlags};
use super::output::Output;
use super::preview::Preview;
use crate::model::Grants;
use crate::rollout::Loaded;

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
    let Loaded { engine, statuses, .. } = options.policy.load(&modules, options.grants).await?;
    let preview = Preview::of(&engine, &modules, &statuses).await?;
    options.output.show(&preview, || [preview.lines(), preview.advice(&statuses)].concat())?;
    if preview.policy_failed() {
        return Ok(Exit::Error);
    }
    Ok(Exit::findings_if(preview.has_changes()))
}
