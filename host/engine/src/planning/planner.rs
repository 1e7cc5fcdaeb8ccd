//! One namespace's plan, and the notes that every kind's planner may add to it.

use super::{Results, Retention};
use crate::model::{Grants, Note, Owner, Reason, Wanted, WantedCopy};
use crate::objects::{Change, Managed, Snapshot};
use jiff::Timestamp;

#[derive(Default)]
pub struct Plan {
    /// In the order in which to make them.
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
    /// The next time at which a binding expires here, so that the namespace needs a new plan.
    pub next_expiry: Option<Timestamp>,
}

impl Plan {
    /// Whether anything in it counts towards a `maxRemovals`.
    pub fn has_counted_changes(&self) -> bool {
        self.changes.iter().any(|change| !change.counts_for.is_empty())
    }
}

/// One namespace's plan, as the kinds add to it.
pub struct Planner<'a> {
    /// What the policies want together.
    pub decision: &'a Wanted,
    pub results: &'a Results<'a>,
    pub grants: &'a Grants,
    pub snapshot: &'a Snapshot,
    pub plan: Plan,
}

impl Planner<'_> {
    /// Adds a change that is made for these policies, and for those that it counts for.
    pub(crate) fn add(&mut self, change: Option<Change>, owners: &[Owner]) {
        let Some(mut change) = change else { return };
        let names = owners.iter().map(|owner| &owner.name);
        change.policies = self.results.shown(names.chain(&change.counts_for));
        if let Some(create) = &mut change.then {
            create.policies.clone_from(&change.policies);
        }
        self.plan.changes.push(change);
    }

    pub(crate) fn note(&mut self, reason: Reason, text: String, owners: &[Owner]) {
        let policies = self.results.shown(owners.iter().map(|owner| &owner.name));
        self.plan.notes.push(Note::new(reason, text).of(&policies));
    }

    /// Reports a source that cannot be copied. The note names no policy, so that it is the same in
    /// every namespace and is told once. It does name one with a boundary, which would not get it otherwise.
    pub(crate) fn source_missing(&mut self, copy: &WantedCopy, text: String) {
        let mut wanting = self.results.wanting(|answer| {
            let mut copies = answer.secrets.iter().chain(&answer.config_maps);
            copies.any(|other| other.means_the_same(copy))
        });
        wanting.retain(|owner| self.results.is_bounded(owner));
        self.note(Reason::SourceMissing, text, &wanting);
    }

    /// Reports that we leave something as another controller's policy wants it.
    pub(crate) fn loses_to(&mut self, foreign: &Owner, what: String, wanting: &[Owner]) {
        if wanting.iter().any(|owner| self.results.is_bounded(owner)) {
            let text = format!("it loses {what} to a policy that this controller does not run");
            return self.note(Reason::Conflict, text, wanting);
        }
        let text = format!(
            "it loses {what} to policy {}, which this controller does not run; make them agree, or if that one is run no more, take its name",
            foreign.name
        );
        self.note(Reason::Conflict, text, wanting);
    }

    /// Reports something of ours that stays, with why and what would remove it.
    pub(crate) fn leftover(&mut self, object: &impl Managed, why: &str) {
        self.note(Reason::Leftover, format!("{} is left over: {why}", object.id()), &[]);
    }

    /// Reports an object if something stays on it for a policy that is gone, or that is not known.
    pub(crate) fn report_orphan(&mut self, object: &impl Managed, retention: &Retention) {
        if let Some(name) = &retention.orphaned_by {
            let why = format!(
                "policy {name} is gone; to take back what it made, run a policy of that name with \
                 `prune: true` and `settings: {{ensureDefault: false}}`"
            );
            self.leftover(object, &why);
        } else if retention.is_unclaimed {
            let why = "its record names no policy, so it may be another install's; bring the \
                       namespace into a policy's scope, or delete it by hand";
            self.leftover(object, why);
        }
    }

    pub(crate) fn lost_record(&mut self, object: &impl Managed) {
        self.leftover(
            object,
            "its record is gone, unreadable or another object's; delete it by hand if you can lose \
             what it holds",
        );
    }

    /// Reports an object of ours that is deleted, yet still there and in force.
    pub(crate) fn held_by_finalizer(&mut self, object: &impl Managed) {
        self.leftover(object, "it is deleted, but a finalizer holds it; remove the finalizer");
    }
}
