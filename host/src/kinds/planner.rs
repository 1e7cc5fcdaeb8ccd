use super::voices::{Fate, Owners, Voices};
use super::{Change, Managed, ObjectId, Snapshot};
use crate::model::{Grants, Note, PolicyName, Reason, Wanted};

#[derive(Default)]
pub struct Plan {
    /// In the order in which to make them.
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
    /// The objects with something of a policy's that is not wanted, whose removal is not due yet.
    pub deferred: Vec<(PolicyName, ObjectId)>,
}

/// One namespace's plan, as the kinds add to it.
pub struct Planner<'a> {
    /// What the policies want together.
    pub decision: &'a Wanted,
    pub voices: &'a Voices<'a>,
    pub grants: &'a Grants,
    pub snapshot: &'a Snapshot,
    pub plan: Plan,
}

impl Planner<'_> {
    /// Adds a change for those who want the object, and for those whose things it removes.
    pub(super) fn add(
        &mut self,
        change: Option<Change>,
        wanting: &Owners,
        payers: Vec<PolicyName>,
    ) {
        let Some(change) = change else { return };
        let mut policies = self.voices.shown(wanting).to_vec();
        policies.extend_from_slice(self.voices.shown(if change.removes { &payers } else { &[] }));
        policies.sort();
        policies.dedup();
        self.plan.changes.push(change.made_for(policies, payers));
    }

    /// The same where the whole object has one set of owners.
    pub(super) fn add_whole(&mut self, change: Option<Change>, wanting: &Owners, owners: &Owners) {
        let removes = change.as_ref().is_some_and(|change| change.removes);
        self.add(change, wanting, if removes { self.voices.payers(owners) } else { Vec::new() });
    }

    /// Notes that something unwanted stays on the object, and reports it if it is left over.
    pub(super) fn stays(&mut self, object: &impl Managed, owners: &Owners, fate: &Fate) {
        let why = match fate {
            Fate::Goes => return,
            Fate::Deferred => None,
            Fate::OutOfScope => Some(
                "the namespace is out of scope; prune: true takes back what is ours".to_owned(),
            ),
            Fate::Orphaned(name) => Some(format!(
                "policy {name} is gone; create it again with no rules to take back what it made"
            )),
        };
        let id = ObjectId::of(object);
        let title = format!("{id} is left over");
        let is_told = self.plan.notes.last().is_some_and(|note| note.message.contains(&title));
        if let Some(why) = why.filter(|_| !is_told) {
            let is_orphan = matches!(fate, Fate::Orphaned(_));
            self.note(
                Reason::Leftover,
                format!("{title}: {why}"),
                if is_orphan { &[] } else { owners },
            );
        }
        if !matches!(fate, Fate::Orphaned(_)) {
            self.plan
                .deferred
                .extend(self.voices.payers(owners).into_iter().map(|it| (it, id.clone())));
        }
    }

    pub(super) fn note(&mut self, reason: Reason, text: String, policies: &Owners) {
        self.plan.notes.push(Note::new(reason, text).of(self.voices.shown(policies)));
    }

    /// Reports something of ours that stays, with why and what would remove it.
    pub(super) fn leftover(&mut self, object: &impl Managed, why: &str) {
        self.note(Reason::Leftover, format!("{} is left over: {why}", ObjectId::of(object)), &[]);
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
