//! What policies would do to the cluster as it is now.

mod caution;
mod groups;
mod holds;
mod report;

use super::logging::Progress;
use super::selection::{Selection, Used};
use super::warnings;
use crate::cluster::{Caches, Watches};
use crate::engine::Outcome;
use crate::kinds::{Change, Edit, ObjectId, Snapshot};
use crate::model::{Hold, Note, PolicyName, Reason};
use crate::modules::Modules;
use caution::Caution;
pub use groups::{group_by, of_changes, places};
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    policies: Vec<Used>,
    pub changes: Vec<PlannedChange>,
    notes: Vec<PlannedNote>,
    summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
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
pub struct PlannedChange {
    pub namespace: String,
    pub action: &'static str,
    pub kind: &'static str,
    pub name: String,
    pub held: bool,
    edits: Vec<Edit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caution: Option<Caution>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    policies: Vec<PolicyName>,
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
    pub async fn of(selection: &Selection, modules: &Modules) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let engine = &selection.engine_with_peers(modules).await?;
        let watches = Watches::new(modules.cluster.client().await?.clone(), None);
        let caches = Caches::fill(&watches, &engine.grants, true).await?;
        let snapshots = Vec::from_iter(
            caches.namespaces.buckets().iter().filter_map(|name| caches.snapshot(name)),
        );
        let mut outcomes = Vec::new();
        for snapshot in &snapshots {
            progress.namespaces(outcomes.len(), snapshots.len());
            outcomes.push(engine.run(snapshot));
        }
        let (mut holds, serving) =
            holds::foresee(engine, &selection.statuses, &snapshots, &outcomes, modules).await;

        let named = Vec::from_iter(snapshots.iter().map(Snapshot::name).zip(&outcomes));
        let (policies, warnings) = (selection.used.clone(), warnings::find(selection, &named));
        let mut preview = Self { policies, warnings, ..Self::default() };
        for (snapshot, mut outcome) in snapshots.iter().zip(outcomes) {
            let held = match &serving {
                Some(serving) => holds::withhold_whole(&mut holds, serving, snapshot, &mut outcome),
                None => holds.withhold(engine, snapshot, &mut outcome),
            };
            preview.add(snapshot, outcome, held);
        }
        preview.holds = holds.all();
        for (name, hold) in &preview.holds {
            preview.summary.held += hold.objects;
            preview.release_hold.get_or_insert(hold.id.clone());
            if engine.members().len() > 1 {
                preview.release_holds.insert(name.clone(), hold.id.clone());
            }
        }
        Ok(preview)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn policy_failed(&self) -> bool {
        self.notes.iter().any(|entry| entry.note.reason == Reason::PolicyFailed)
    }

    /// What a release of the policy's hold would let go.
    pub fn held_lines(&self, policy: &PolicyName) -> Vec<String> {
        let is_its = |change: &&PlannedChange| {
            change.policies.is_empty() || change.policies.contains(policy)
        };
        groups::of_changes(self.changes.iter().filter(|change| change.held).filter(is_its))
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
        for note in outcome.plan.notes.into_iter().filter(|note| note.reason != Reason::Overridden)
        {
            if note.reason != Reason::SourceMissing || self.missing_sources.insert(note.clone()) {
                self.notes.push(PlannedNote { namespace: namespace.into(), note });
            }
        }
        for change in PlannedChange::all(snapshot, outcome.plan.changes, held) {
            match change.action {
                _ if change.held => {}
                "create" => summary.create += 1,
                "update" => summary.update += 1,
                _ => summary.delete += 1,
            }
            self.changes.push(change);
        }
    }
}

impl PlannedChange {
    pub fn all(snapshot: &Snapshot, due: Vec<Change>, held: Vec<Change>) -> Vec<Self> {
        let changes = due.into_iter().map(|change| (change, false));
        let changes = changes.chain(held.into_iter().map(|change| (change, true)));
        let with_sequel = |(mut change, held): (Change, bool)| {
            let then = change.then.take().map(|create| (*create, held));
            std::iter::once((change, held)).chain(then)
        };
        let planned = |(change, held): (Change, bool)| {
            let (action, caution) = (change.verb(), Caution::of(&change, snapshot));
            let Change { object: ObjectId { kind, name }, edits, policies, .. } = change;
            let namespace = snapshot.name().to_owned();
            Self { namespace, action, kind, name, held, edits, caution, policies }
        };
        changes.flat_map(with_sequel).map(planned).collect()
    }
}
