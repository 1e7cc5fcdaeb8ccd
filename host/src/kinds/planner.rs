use super::{Change, Managed, ObjectId, Snapshot};
use crate::model::{Decision, Grants, Note, Reason, WantedAccount};
use std::collections::BTreeMap;

/// What stays although the decision does not list it.
#[derive(Default)]
pub struct Protected {
    /// The policy failed or reported a problem, so what it left out may well be wanted.
    pub everything: bool,
    /// The accounts that the host refused to write. Only what they name stays.
    pub accounts: BTreeMap<String, WantedAccount>,
}

#[derive(Default)]
pub struct Plan {
    /// In the order of their kinds.
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
    /// The objects with something of ours that is not wanted, whose removal is not due yet.
    pub deferred: Vec<ObjectId>,
}

/// One namespace's plan, as the kinds add to it.
pub struct Planner<'a> {
    pub decision: &'a Decision,
    pub protected: &'a Protected,
    pub grants: &'a Grants,
    pub snapshot: &'a Snapshot,
    pub prune: bool,
    pub plan: Plan,
}

impl Planner<'_> {
    /// Whether what is unwanted may go now. If not, the object's removal is deferred.
    pub(super) fn may_remove_from(&mut self, object: &impl Managed) -> bool {
        let is_abandoned = !self.decision.in_scope() && !self.prune;
        if is_abandoned {
            self.leftover(
                object,
                "the namespace is out of scope; prune: true takes back what is ours",
            );
        }
        let is_deferred = is_abandoned || self.protected.everything;
        self.plan.deferred.extend(is_deferred.then(|| ObjectId::of(object)));
        !is_deferred
    }

    /// Reports something of ours that stays, with why and what would remove it.
    pub(super) fn leftover(&mut self, object: &impl Managed, why: &str) {
        let text = format!("{} is left over: {why}", ObjectId::of(object));
        self.plan.notes.push(Note::new(Reason::Leftover, text));
    }

    /// Reports an object of ours that is deleted, yet still there and in force.
    pub(super) fn held_by_finalizer(&mut self, object: &impl Managed) {
        self.leftover(object, "it is deleted, but a finalizer holds it; remove the finalizer");
    }
}
