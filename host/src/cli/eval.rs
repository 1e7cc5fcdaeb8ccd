use super::Exit;
use super::flags::{OfflineFlags, PolicyFlags};
use super::output::{Output, decision_lines};
use super::selection::{Selection, Version};
use super::warnings::{self, Strict};
use crate::document::manifests::Manifests;
use crate::document::{ShownAccount, ShownBinding, ShownSecret};
use crate::engine::Outcome;
use crate::files;
use crate::kinds::Snapshot;
use crate::model::{Reason, Wanted, printable};
use crate::sandbox::{Limits, Size, Usage};
use console::style;
use serde::Serialize;
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// Namespaces, and ServiceAccounts that exist in them, in a file or a folder (repeatable) [default: standard input]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show the fuel and memory used, against the limits, and the policy's log
    #[arg(long)]
    stats: bool,
    /// Put the reasons in JSON output too
    #[arg(long)]
    reasons: bool,
    #[command(flatten)]
    strict: Strict,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    offline: OfflineFlags,
}

/// One namespace in JSON output.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    namespace: String,
    in_scope: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    accounts: Vec<ShownAccount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bindings: Vec<ShownBinding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<ShownSecret>,
    problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<serde_json::Value>,
}

impl Entry {
    pub fn new(namespace: &str, decision: &Wanted, reasons: bool) -> Self {
        Self {
            namespace: namespace.to_owned(),
            in_scope: decision.in_scope(),
            reason: decision.out_of_scope.clone().filter(|_| reasons),
            accounts: decision.accounts.iter().map(|it| ShownAccount::new(it, reasons)).collect(),
            bindings: decision.bindings.iter().map(|it| ShownBinding::new(it, reasons)).collect(),
            secrets: decision.secrets.iter().map(|it| ShownSecret::new(it, reasons)).collect(),
            problems: decision.problems.clone(),
            ..Self::default()
        }
    }
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let Options { policy, offline, .. } = &options;
    let files = if options.files.is_empty() { vec!["-".into()] } else { options.files.clone() };
    let reads_stdin = |files: &[PathBuf]| files.iter().any(|file| files::is_stdin(file));
    anyhow::ensure!(
        !(reads_stdin(&files) && reads_stdin(&policy.source().files)),
        "the policy is on standard input, so the namespaces cannot be; pass them with -f FILE"
    );
    let modules = offline.modules.open()?;
    let selection = Selection::load(policy, &modules, offline.grants(), Version::Latest).await?;
    anyhow::ensure!(
        !options.files.is_empty() || !std::io::stdin().is_terminal(),
        "no namespaces given; pass -f FILE, or pipe in `kubectl get ns -o yaml`"
    );
    let (limits, namespaces) = (&offline.modules.options.limits, read_inputs(&files)?);
    let engine = &selection.engine;
    selection.lines().iter().for_each(|line| tracing::info!("{line}"));
    let results: Vec<_> = namespaces.iter().map(|it| (it.name(), engine.run(it))).collect();
    let entry = |(name, outcome): &(&str, _)| entry(name, outcome, &options, limits);
    let entries: Vec<Entry> = results.iter().map(entry).collect();
    options.output.show(&entries, || {
        let stats = options.stats.then_some(limits);
        results.iter().flat_map(|(name, outcome)| lines(name, outcome, stats)).collect()
    })?;
    let outcomes = Vec::from_iter(results.iter().map(|(name, outcome)| (*name, outcome)));
    options.strict.judge(&warnings::find(&selection, &outcomes))?;
    Ok(Exit::findings_if(results.iter().any(|(_, outcome)| outcome.failures().next().is_some())))
}

fn read_inputs(files: &[PathBuf]) -> anyhow::Result<Vec<Snapshot>> {
    let mut manifests = Manifests::default();
    files.iter().try_for_each(|file| manifests.read(file))?;
    let ignored = printable(&manifests.ignored.join(", "));
    let namespaces = manifests.into_snapshots();
    if !ignored.is_empty() {
        anyhow::ensure!(!namespaces.is_empty(), "the input has no Namespace, only {ignored}");
        tracing::warn!("passing over objects of kind {ignored}");
    }
    Ok(namespaces)
}

/// The decision, or the first policy's failure, and what that or the costliest policy used.
fn worst(outcome: &Outcome) -> (Result<&Wanted, &str>, Usage) {
    let failure = outcome.plan.notes.iter().find(|note| note.reason == Reason::PolicyFailed);
    let usage = outcome.worst().map(|answer| answer.usage.clone()).unwrap_or_default();
    (failure.map_or(Ok(&outcome.decision), |note| Err(&note.message)), usage)
}

fn entry(namespace: &str, outcome: &Outcome, options: &Options, limits: &Limits) -> Entry {
    let (decision, usage) = worst(outcome);
    let stats = options.stats.then(|| {
        serde_json::json!({
            "fuel": usage.fuel,
            "maxFuel": limits.max_fuel,
            "memory": usage.memory,
            "maxMemory": limits.max_memory.0,
            "log": usage.log.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })
    });
    match decision {
        Ok(decision) => Entry { stats, ..Entry::new(namespace, decision, options.reasons) },
        Err(error) => {
            let error = Some(error.to_string());
            Entry { namespace: namespace.into(), error, stats, ..Entry::default() }
        }
    }
}

fn lines(namespace: &str, outcome: &Outcome, stats: Option<&Limits>) -> Vec<String> {
    let (decision, usage) = worst(outcome);
    let mut lines = match &decision {
        Ok(decision) => decision_lines(namespace, decision, |_, _| String::new()),
        Err(error) => vec![format!("{}: {} {error}", printable(namespace), style("failed:").red())],
    };
    if stats.is_some() || decision.is_err() {
        lines.extend(usage.log.iter().map(|line| format!("  log {line}")));
    }
    lines.extend(stats.map(|limits| {
        let (fuel, memory) = (usage.fuel, Size(usage.memory));
        format!("  fuel {fuel} of {}, memory {memory} of {}", limits.max_fuel, limits.max_memory)
    }));
    lines
}
