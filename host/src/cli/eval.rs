use super::Exit;
use super::output::{Output, decision_lines};
use crate::document::manifests::Manifests;
use crate::document::{self, DocumentError, ShownAccount};
use crate::model::text::printable;
use crate::model::{Decision, Observed, Role};
use crate::sandbox::{AllowedRoles, Evaluation, Limits, PolicyError, Size};
use crate::source::{Loader, LoaderOptions, PolicyOptions};
use console::style;
use serde::Serialize;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// Namespaces, and ServiceAccounts that exist in them (repeatable) [default: standard input]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show the fuel and memory used, against the limits, and the policy's log
    #[arg(long)]
    stats: bool,
    /// Put the reasons in JSON output too
    #[arg(long)]
    reasons: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    offline: OfflineOptions,
}

/// For the commands that evaluate without a cluster.
#[derive(clap::Args)]
pub struct OfflineOptions {
    /// Refuse other roles, as a controller with this flag would (repeatable) [default: allow all]
    #[arg(long, value_name = "KIND/NAME")]
    allow_role: Vec<Role>,
    #[command(flatten)]
    loader: LoaderOptions,
}

impl OfflineOptions {
    pub fn loader(&self) -> Result<Loader, PolicyError> {
        let roles = self.allow_role.clone();
        Loader::new(
            &self.loader,
            if roles.is_empty() { AllowedRoles::Any } else { AllowedRoles::Only(roles) },
        )
    }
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
    problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<serde_json::Value>,
}

impl Entry {
    pub fn new(namespace: &str, decision: &Decision, reasons: bool) -> Self {
        Self {
            namespace: namespace.to_owned(),
            in_scope: decision.in_scope(),
            reason: match decision {
                Decision::OutOfScope { reason } if reasons => Some(reason.clone()),
                _ => None,
            },
            accounts: decision.accounts().iter().map(|a| ShownAccount::new(a, reasons)).collect(),
            problems: decision.problems().to_vec(),
            ..Self::default()
        }
    }
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let loader = options.offline.loader()?;
    let policy = options.policy.choice().load(&loader).await?;
    let limits = loader.runtime.limits();
    let namespaces = read_inputs(&options.files)?;
    let evaluate =
        |observed: &Observed| policy.evaluator.evaluate(&observed.namespace, &observed.existing());
    let results: Vec<(&str, Evaluation)> =
        namespaces.iter().map(|observed| (observed.name(), evaluate(observed))).collect();

    let entries: Vec<Entry> = results
        .iter()
        .map(|(name, evaluation)| entry(name, evaluation, &options, limits))
        .collect();
    options.output.show(&entries, || {
        let stats = options.stats.then_some(limits);
        results.iter().flat_map(|(name, evaluation)| lines(name, evaluation, stats)).collect()
    })?;
    Ok(Exit::findings_if(results.iter().any(|(_, evaluation)| evaluation.result.is_err())))
}

fn read_inputs(files: &[PathBuf]) -> anyhow::Result<Vec<Observed>> {
    let stdin = [PathBuf::from("-")];
    if files.is_empty() && std::io::stdin().is_terminal() {
        anyhow::bail!("no namespaces given; pass -f FILE, or pipe in `kubectl get ns -o yaml`");
    }
    let files = if files.is_empty() { &stdin } else { files };
    let mut manifests = Manifests::default();
    for file in files {
        if *file == stdin[0] {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes)?;
            manifests
                .add(&bytes)
                .map_err(|why| DocumentError::new(Path::new("standard input"), why))?;
        } else {
            document::read(file, |bytes| manifests.add(bytes))?;
        }
    }
    let ignored = printable(&manifests.ignored.join(", "));
    let namespaces = manifests.into_observed();
    if !ignored.is_empty() {
        anyhow::ensure!(!namespaces.is_empty(), "the input has no Namespace, only {ignored}");
        tracing::warn!("passing over objects of kind {ignored}");
    }
    Ok(namespaces)
}

fn entry(namespace: &str, evaluation: &Evaluation, options: &Options, limits: &Limits) -> Entry {
    let usage = &evaluation.usage;
    let stats = options.stats.then(|| {
        serde_json::json!({
            "fuel": usage.fuel,
            "maxFuel": limits.max_fuel,
            "memory": usage.memory,
            "maxMemory": limits.max_memory.0,
            "log": usage.log.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })
    });
    match &evaluation.result {
        Ok(decision) => Entry { stats, ..Entry::new(namespace, decision, options.reasons) },
        Err(error) => Entry {
            namespace: namespace.into(),
            error: Some(error.to_string()),
            stats,
            ..Entry::default()
        },
    }
}

fn lines(namespace: &str, evaluation: &Evaluation, stats: Option<&Limits>) -> Vec<String> {
    let usage = &evaluation.usage;
    let mut lines = match &evaluation.result {
        Ok(decision) => decision_lines(namespace, decision),
        Err(error) => vec![format!("{}: {} {error}", printable(namespace), style("failed:").red())],
    };
    if stats.is_some() || evaluation.result.is_err() {
        lines.extend(usage.log.iter().map(|line| format!("  log {line}")));
    }
    lines.extend(stats.map(|limits| {
        let (fuel, memory) = (usage.fuel, Size(usage.memory));
        format!("  fuel {fuel} of {}, memory {memory} of {}", limits.max_fuel, limits.max_memory)
    }));
    lines
}
