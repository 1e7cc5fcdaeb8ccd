//! `sakeeper plan`: what `run` would change.

use crate::exit::Exit;
use crate::flags::{GrantFlags, ModuleFlags, PolicyFlags};
use crate::output::{Format, Output, print};
use crate::preview::Preview;
use crate::selection::{Selection, Version, overlooked};
use crate::warnings::Strict;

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
    pub grants: GrantFlags,
    #[command(flatten)]
    pub modules: ModuleFlags,
}

pub async fn run(Options { strict, inputs }: Options) -> anyhow::Result<Exit> {
    let Inputs { output, policy, grants, modules } = inputs;
    let loader = modules.open()?;
    let selection =
        Selection::load(&policy, &loader, grants.into_grants(), Version::Latest).await?;
    let mut preview = Preview::of(&selection, &loader).await?;
    preview.warnings.extend(overlooked(&policy, &loader.cluster).await);
    let mut advice = preview.advice(&selection.statuses, &loader.cluster.flags());
    if !policy.are_given() && !advice.is_empty() {
        advice = vec![
            "If a policy made these, give `plan` the controller's --policy or --policy-name."
                .to_owned(),
        ];
    }
    match output.format() {
        Format::Markdown => print(&preview.markdown(&selection.lines(), &advice))?,
        Format::Text | Format::Json => {
            output.show(&preview, || [selection.lines(), preview.lines(), advice].concat())?
        }
    }
    strict.judge(&preview.warnings)?;
    if preview.policy_failed() {
        return Ok(Exit::Error);
    }
    Ok(Exit::findings_if(preview.has_changes()))
}
