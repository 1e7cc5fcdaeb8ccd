//! `sakeeper plan`: what `run` would change.

use crate::exit::Exit;
use crate::flags::values::namespace_name;
use crate::flags::{GrantFlags, ModuleFlags, PolicyFlags};
use crate::manifests;
use crate::output::{Format, Output, print};
use crate::preview::Preview;
use crate::selection::{Selection, Version, overlooked};
use crate::warnings::Strict;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Namespaces in a file or a folder, to preview in place of the live ones (repeatable)
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Short for --namespaces (repeatable)
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = namespace_name)]
    namespace: Vec<String>,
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

pub async fn run(Options { files, namespace, strict, inputs }: Options) -> anyhow::Result<Exit> {
    let Inputs { output, policy, grants, modules } = inputs;
    manifests::check_stdin(&files, &policy.source().files)?;
    let loader = modules.open()?;
    let mut grants = grants.into_grants();
    grants.namespaces.extend(namespace);
    let selection = Selection::load(&policy, &loader, grants, Version::Latest).await?;
    let given = manifests::read(&files)?;
    let namespaces = Vec::from_iter(given.snapshots.into_iter().map(|snapshot| snapshot.namespace));
    let mut preview = Preview::with_manifests(&selection, &namespaces, &loader).await?;
    preview.warnings.extend(given.warnings);
    anyhow::ensure!(
        !preview.has_seen_nothing(),
        "no namespace was read, because this leaves out {}",
        preview.left_out.join("; and ")
    );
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
