//! `maxRemovals`. It bounds the objects that one change of policy removes things from, whenever
//! those removals come due, and the accounts deleted for any reason in ten minutes.
//!
//! When a policy comes in, a survey puts every object with something unwanted on the books. A
//! removal that turns up later from an object not on them follows from a change in its namespace.

mod all;
mod deletions;
mod hold;
mod saved;
mod survey;

pub use all::Budgets;
pub use hold::Hold;
pub use survey::Surveys;

use crate::document::Spec;
use crate::document::status::Release;
use crate::kinds::ObjectId;
use deletions::Deletions;
use hold::Members;
use std::collections::{BTreeMap, BTreeSet};
use survey::{Due, Found, Survey};

/// One policy's.
#[derive(Default)]
pub struct Budget {
    limit: u64,
    /// The spec's `releaseHold`, which counts only when it changes.
    release_hold: Option<String>,
    books: BTreeMap<String, BTreeMap<ObjectId, Entry>>,
    /// Namespaces whose next removals all count against the latest change.
    unseen: BTreeSet<String>,
    /// The objects that the latest change has removed things from, or tried to.
    spent: u64,
    /// The same for the most spent of the changes that may still have deferred removals.
    spent_by_deferred: u64,
    deletions: Deletions,
    members: Members,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    /// Not due, and no change of policy has come since it was last wanted.
    Idle,
    /// Not due. When it is, it counts against a change.
    Deferred,
    /// Counted against a change. Deleting an account still needs room in the ten minutes.
    Counted,
    /// The deletion of an account, which has that room as of this time.
    Admitted(u64),
    /// The removal with this fingerprint may go.
    Released(u64),
    Held(Bound, Option<Member>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bound {
    OneChange,
    TenMinutes,
}

/// A held removal that is due.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Member {
    fingerprint: u64,
    number: u64,
}

impl Budget {
    /// Starts on a new policy. Returns the namespaces that were on the books or are now.
    fn begin(&mut self, spec: &Spec, survey: Survey) -> Vec<String> {
        self.begin_having_spent(0, spec, survey)
    }

    fn begin_having_spent(&mut self, already: u64, spec: &Spec, mut survey: Survey) -> Vec<String> {
        let is_raised = spec.max_removals > std::mem::replace(&mut self.limit, spec.max_removals);
        let had_deferred = self.entries().any(|(.., entry)| entry == Entry::Deferred);
        let mut affected: Vec<String> = self.books.keys().cloned().collect();
        for namespace in affected.iter().filter(|name| !survey.revisited.contains(*name)) {
            survey.found.entry(namespace.clone()).or_default();
        }
        let mut fresh = Vec::new();
        for (namespace, found) in &survey.found {
            if !survey.revisited.contains(namespace) {
                self.close_all_but(namespace, found);
            }
            for (object, due) in found {
                let entry = match (self.entry(namespace, object), due) {
                    (Some(Entry::Released(same)), Some(due)) if same == due.fingerprint => continue,
                    (Some(Entry::Held(bound, was)), due) if bound.applies_to(*due) => {
                        self.held(bound, was, *due)
                    }
                    (_, None) => Entry::Deferred,
                    (was, Some(due)) => {
                        fresh.push((namespace, object, *due));
                        // It counts again, but keeps its room in the ten minutes.
                        was.filter(|was| matches!(was, Entry::Admitted(_)) && due.deletes_account)
                            .unwrap_or(Entry::Counted)
                    }
                };
                self.set(namespace, object, entry);
            }
        }
        self.spent = fresh.len() as u64;
        self.spent_by_deferred =
            self.spent.max(if had_deferred { self.spent_by_deferred } else { 0 });
        if is_raised && self.members.count as u64 + self.spent <= self.limit {
            self.release_where(|_, _, _| true);
        } else if self.spent.saturating_add(already) > self.limit {
            for (namespace, object, due) in fresh {
                let entry = self.held(Bound::OneChange, None, Some(due));
                self.set(namespace, object, entry);
            }
        }
        self.members.remember();
        self.unseen.extend(survey.unseen);
        self.apply_release_hold(spec);
        affected.extend(survey.found.into_keys());
        affected
    }

    fn apply_release_hold(&mut self, spec: &Spec) {
        let before = std::mem::replace(&mut self.release_hold, spec.release_hold.clone());
        let Some(hold_id) = spec.release_hold.clone().filter(|id| before.as_ref() != Some(id))
        else {
            return;
        };
        if self.release(&Release { hold_id: hold_id.clone(), ..Release::default() }).is_empty()
            && self.members.count > 0
        {
            tracing::warn!(
                "releaseHold {hold_id:?} is not the ID of the hold, so it releases nothing"
            );
        }
    }

