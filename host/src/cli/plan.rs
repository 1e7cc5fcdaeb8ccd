use super::Exit;
use super::output::{Output, coloured};
use crate::cluster::Watches;
use crate::ledger::{Note, Reason, Report};
use crate::manager::Reach;
use crate::model::text::counted;
use crate::plan::{Change, Edit};
use crate::source::{Loader, LoaderOptions, Policy, PolicyOptions};
use crate::swap::Holds;
use crate::telemetry::log::Progress;
use console::style;
use serde::Serialize;
use std::collections::HashMap;

const NAMES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub policy: PolicyOptions,
    #[command(flatten)]
    pub reach: Reach,
    #[command(flatten)]
    pub loader: LoaderOptions,
}

pub async fn run(options: Options) -> anyhow::Result<Exit> {
    let loader = options.reach.loader(&options.loader)?;
    let policy = options.policy.choice().load(&loader).await?;
    let preview = Preview::of(&policy, &loader, &options.reach).await?;
    options.output.show(&preview, || preview.lines())?;
    if preview.notes.iter().any(|entry| entry.note.reason == Reason::PolicyFailed) {
        return Ok(Exit::Error);
    }
    Ok(Exit::findings_if(!preview.changes.is_empty()))
}

/// What a policy would do to the cluster as it is now.
#[derive(Default, Serialize)]
pub struct Preview {
    changes: Vec<PlannedChange>,
    notes: Vec<PlannedNote>,
    summary: Summary,
}

#[derive(Serialize)]
struct PlannedChange {
    namespace: String,
    action: &'static str,
    kind: &'static str,
    name: String,
    held: bool,
    edits: Vec<Edit>,
}

#[derive(Serialize)]
struct PlannedNote {
    namespace: String,
    #[serde(flatten)]
    note: Note,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    namespaces: usize,
    in_scope: usize,
    failing: usize,
    create: usize,
    update: usize,
    delete: usize,
    held: usize,
}

impl Preview {
    pub async fn of(policy: &Policy, loader: &Loader, reach: &Reach) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let caches = reach.caches(&Watches::new(loader.client().await?.clone(), None)).await?;
        let names = caches.namespaces.buckets();
        let mut holds = Holds::default();
        let mut results = Vec::new();
        for observed in names.iter().filter_map(|name| caches.observe(name)) {
            progress.namespaces(results.len(), names.len());
            let result =
                policy.evaluator.evaluate(&observed.namespace, &observed.existing()).result;
            if let Ok(decision) = &result {
                holds.survey(decision, &observed, policy.spec.prune);
            }
            results.push((observed, result));
        }
        let mut holds = holds.beyond(policy.spec.max_removals);
        let mut preview = Self::default();
        for (observed, result) in results {
            let namespace = observed.name();
            let report = result.map(|decision| {
                let plan = holds.plan(&decision, &observed, policy.spec.prune);
                plan.changes.iter().for_each(|change| preview.add_change(namespace, change, false));
                plan.held.iter().for_each(|change| preview.add_change(namespace, change, true));
                Report::new(&decision, &plan)
            });
            preview.add_report(namespace, report.unwrap_or_else(|error| Report::failed(&error)));
        }
        Ok(preview)
    }

    fn add_change(&mut self, namespace: &str, change: &Change, held: bool) {
        let (action, object) = (change.action(), change.object());
        *match action {
            _ if held => &mut self.summary.held,
            "create" => &mut self.summary.create,
            "update" => &mut self.summary.update,
            _ => &mut self.summary.delete,
        } += 1;
        let (kind, name, edits) =
            (object.kind(), object.name().to_owned(), change.edits(namespace));
        self.changes.push(PlannedChange {
            namespace: namespace.into(),
            action,
            kind,
            name,
            held,
            edits,
        });
    }

    fn add_report(&mut self, namespace: &str, report: Report) {
        self.summary.namespaces += 1;
        self.summary.in_scope += usize::from(report.in_scope);
        self.summary.failing +=
            usize::from(report.notes.iter().any(|note| note.reason.is_failure()));
        let notes = report.notes.into_iter().filter(|note| note.reason != Reason::RemovalHeld);
        self.notes.extend(notes.map(|note| PlannedNote { namespace: namespace.into(), note }));
    }

    pub fn lines(&self) -> Vec<String> {
        let changes = self.changes.iter().map(|change| (change.lines(), change.namespace.as_str()));
        let notes = self.notes.iter().map(|PlannedNote { namespace, note }| {
            let title = style(format!("! {:?}", note.reason)).yellow().to_string();
            (vec![title, format!("    {}", note.message)], namespace.as_str())
        });
        let mut lines = grouped(changes.chain(notes));
        let Summary { namespaces, in_scope, failing, create, update, delete, held } = self.summary;
        let work = match self.changes.len() {
            0 => "No changes".to_owned(),
            _ => format!("{create} to create, {update} to update, {delete} to delete, {held} held"),
        };
        let scope = format!(
            "{in_scope} of {} in scope, {failing} failing",
            counted(namespaces, "namespace")
        );
        lines.push(style(format!("{work}. {scope}.")).bold().to_string());
        if held > 0 {
            lines.push(format!("Set maxRemovals to {held} or more to release what is held."));
        }
        lines
    }
}

impl PlannedChange {
    fn lines(&self) -> Vec<String> {
        let sign = match self.action {
            "create" => '+',
            "update" => '~',
            _ => '-',
        };
        let held = if self.held { " (held)" } else { "" };
        let title =
            format!("{sign} {} {}{held}", self.kind, crate::model::text::printable(&self.name));
        let edits = self.edits.iter().map(|edit| format!("    {edit}"));
        std::iter::once(title).chain(edits).map(|line| coloured(&line)).collect()
    }
}

/// Prints each distinct block once, with the namespaces that have it after its first line.
fn grouped<'a>(blocks: impl Iterator<Item = (Vec<String>, &'a str)>) -> Vec<String> {
    let mut groups: HashMap<Vec<String>, (usize, Vec<&str>)> = HashMap::new();
    for (order, (block, namespace)) in blocks.enumerate() {
        groups.entry(block).or_insert((order, Vec::new())).1.push(namespace);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (order, _))| *order);
    let mut lines = Vec::new();
    for (mut block, (_, namespaces)) in groups {
        let shown = namespaces[..namespaces.len().min(NAMES_SHOWN)].join(", ");
        block[0] += &match namespaces.len() {
            1 => format!(" in {shown}"),
            all @ ..=NAMES_SHOWN => format!(" in {all} namespaces: {shown}"),
            all => format!(" in {all} namespaces: {shown} and {} more", all - NAMES_SHOWN),
        };
        lines.extend(block);
    }
    if !lines.is_empty() {
        lines.push(String::new());
    }
    lines
}
