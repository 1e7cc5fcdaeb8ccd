//! What one reconcile has found so far.

use crate::cluster::ApiError;
use crate::conflict_backoff::ConflictBackoff;
use crate::policy_set::Outcome;
use crate::report::{Report, Summary};
use crate::workers::ReconcileResult;
use sakeeper_engine::holds::Withheld;
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::{Note, ObjectId, PolicyName, Reason};
use sakeeper_engine::objects::{Change, Snapshot};
use std::collections::HashSet;
use std::time::Duration;

/// A reconcile costs time for every object in the namespace. Resting in proportion lets a burst of
/// events in a large one share a few reconciles.
const REST_PER_OBJECT: Duration = Duration::from_micros(200);
const LARGE_NAMESPACE: u32 = 100;

#[derive(Default)]
pub struct Progress {
    pub result: ReconcileResult,
    pub is_large: bool,
    /// The changes that go first took too long, so they now go last.
    pub has_slow_first_changes: bool,
    /// See [`sakeeper_engine::goal`].
    pub goal: Option<u64>,
    latest_plan: Option<LatestPlan>,
    is_gone: bool,
    /// Objects not to write again in this reconcile.
    skipped: HashSet<ObjectId>,
    /// Objects that should have been created, and were not.
    missing: HashSet<ObjectId>,
    write_notes: Vec<Note>,
    has_write_to_wait_for: bool,
}

#[derive(Default)]
struct LatestPlan {
    in_scope: Vec<PolicyName>,
    notes: Vec<Note>,
    withheld: Option<Withheld>,
    late: Vec<PolicyName>,
    is_converged: bool,
    changes_owned_objects: bool,
}

impl Progress {
    /// For a namespace that is gone, or whose objects are not listed yet.
    pub fn found_nothing(&mut self, is_gone: bool) {
        *self = Self { latest_plan: Some(LatestPlan::default()), is_gone, ..Self::default() };
    }

    /// Returns the changes to make.
    pub fn planned(
        &mut self,
        snapshot: &Snapshot,
        outcome: Outcome,
        withheld: Withheld,
    ) -> Vec<Change> {
        let size = snapshot.size().try_into().unwrap_or(u32::MAX);
        self.is_large = size > LARGE_NAMESPACE;
        if self.is_large {
            self.result = self.result.max(ReconcileResult::Rest(REST_PER_OBJECT * size));
        }
        // A guest would only fail again, so after its own fault it waits for an event or a swap.
        if outcome.failures().any(|error| !error.is_guest_fault()) {
            self.result = ReconcileResult::FailedForNow;
        }
        self.goal = sakeeper_engine::goal(snapshot, &outcome.decision.wanted);
        let in_scope = outcome.in_scope_of().cloned().collect();
        let Outcome { mut plan, late, .. } = outcome;
        // Only the last plan is reported, so a successor that comes at once leaves no note.
        let waiting = plan.changes.iter().filter(|change| change.awaits_a_successor);
        plan.notes.extend(waiting.map(stays_for_now));
        // Once someone else's object is out of the way, making ours is no repair.
        let is_blocked = plan.notes.iter().any(|note| note.reason.is_name_taken());
        self.latest_plan = Some(LatestPlan {
            in_scope,
            notes: plan.notes,
            withheld: Some(withheld),
            late,
            is_converged: plan.changes.is_empty() && !is_blocked,
            changes_owned_objects: !plan.changes.iter().all(is_up_to_the_tenant),
        });
        plan.changes
    }

    /// The goal, if the namespace is as it should be.
    pub fn goal_reached(&self) -> Option<u64> {
        match &self.latest_plan {
            Some(plan) if plan.is_converged => self.goal,
            _ => None,
        }
    }

    /// Such an object needs the next reconcile, so that must not be absorbed.
    pub fn has_skipped_anything(&self) -> bool {
        !self.skipped.is_empty()
    }

    pub fn may_write(&self, change: &Change) -> bool {
        let lacks_what_it_needs = change.needs.iter().any(|id| self.missing.contains(id));
        !self.skipped.contains(&change.object) && !lacks_what_it_needs && !change.awaits_a_successor
    }

    pub fn was_needless(&mut self, change: &Change) {
        self.skipped.insert(change.object.clone());
    }

    /// For a change that something keeps undoing.
    pub fn postponed(&mut self, change: &Change, pause: Duration) {
        self.not_made(change, Note::new(Reason::Fight, ConflictBackoff::message(&change.object)));
        self.result = self.result.and(ReconcileResult::Revisit(pause));
    }

    pub fn failed(&mut self, change: &Change, error: &ApiError) {
        self.not_made(change, Note::new(Reason::WriteFailed, error));
        self.has_write_to_wait_for |= error.is_transient() || !is_up_to_the_tenant(change);
        self.result = self.result.max(ReconcileResult::failed(error.is_transient()));
    }

    pub fn gave_up(&mut self) {
        let text = "the namespace keeps changing under every write; retrying";
        self.write_notes.push(Note::new(Reason::WriteFailed, text));
        self.has_write_to_wait_for |=
            self.latest_plan.as_ref().is_some_and(|plan| plan.changes_owned_objects);
        self.result = ReconcileResult::FailedForNow;
    }

    fn not_made(&mut self, change: &Change, mut note: Note) {
        self.skipped.insert(change.object.clone());
        if change.is_create() {
            self.missing.insert(change.object.clone());
        }
        note.object = Some(Box::new(change.object.clone()));
        self.write_notes.push(note.of(&change.policies));
    }

    pub fn into_report(mut self, namespace: &str, serial: u64) -> Report {
        let mut report = Report {
            namespace: namespace.to_owned(),
            serial,
            summary: None,
            withheld: None,
            is_gone: self.is_gone,
            late: Vec::new(),
        };
        if let Some(mut plan) = self.latest_plan {
            // Writes end in any order, and the same failures must give the same report.
            self.write_notes.sort_by(|a, b| a.message.cmp(&b.message));
            plan.notes.append(&mut self.write_notes);
            let mut summary = Summary::new(plan.in_scope, plan.notes);
            summary.has_write_to_wait_for = self.has_write_to_wait_for;
            report.summary = Some(summary);
            report.withheld = plan.withheld;
            report.late = plan.late;
        }
        report
    }
}

/// A tenant decides what is on an account, and so can make a write to it fail for good.
fn is_up_to_the_tenant(change: &Change) -> bool {
    ServiceAccount::KIND.is_kind_of(&change.object)
}

fn stays_for_now(deletion: &Change) -> Note {
    let text = format!(
        "{} is left over: it stays until each {} that its policy wants here exists",
        deletion.object, deletion.object.kind
    );
    Note::new(Reason::Leftover, text).of(&deletion.policies)
}
