use super::logging::Progress;
use super::output::coloured;
use crate::cluster::{Caches, Watches};
use crate::document::status::Release;
use crate::engine::{Engine, Member, Outcome};
use crate::kinds::{Change, Edit, ObjectId, Snapshot};
use crate::model::{Note, PolicyName, Reason, counted, printable};
use crate::modules::Modules;
use crate::rollout::{Budgets, Hold, Statuses, Surveys, load};
use console::style;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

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
    /// The same for each of several policies.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    release_holds: BTreeMap<PolicyName, String>,
    #[serde(skip)]
    holds: Vec<(PolicyName, Hold)>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    policies: Vec<PolicyName>,
    #[serde(skip)]
    payers: Vec<PolicyName>,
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
    /// `statuses` are those of the resources which the policies are or would replace.
    pub async fn of(
        engine: &Engine,
        modules: &Modules,
        statuses: &Statuses,
    ) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let watches = Watches::new(modules.cluster.client().await?.clone(), None);
        let caches = Caches::fill(&watches, &engine.grants, true).await?;
        let snapshots = Vec::from_iter(
            caches.namespaces.buckets().iter().filter_map(|name| caches.snapshot(name)),
        );
        let run = |engine: &Engine| {
            let (mut surveys, mut outcomes) = (Surveys::default(), Vec::new());
            for snapshot in &snapshots {
                progress.namespaces(outcomes.len(), snapshots.len());
                outcomes.push(engine.run(snapshot));
                outcomes.last().iter().for_each(|it| surveys.add(snapshot.name(), &it.plan));
            }
            (surveys, outcomes)
        };
        let (mut budgets, (found, outcomes)) = (Budgets::default(), run(engine));
        let accepted = |member: &Member| {
            let status = statuses.get(&member.name)?;
            Some((status, &status.accepted.as_ref()?.spec))
                .filter(|(_, spec)| **spec != *member.spec)
        };
        // What is held already is told from what is new by the policy that is serving.
        let edited = engine
            .members()
            .iter()
            .find_map(|it| Some((&it.name, accepted(it)?)).filter(|it| it.1.0.held_removals > 0));
        match edited {
            Some((name, (_, spec))) if let Ok(policy) = load(modules, spec, None).await => {
                let serving = engine.clone().with(Member::serving(name, policy));
                budgets.resume(&serving, statuses, run(&serving).0);
                budgets.begin(engine, name, found);
            }
            _ => budgets.resume(engine, statuses, found),
        }
        let mut preview = Self::default();
        for (snapshot, mut outcome) in snapshots.iter().zip(outcomes) {
            let held = budgets.withhold(engine, snapshot, &mut outcome);
            preview.add(snapshot, outcome, held);
        }
        for (name, mut hold) in budgets.holds() {
            // For the policy that is serving, the controller's ID is the one that it is sure to know.
            let status =
                statuses.get(&name).filter(|_| engine.member(&name).and_then(accepted).is_none());
            hold.id = status.and_then(|it| it.removals.hold_id.clone()).unwrap_or(hold.id);
            preview.release_hold.get_or_insert(hold.id.clone());
            preview.release_holds.extend(engine.is_set.then(|| (name.clone(), hold.id.clone())));
            preview.holds.push((name, hold));
        }
        Ok(preview)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn policy_failed(&self) -> bool {
        self.notes.iter().any(|entry| entry.note.reason == Reason::PolicyFailed)
    }

    /// The held removals that a release covers: how many, and their lines.
    pub fn released_by(&self, policy: &PolicyName, release: &Release) -> (usize, Vec<String>) {
        let held = self.changes.iter().filter(|it| {
            it.held && it.payers.contains(policy) && release.covers(&it.namespace, it.kind)
        });
        (
            held.clone().filter(|it| it.action != "create").count(),
            grouped(held.map(|it| (it.lines(), it.namespace.as_str()))),
        )
    }

    /// How to release what is held. A policy with a status is a resource.
    pub fn advice(&self, statuses: &Statuses) -> Vec<String> {
        let advise = |(name, hold): &(PolicyName, Hold)| {
            let command = statuses
                .contains_key(name)
                .then(|| format!(", or run `sakeeper policy release {name}`"));
            let whose = if self.release_holds.is_empty() {
                String::new()
            } else {
                format!(" of policy {name}")
            };
            [
                format!(
                    "Set maxRemovals{whose} to {} or more to release what is held.",
                    hold.raised_limit()
                ),
                format!(
                    "To release only this, set `releaseHold: {}`{}.",
                    hold.id,
                    command.unwrap_or_default()
                ),
            ]
        };
        self.holds.iter().flat_map(advise).collect()
    }

    fn add(&mut self, snapshot: &Snapshot, outcome: Outcome, held: Vec<Change>) {
        let namespace = snapshot.name();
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
            let Change { object: ObjectId { kind, name }, edits, policies, payers, .. } = change;
            self.changes.push(PlannedChange {
                namespace,
                action,
                kind,
                name,
                held,
                edits,
                policies,
                payers,
            });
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
        let policies = (!self.policies.is_empty())
            .then(|| format!("    for policy {}", self.policies.join(", ")));
        let edits = policies.into_iter().chain(self.edits.iter().map(|edit| format!("    {edit}")));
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
