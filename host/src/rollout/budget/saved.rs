//! The budget in a resource's status, from which the next leader takes it up.
//!
//! A hold may cover more objects than a status has room for, so only their kinds are saved, and
//! whatever is in doubt is held.

use super::survey::Survey;
use super::{Bound, Budget, Entry};
use crate::document::Spec;
use crate::document::status::{Removals, Status};
use crate::kinds::ObjectId;
use crate::model::hash;

impl Budget {
    pub fn save(&self) -> Removals {
        let deleted_accounts = self.deletions.recent().collect();
        let mut saved =
            Removals { hold_id: self.members.id(), deleted_accounts, ..Removals::default() };
        let mut is_open = !self.unseen.is_empty();
        for (_, object, entry) in self.entries() {
            is_open |= entry == Entry::Deferred;
            if let Entry::Held(_, member) = entry {
                *saved.held.entry(object.kind.to_owned()).or_default() +=
                    usize::from(member.is_some());
            }
        }
        if is_open && self.spent_by_deferred > 0 {
            let waiting = self.entries().filter(|(.., entry)| {
                matches!(entry, Entry::Idle | Entry::Deferred | Entry::Held(_, None))
            });
            saved.spent = self.spent_by_deferred;
            // What is in a namespace that was not seen may come due without having been deferred.
            let waiting = waiting.map(|(name, object, _)| (name, object));
            saved.deferred = self.unseen.is_empty().then(|| digest(waiting));
        }
        saved
    }

    /// Grows with each deletion of an account, which should be saved before it is made.
    pub(super) fn revision(&self) -> u64 {
        self.deletions.total
    }

    /// Starts where a status leaves off. Otherwise it is as [`Self::begin`].
    pub(super) fn resume(&mut self, status: &Status, spec: &Spec, survey: Survey) {
        let (saved, before) = (&status.removals, status.accepted.as_ref().map(|it| &it.spec));
        let mut deletions = std::mem::take(&mut self.deletions);
        deletions.load(&saved.deleted_accounts);
        *self = Self {
            limit: before.unwrap_or(spec).max_removals,
            // If the two stand side by side, the hold is a later one.
            release_hold: before
                .and_then(|it| it.release_hold.clone())
                .filter(|_| saved.hold_id.is_some()),
            spent_by_deferred: saved.spent,
            deletions,
            ..Self::default()
        };
        // Release 1 and its CRD keep only the count.
        let holds_all = status.held_removals > 0 && saved.held.is_empty();
        let found =
            survey.found.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
        for (namespace, (object, due)) in found.clone() {
            if holds_all || saved.held.contains_key(object.kind) {
                self.set(namespace, object, Entry::Held(Bound::OneChange, None));
            } else if due.is_none() {
                self.set(namespace, object, Entry::Deferred);
            }
        }
        let waiting = found.filter(|(_, (_, due))| due.is_none());
        let is_same =
            saved.deferred == Some(digest(waiting.map(|(name, (object, _))| (name, object))));
        self.begin_having_spent(if is_same { 0 } else { saved.spent }, spec, survey);
        if !is_same {
            self.spent_by_deferred = self.spent.saturating_add(saved.spent);
        }
    }
}

fn digest<'a>(objects: impl Iterator<Item = (&'a String, &'a ObjectId)>) -> String {
    format!("{:016x}", objects.map(hash).fold(0, u64::wrapping_add))
}
