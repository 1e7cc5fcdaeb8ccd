use super::Exit;
use super::flags::{ModuleFlags, PolicyFlags};
use super::logging::Progress;
use super::output::{Output, coloured};
use crate::cluster::{Caches, Client, Watches};
use crate::engine::{Engine, Outcome};
use crate::kinds::{Change, Edit, ObjectId};
use crate::model::{Grants, Note, Reason, counted, printable};
use crate::rollout::Holds;
use console::style;
use serde::Serialize;
use std::collections::HashMap;

const NAMES_SHOWN: usize = 5;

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
    let preview = Preview::of(&engine, modules.cluster.client().await?).await?;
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
    pub async fn of(engine: &Engine, client: &Client) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let caches = Caches::fill(&Watches::new(client.clone(), None), &engine.grants).await?;
        let names = caches.namespaces.buckets();
        let (mut holds, mut outcomes) = (Holds::default(), Vec::new());
        for (name, snapshot) in names.iter().filter_map(|name| Some((name, caches.snapshot(name)?)))
        {
            progress.namespaces(outcomes.len(), names.len());
            let outcome = engine.run(&snapshot);
            holds.survey(name, &outcome);
            outcomes.push((name, outcome));
        }
        let (mut holds, mut preview) =
            (holds.beyond(engine.policy.spec.max_removals), Self::default());
        for (name, mut outcome) in outcomes {
            let held = holds.withhold(name, &mut outcome);
            preview.add(name, outcome, held);
        }
        Ok(preview)
    }

    fn add(&mut self, namespace: &str, outcome: Outcome, held: Vec<Change>) {
        let summary = &mut self.summary;
        summary.namespaces += 1;
        summary.in_scope += usize::from(outcome.in_scope());
        summary.failing += usize::from(outcome.notes.iter().any(|note| note.reason.is_failure()));
        let notes = outcome.notes.into_iter().filter(|note| note.reason != Reason::RemovalHeld);
        self.notes.extend(notes.map(|note| PlannedNote { namespace: namespace.into(), note }));
        let changes = outcome.changes.into_iter().map(|change| (change, false));
        for (change, held) in changes.chain(held.into_iter().map(|change| (change, true))) {
            let (action, namespace) = (change.verb(), namespace.to_owned());
            *match action {
                _ if held => &mut summary.held,
                "create" => &mut summary.create,
                "update" => &mut summary.update,
                _ => &mut summary.delete,
            } += 1;
            let Change { object: ObjectId { kind, name }, edits, .. } = change;
            self.changes.push(PlannedChange { namespace, action, kind, name, held, edits });
        }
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
        let all = counted(namespaces, "namespace");
        lines.push(
            style(format!("{work}. {in_scope} of {all} in scope, {failing} failing."))
                .bold()
                .to_string(),
        );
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
        let title = format!("{sign} {} {}{held}", self.kind, printable(&self.name));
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