    /// Books what a namespace's plan would remove.
    fn book(&mut self, namespace: &str, found: &Found) {
        let is_unseen = self.unseen.remove(namespace);
        self.close_all_but(namespace, found);
        for (object, due) in found {
            let entry = self.next(self.entry(namespace, object), *due, is_unseen);
            self.set(namespace, object, entry);
        }
        self.members.remember();
    }

    fn next(&mut self, entry: Option<Entry>, due: Option<Due>, is_unseen: bool) -> Entry {
        let (entry, due) = match (entry.unwrap_or(Entry::Idle), due) {
            (Entry::Held(bound, was), _) if bound.applies_to(due) => {
                return self.held(bound, was, due);
            }
            (Entry::Idle, None) if !is_unseen => return Entry::Idle,
            (_, None) => return Entry::Deferred,
            (entry, Some(due)) => (entry, due),
        };
        if entry == Entry::Deferred || (entry == Entry::Idle && is_unseen) {
            self.spent += 1;
            self.spent_by_deferred = self.spent_by_deferred.saturating_add(1);
            let spent = if entry == Entry::Deferred { self.spent_by_deferred } else { self.spent };
            if spent > self.limit {
                return self.held(Bound::OneChange, None, Some(due));
            }
        }
        match entry {
            _ if entry == Entry::Released(due.fingerprint) => entry,
            _ if due.deletes_account => {
                let earlier = if let Entry::Admitted(time) = entry { Some(time) } else { None };
                let admitted = self.deletions.admit(self.limit, earlier).map(Entry::Admitted);
                admitted.unwrap_or_else(|| self.held(Bound::TenMinutes, None, Some(due)))
            }
            Entry::Idle if !is_unseen => Entry::Idle,
            _ => Entry::Counted,
        }
    }

    /// Lets a part of the hold go. Returns the namespace of each object.
    pub fn release(&mut self, release: &Release) -> Vec<String> {
        let Some(last) = self.members.covered_by(&release.hold_id) else { return Vec::new() };
        self.release_where(|namespace, object, member| {
            member.is_some_and(|member| member.number <= last)
                && release.covers(namespace, object.kind)
        })
    }

    fn release_where(
        &mut self,
        chosen: impl Fn(&str, &ObjectId, Option<Member>) -> bool,
    ) -> Vec<String> {
        let mut namespaces = Vec::new();
        for (namespace, objects) in &mut self.books {
            for (object, entry) in objects {
                if let Entry::Held(_, member) = *entry
                    && chosen(namespace, object, member)
                {
                    member.iter().for_each(|member| self.members.leave(member.fingerprint));
                    *entry = member
                        .map_or(Entry::Deferred, |member| Entry::Released(member.fingerprint));
                    namespaces.push(namespace.clone());
                }
            }
        }
        self.members.remember();
        namespaces
    }

    pub fn hold(&self) -> Option<Hold> {
        Some(Hold { id: self.members.id()?, objects: self.members.count, max_removals: self.limit })
    }

    /// Whether it has nothing left to remove.
    pub fn is_settled(&self) -> bool {
        self.books.is_empty()
    }

    /// A held removal keeps its number for as long as it is the same removal.
    fn held(&mut self, bound: Bound, was: Option<Member>, due: Option<Due>) -> Entry {
        let member = due.map(|Due { fingerprint, .. }| {
            let same = was.filter(|member| member.fingerprint == fingerprint);
            same.unwrap_or_else(|| Member { fingerprint, number: self.members.join(fingerprint) })
        });
        Entry::Held(bound, member)
    }

    fn entry(&self, namespace: &str, object: &ObjectId) -> Option<Entry> {
        self.books.get(namespace)?.get(object).copied()
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &ObjectId, Entry)> {
        let all = self.books.iter();
        all.flat_map(|(name, objects)| objects.iter().map(move |(id, entry)| (name, id, *entry)))
    }

    fn set(&mut self, namespace: &str, object: &ObjectId, entry: Entry) {
        let before =
            self.books.entry(namespace.to_owned()).or_default().insert(object.clone(), entry);
        if let Some(Entry::Held(_, Some(member))) = before.filter(|before| *before != entry) {
            self.members.leave(member.fingerprint);
        }
    }

    /// Takes off the books the namespace's other objects, which are gone or wanted again.
    fn close_all_but(&mut self, namespace: &str, open: &Found) {
        let Some(objects) = self.books.get_mut(namespace) else { return };
        for (_, entry) in objects.extract_if(.., |object, _| !open.contains_key(object)) {
            if let Entry::Held(_, Some(member)) = entry {
                self.members.leave(member.fingerprint);
            }
        }
        if objects.is_empty() {
            self.books.remove(namespace);
        }
    }
}

impl Bound {
    /// Whether a hold lasts, now that this is the object's removal.
    fn applies_to(self, due: Option<Due>) -> bool {
        self == Self::OneChange || due.is_none_or(|due| due.deletes_account)
    }
}
