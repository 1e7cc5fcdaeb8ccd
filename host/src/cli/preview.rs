use super::logging::Progress;
use super::output::coloured;
use crate::cluster::{Caches, Watches};
use crate::document::status::{Release, Status};
use crate::engine::{Engine, Outcome};
use crate::kinds::{Change, Edit, ObjectId};
use crate::model::{Note, Reason, counted, printable};
use crate::modules::Modules;
use crate::rollout::{Budget, Hold, Survey, load, survey};
use console::style;
use serde::Serialize;
use std::collections::{HashMap, HashSet};

const NAMES_SHOWN: usize = 5;

/// What a policy would do to the cluster as it is now.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    changes: Vec<PlannedChange>,
    notes: Vec<PlannedNote>,
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    release_hold: Option<String>,
    #[serde(skip)]
    hold: Option<Hold>,
    /// Each is told once, for the first namespace that wants it.
    #[serde(skip)]
    missing_sources: HashSet<Note>,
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
    leftovers: usize,
}

impl Preview {
    /// `status` is that of the resource which the policy is or would replace. It may be empty.
    pub async fn of(engine: &Engine, modules: &Modules, status: &Status) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let watches = Watches::new(modules.cluster.client().await?.clone(), None);
        let caches = Caches::fill(&watches, &engine.grants, true).await?;
        let names = caches.namespaces.buckets();
        let (mut found, mut outcomes) = (Survey::default(), Vec::new());
        for (name, snapshot) in names.iter().filter_map(|name| Some((name, caches.snapshot(name)?)))
        {
            progress.namespaces(outcomes.len(), names.len());
            let outcome = engine.run(&snapshot);
            found.add(name, &outcome.plan);
            outcomes.push((name, outcome));
        }
        let (mut budget, spec) = (Budget::default(), &engine.policy.spec);
        let other = status.accepted.as_ref().filter(|accepted| accepted.spec != **spec);
        match other.filter(|_| status.held_removals > 0) {
            // What is held already is told from what is new by the policy that is serving.
            Some(accepted) if let Ok(policy) = load(modules, &accepted.spec, None).await => {
                let serving = Engine { policy, ..engine.clone() };
                budget.resume(status, &accepted.spec, survey(&serving, &caches).await);
                budget.begin(spec, found);
            }
            _ => budget.resume(status, spec, found),
        }
        let mut preview = Self::default();
        for (name, mut outcome) in outcomes {
            let held = budget.withhold(name, &mut outcome.plan);
            preview.add(name, outcome, held);
        }
        // For the policy that is serving, the controller's ID is the one that it is sure to know.
        let known = status.removals.hold_id.clone().filter(|_| other.is_none());
        preview.hold = budget.hold().map(|hold| Hold { id: known.unwrap_or(hold.id), ..hold });
        preview.release_hold = preview.hold.as_ref().map(|hold| hold.id.clone());
        Ok(preview)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn policy_failed(&self) -> bool {
        self.notes.iter().any(|entry| entry.note.reason == Reason::PolicyFailed)
    }

    /// The held removals that a release covers: how many, and their lines.
    pub fn released_by(&self, release: &Release) -> (usize, Vec<String>) {
        let held =
            self.changes.iter().filter(|it| it.held && release.covers(&it.namespace, it.kind));
        (
            held.clone().filter(|it| it.action != "create").count(),
            grouped(held.map(|it| (it.lines(), it.namespace.as_str()))),
        )
    }

    /// How to release what is held. `name` is the resource's, if the policy is one.
    pub fn advice(&self, name: Option<&str>) -> Vec<String> {
        let Some(hold) = &self.hold else { return Vec::new() };
        let command = name.map(|name| format!(", or run `sakeeper policy release {name}`"));
        vec![
            format!("Set maxRemovals to {} or more to release what is held.", hold.raised_limit()),
            format!(
                "To release only this, set `releaseHold: {}`{}.",
                hold.id,
                command.unwrap_or_default()
            ),
        ]
    }

    fn add(&mut self, namespace: &str, outcome: Outcome, held: Vec<Change>) {
        let summary = &mut self.summary;
        summary.namespaces += 1;
        summary.in_scope += usize::from(outcome.in_scope());
        summary.failing +=
            usize::from(outcome.plan.notes.iter().any(|note| note.reason.is_failure()));
        summary.leftovers +=
            outcome.plan.notes.iter().filter(|it| it.reason == Reason::Leftover).count();
        for note in outcome.plan.notes.into_iter().filter(|it| it.reason != Reason::RemovalHeld) {
            if note.reason != Reason::SourceMissing || self.missing_sources.insert(note.clone()) {
                self.notes.push(PlannedNote { namespace: namespace.into(), note });
            }
        }
        let changes = outcome.plan.changes.into_iter().map(|change| (change, false));
        let changes = changes.chain(held.into_iter().map(|change| (change, true)));
        let with_sequel = |(mut change, held): (Change, bool)| {
            let then = change.then.take().map(|create| (*create, held));
            std::iter::once((change, held)).chain(then)
        };
        for (change, held) in changes.flat_map(with_sequel) {
            let (action, namespace) = (change.verb(), namespace.to_owned());
            match action {
                _ if held => summary.held += usize::from(change.removes),
                "create" => summary.create += 1,
                "update" => summary.update += 1,
                _ => summary.delete += 1,
            }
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
        let Summary { namespaces, in_scope, failing, create, update, delete, held, leftovers } =
            self.summary;
        let work = match self.changes.len() {
            0 => "No changes".to_owned(),
            _ => format!("{create} to create, {update} to update, {delete} to delete, {held} held"),
        };
        let left = if leftovers > 0 { format!(", {leftovers} left over") } else { String::new() };
        let all = counted(namespaces, "namespace");
        lines.push(
            style(format!("{work}. {in_scope} of {all} in scope, {failing} failing{left}."))
                .bold()
                .to_string(),
        );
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
