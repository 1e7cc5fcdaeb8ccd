use super::{Change, Managed, ObjectId, Snapshot};
use crate::model::{Grants, Note, Reason, Wanted};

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
    pub decision: &'a Wanted,
    pub grants: &'a Grants,
    pub snapshot: &'a Snapshot,
    pub prune: bool,
    pub plan: Plan,
}

impl Planner<'_> {
    /// Whether the namespace is out of scope and keeps what it has. If so, that is reported.
    pub(super) fn abandons(&mut self, object: &impl Managed) -> bool {
        let is_abandoned = !self.decision.in_scope() && !self.prune;
        if is_abandoned {
            let why = "the namespace is out of scope; prune: true takes back what is ours";
            self.leftover(object, why);
            self.defer(object);
        }
        is_abandoned
    }

    /// Notes that something unwanted stays on the object for now.
    pub(super) fn defer(&mut self, object: &impl Managed) {
        self.plan.deferred.push(ObjectId::of(object));
    }

    /// Reports something of ours that stays, with why and what would remove it.
    pub(super) fn leftover(&mut self, object: &impl Managed, why: &str) {
        let text = format!("{} is left over: {why}", ObjectId::of(object));
        self.plan.notes.push(Note::new(Reason::Leftover, text));
    }

    pub(super) fn lost_record(&mut self, object: &impl Managed) {
        self.leftover(
            object,
            "its record is gone, unreadable or another object's; delete it by hand",
        );
    }

    /// Reports an object of ours that is deleted, yet still there and in force.
    pub(super) fn held_by_finalizer(&mut self, object: &impl Managed) {
        self.leftover(object, "it is deleted, but a finalizer holds it; remove the finalizer");
    }
}
