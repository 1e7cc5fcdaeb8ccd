use crate::engine::Outcome;
use crate::kinds::{Change, ObjectId};
use crate::model::{Note, Reason};
use std::collections::{HashMap, HashSet};

/// The objects from which nothing may be removed, by namespace.
#[derive(Default)]
pub struct Holds(HashMap<String, HashSet<ObjectId>>);

impl Holds {
    /// Notes what the outcome would remove.
    pub fn survey(&mut self, namespace: &str, outcome: &Outcome) {
        for change in outcome.changes.iter().filter(|change| change.removes) {
            self.0.entry(namespace.to_owned()).or_default().insert(change.object.clone());
        }
    }

    /// Keeps holding what was surveyed only if it is more than `max_removals`.
    pub fn beyond(self, max_removals: u64) -> Self {
        if self.objects() as u64 > max_removals { self } else { Self::default() }
    }

    pub fn objects(&self) -> usize {
        self.0.values().map(HashSet::len).sum()
    }

    /// Takes the held removals out of the outcome, and lets go of those no longer wanted.
    pub fn withhold(&mut self, namespace: &str, outcome: &mut Outcome) -> Vec<Change> {
        let Some(objects) = self.0.get_mut(namespace) else { return Vec::new() };
        let mut held = Vec::new();
        for change in std::mem::take(&mut outcome.changes) {
            if !change.removes || !objects.contains(&change.object) {
                outcome.changes.push(change);
                continue;
            }
            let text = format!("maxRemovals holds the {} of {}", change.verb(), change.object);
            outcome.notes.push(Note::new(Reason::RemovalHeld, text));
            let (adding, removing) = change.split();
            outcome.changes.extend(adding);
            held.extend(removing);
        }
        // A problem hides every removal without saying that it is unwanted.
        if outcome.decision.as_ref().is_ok_and(|decision| decision.problems().is_empty()) {
            *objects = held.iter().map(|change| change.object.clone()).collect();
        }
        held
    }
}
