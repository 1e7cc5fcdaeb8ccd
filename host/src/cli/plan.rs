use super::Exit;
use super::flags::{ModuleFlags, PolicyFlags};
use super::output::{Format, Output, print};
use super::preview::Preview;
use super::selection::{Selection, Version, overlooked};
use super::warnings::Strict;
use crate::model::Grants;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    inputs: Inputs,
}

/// What `plan` shares with the other commands that look at a cluster as a controller would.
#[derive(clap::Args)]
pub struct Inputs {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub policy: PolicyFlags,
    #[command(flatten)]
    pub grants: Grants,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub async fn run(Options { strict, inputs }: Options) -> anyhow::Result<Exit> {
    let Inputs { output, policy, grants, modules } = inputs;
    let modules = modules.open()?;
    let selection = Selection::load(&policy, &modules, grants, Version::Latest).await?;
    let mut preview = Preview::of(&selection, &modules).await?;
    preview.warnings.extend(overlooked(&policy, &modules.cluster).await);
    let mut advice = preview.advice(&selection.statuses, &modules.cluster.flags());
    if !policy.are_given() && !advice.is_empty() {
        advice = vec![
            "If a policy made these, give `plan` the controller's --policy or --policy-name."
                .to_owned(),
        ];
    }
    match output.format() {
        Format::Markdown => print(&preview.markdown(&selection.lines(), &advice))?,
        _ => output.show(&preview, || [selection.lines(), preview.lines(), advice].concat())?,
    }
    strict.judge(&preview.warnings)?;
    Ok(if preview.policy_failed() { Exit::Error } else { Exit::findings_if(preview.has_changes()) })
}
