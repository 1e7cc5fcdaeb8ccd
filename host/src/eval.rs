//! `sakeeper eval`: what policies decide for namespaces in files.

use crate::exit::Exit;
use crate::flags::{OfflineFlags, PolicyFlags};
use crate::manifests;
use crate::output::{Format, Output, decision_lines};
use crate::selection::{Selection, Version};
use crate::warnings::{self, Strict};
use console::style;
use jiff::Timestamp;
use sakeeper_controller::policy_set::Outcome;
use sakeeper_engine::Decision;
use sakeeper_engine::document::{ShownAccount, ShownBinding, ShownCopy, ShownObject};
use sakeeper_engine::model::{Reason, Wanted, WantedCopy, parse_time, printable};
use sakeeper_engine::planning::Plan;
use sakeeper_sandbox::{Limits, Size, Usage};
use serde::Serialize;
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// Namespaces, and ServiceAccounts that exist in them, in a file or a folder (repeatable) [default: standard input]
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Evaluate as at this time, such as 2027-01-04T09:30:00Z [default: the clock's]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    now: Option<Timestamp>,
    /// Show the fuel and memory used, against the limits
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
    expired: Vec<ShownBinding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<ShownCopy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config_maps: Vec<ShownCopy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    objects: Vec<ShownObject>,
    problems: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<serde_json::Value>,
}

impl Entry {
    pub fn new(namespace: &str, decision: &Wanted, reasons: bool) -> Self {
        let shown_copy = |copy: &WantedCopy| ShownCopy::new(copy, reasons);
        Self {
            namespace: namespace.to_owned(),
            in_scope: decision.in_scope(),
            reason: if reasons { decision.out_of_scope.clone() } else { None },
            accounts: decision
                .accounts
                .iter()
                .map(|account| ShownAccount::new(account, reasons))
                .collect(),
            bindings: decision
                .bindings
                .iter()
                .map(|binding| ShownBinding::new(binding, reasons))
                .collect(),
            expired: decision
                .expired
                .iter()
                .map(|binding| ShownBinding::new(binding, reasons))
                .collect(),
            secrets: decision.secrets.iter().map(shown_copy).collect(),
            config_maps: decision.config_maps.iter().map(shown_copy).collect(),
            objects: decision
                .objects
                .iter()
                .map(|object| ShownObject::new(object, reasons))
                .collect(),
            problems: decision.problems.clone(),
            ..Self::default()
        }
    }
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let Options { policy, offline, .. } = &options;
    let files = if options.files.is_empty() { vec!["-".into()] } else { options.files.clone() };
    manifests::check_stdin(&files, &policy.source().files)?;
    let loader = offline.modules.open()?;
    let selection = Selection::load(policy, &loader, offline.grants(), Version::Latest).await?;
    anyhow::ensure!(
        !options.files.is_empty() || !std::io::stdin().is_terminal(),
        "no namespaces given; pass -f FILE, or pipe in `kubectl get ns -o yaml`"
    );
    let manifests::Input { mut snapshots, mut warnings } = manifests::read(&files)?;
    let now = options.now.unwrap_or_else(Timestamp::now);
    for snapshot in &mut snapshots {
        snapshot.now = now;
    }
    for line in selection.lines() {
        tracing::info!("{line}");
    }
    let mut outcomes = Vec::new();
    for snapshot in &snapshots {
        outcomes.push(match selection.unwatched(snapshot.name()) {
            Some(wanted) => without_answers(wanted),
            None => selection.set.preview(snapshot).await,
        });
    }

