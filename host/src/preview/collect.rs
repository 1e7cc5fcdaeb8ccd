//! Reads the cluster, plans for every namespace, and adds the plans up.

use super::holds::PredictedHolds;
use super::planned::{PlannedChange, PlannedNote, Verb};
use super::role_check::RoleCheck;
use super::server_check::ServerCheck;
use super::view::View;
use crate::logging::Progress;
use crate::selection::{Selection, Used};
use crate::warnings;
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::{Outcome, PolicySet};
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{
    Grants, Namespace, Note, PolicyName, Reason, ResourceGrant, ResourceName,
};
use sakeeper_engine::objects::{Change, Snapshot};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    policies: Vec<Used>,
    pub changes: Vec<PlannedChange>,
    pub(super) notes: Vec<PlannedNote>,
    pub(super) summary: Summary,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the user may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// The ID of the first hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    release_hold: Option<String>,
    /// The ID of each hold, if there are several policies.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) release_holds: BTreeMap<PolicyName, String>,
    #[serde(skip)]
    pub(super) holds: BTreeMap<PolicyName, Hold>,
    /// Each is told once, for the first namespace that wants it.
    #[serde(skip)]
    missing_sources: HashSet<Note>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespaces: usize,
    pub in_scope: usize,
    pub failing: usize,
    pub create: usize,
    pub update: usize,
    pub delete: usize,
    pub held: usize,
    pub leftovers: usize,
}

impl Preview {
    pub async fn of(selection: &Selection, loader: &Loader) -> anyhow::Result<Self> {
        Self::with_manifests(selection, &[], loader).await
    }

    /// With these namespaces in place of the live ones of their names.
    pub async fn with_manifests(
        selection: &Selection,
        manifests: &[Arc<Namespace>],
        loader: &Loader,
    ) -> anyhow::Result<Self> {
        let progress = Progress::start("reading the cluster");
        let set = selection.set_with_peers(loader).await?;
        let client = loader.cluster.client().await?;
        let mut view = View::read(selection, &set.grants, manifests, client).await?;
        let mut outcomes = plan_all(&set, &view, &progress).await;
        if let Some(grants) = with_wanted_resources(&set.grants, &outcomes) {
            view = View::read(selection, &grants, manifests, client).await?;
            outcomes = plan_all(&set, &view, &progress).await;
        }
        let View { snapshots, left_out } = view;
        let mut holds =
            PredictedHolds::count(&set, &selection.statuses, &snapshots, &outcomes, loader).await;

        let mut server = ServerCheck::new(client);
        let mut roles = RoleCheck::new(client);
        let mut all_held = Vec::new();
        for (snapshot, outcome) in snapshots.iter().zip(&mut outcomes) {
            let mut held = holds.withhold(snapshot, outcome).await;
            // Under a hold the plan is made again.
            left_out.trim(snapshot.name(), outcome, &set.names());
            for changes in [&mut outcome.plan.changes, &mut held] {
                outcome.plan.notes.extend(server.correct(snapshot, changes).await);
            }
            roles.check(snapshot, outcome).await;
            all_held.push(held);
        }

        let mut preview = Self {
            policies: selection.used.clone(),
            warnings: warnings::find(selection, &snapshots, &outcomes, !left_out.has_namespaces()),
            left_out: left_out.sentences(),
            ..Self::default()
        };
        for ((snapshot, outcome), held) in snapshots.iter().zip(outcomes).zip(all_held) {
            preview.add(snapshot, outcome, held);
        }
        preview.holds = holds.all();
        for (name, hold) in &preview.holds {
            preview.summary.held += hold.objects;
            preview.release_hold.get_or_insert(hold.id.clone());
            if set.policies().len() > 1 {
                preview.release_holds.insert(name.clone(), hold.id.clone());
            }
        }
        Ok(preview)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Whether the user may read none of the namespaces.
    pub fn has_seen_nothing(&self) -> bool {
        self.summary.namespaces == 0 && !self.left_out.is_empty()
    }

    pub fn policy_failed(&self) -> bool {
        self.notes.iter().any(|planned| planned.note.reason == Reason::PolicyFailed)
    }

    fn add(&mut self, snapshot: &Snapshot, outcome: Outcome, held: Vec<Change>) {
        self.summary.namespaces += 1;
        if outcome.in_scope() {
            self.summary.in_scope += 1;
        }
        if outcome.plan.notes.iter().any(|note| note.reason.is_failure()) {
            self.summary.failing += 1;
        }
        for note in outcome.plan.notes {
            self.add_note(snapshot.name(), note);
        }
        for binding in &outcome.decision.wanted.expired {
            if let Some(time) = binding.expires_at {
                let text = format!("RoleBinding {} expired at {time}", binding.name);
                self.add_note(snapshot.name(), Note::new(Reason::Expired, text));
            }
        }
        for change in PlannedChange::all(snapshot, outcome.plan.changes, held) {
            if !change.held {
                match change.action {
                    Verb::Create => self.summary.create += 1,
                    Verb::Update => self.summary.update += 1,
                    Verb::Delete => self.summary.delete += 1,
                }
            }
            self.changes.push(change);
        }
    }

    fn add_note(&mut self, namespace: &str, note: Note) {
        if note.reason == Reason::Leftover {
            self.summary.leftovers += 1;
        }
        let is_shown = match note.reason {
            reason if reason.is_by_design() => false,
            Reason::SourceMissing => self.missing_sources.insert(note.clone()),
            _ => true,
        };
        if is_shown {
            self.notes.push(PlannedNote { namespace: namespace.to_owned(), note });
        }
    }
}

/// There is one outcome for each snapshot.
async fn plan_all(set: &PolicySet, view: &View, progress: &Progress) -> Vec<Outcome> {
    let names = set.names();
    let mut outcomes = Vec::new();
    for snapshot in &view.snapshots {
        progress.namespaces(outcomes.len(), view.snapshots.len());
        let mut outcome = set.preview(snapshot).await;
        view.left_out.trim(snapshot.name(), &mut outcome, &names);
        outcomes.push(outcome);
    }
    outcomes
}

/// Before any controller has said what it grants, everything is allowed, and only the policies'
/// answers show which resources to read. `None` if there are no more to read.
fn with_wanted_resources(grants: &Grants, outcomes: &[Outcome]) -> Option<Grants> {
    if !grants.lenient || !grants.resources.is_empty() {
        return None;
    }
    let mut resources = BTreeSet::new();
    for object in outcomes.iter().flat_map(|outcome| &outcome.decision.wanted.objects) {
        let resource = ResourceName::guessed_from(&object.kind, object.group());
        resources.insert(ResourceGrant { resource, name: None });
    }
    if resources.is_empty() {
        return None;
    }
    Some(Grants { resources: resources.into_iter().collect(), ..grants.clone() })
}