    let limits = offline.modules.options().limits;
    let stats = if options.stats { Some(&limits) } else { None };
    let evaluations: Vec<Evaluation> = (snapshots.iter().zip(&outcomes))
        .map(|(snapshot, outcome)| Evaluation::of(snapshot.name(), outcome))
        .collect();
    let entries: Vec<Entry> =
        evaluations.iter().map(|evaluation| evaluation.entry(options.reasons, stats)).collect();
    options.output.show(&entries, || {
        evaluations.iter().flat_map(|evaluation| evaluation.lines(stats)).collect()
    })?;
    // In JSON only `stats` has a place for the log.
    if options.output.format() == Format::Json && !options.stats {
        for Evaluation { namespace, log, .. } in &evaluations {
            for line in log {
                tracing::info!("{}: log {line}", printable(namespace));
            }
        }
    }
    warnings.extend(warnings::find(&selection, &snapshots, &outcomes, true));
    options.strict.judge(&warnings)?;
    Ok(Exit::findings_if(outcomes.iter().any(|outcome| outcome.failures().next().is_some())))
}

fn without_answers(wanted: Wanted) -> Outcome {
    let decision = Decision { wanted: wanted.into(), notes: Vec::new() };
    Outcome {
        answers: Vec::new(),
        late: Vec::new(),
        decision,
        plan: Plan::default(),
        fuller_snapshot: None,
    }
}

/// What is shown of one namespace.
struct Evaluation<'a> {
    namespace: &'a str,
    /// The error is that of the first policy that failed.
    decision: Result<&'a Wanted, &'a str>,
    /// Of that policy, or else of the costliest.
    usage: Usage,
    /// What all the policies printed.
    log: Vec<String>,
    /// What is wanted, but left out in a protected namespace.
    skipped: Vec<&'a str>,
}

impl<'a> Evaluation<'a> {
    fn of(namespace: &'a str, outcome: &'a Outcome) -> Self {
        let failure = outcome.plan.notes.iter().find(|note| note.reason == Reason::PolicyFailed);
        let decision = match failure {
            Some(note) => Err(note.message.as_str()),
            None => Ok(&*outcome.decision.wanted),
        };
        let usage = outcome.worst().map(|answer| answer.usage.clone()).unwrap_or_default();
        let protected = outcome.plan.notes.iter().filter(|note| note.reason == Reason::Protected);
        let skipped = protected.map(|note| note.message.as_str()).collect();
        Self { namespace, decision, usage, log: log_of(outcome), skipped }
    }

    /// `stats` has the limits to show the usage against, if `--stats` is given.
    fn entry(&self, reasons: bool, stats: Option<&Limits>) -> Entry {
        let mut entry = match self.decision {
            Ok(decision) => Entry::new(self.namespace, decision, reasons),
            Err(error) => Entry {
                namespace: self.namespace.to_owned(),
                error: Some(error.to_owned()),
                ..Entry::default()
            },
        };
        if let Some(limits) = stats {
            entry.stats = Some(serde_json::json!({
                "fuel": self.usage.fuel,
                "maxFuel": limits.max_fuel,
                "memory": self.usage.memory,
                "maxMemory": limits.max_memory.0,
                "log": self.log,
            }));
        }
        entry
    }

    fn lines(&self, stats: Option<&Limits>) -> Vec<String> {
        let mut lines = match self.decision {
            Ok(decision) => decision_lines(self.namespace, decision, |_| String::new()),
            Err(error) => {
                vec![format!("{}: {} {error}", printable(self.namespace), style("failed:").red())]
            }
        };
        lines.extend(self.skipped.iter().map(|why| format!("  skipped: {why}")));
        lines.extend(self.log.iter().map(|line| format!("  log {line}")));
        if let Some(Limits { max_fuel, max_memory, .. }) = stats {
            let fuel = self.usage.fuel;
            let memory = Size(self.usage.memory);
            lines.push(format!("  fuel {fuel} of {max_fuel}, memory {memory} of {max_memory}"));
        }
        lines
    }
}

fn log_of(outcome: &Outcome) -> Vec<String> {
    let are_several = outcome.answers.len() > 1;
    let mut log = Vec::new();
    for answer in outcome.answers.iter().flatten() {
        let policy = printable(&answer.input.policy);
        let whose = if are_several { format!(" (policy {policy})") } else { String::new() };
        log.extend(answer.usage.log.iter().map(|line| format!("{line}{whose}")));
    }
    log
}
