//! Whether a version of a policy is let in or held.
//!
//! Dropping a rule that binds a role in 60 namespaces counts 60, which is over the default
//! `maxRemovals` of 50, so that version waits. Taking the label off 60 namespaces is no new version,
//! and nothing is counted.

use super::{Hold, HoldKind};
use crate::document::Spec;
use crate::model::PolicyName;
use crate::objects::{Action, Change};
use crate::planning::Plan;
use std::collections::{BTreeMap, HashSet};

/// What a version would remove or overwrite.
#[derive(Default)]
pub struct Impact {
    /// How many objects, by namespace.
    pub objects: BTreeMap<String, usize>,
    /// The UIDs of the accounts among them that would be deleted.
    pub deletions: HashSet<String>,
}

impl Impact {
    /// Adds what a version causes: what counts in its plan, and is not due under the `earlier` one.
    pub fn add_new(&mut self, namespace: &str, plan: &Plan, earlier: &Plan) {
        let due =
            BTreeMap::from_iter(earlier.changes.iter().map(|change| (&change.object, change)));
        let is_new =
            |change: &&Change| !due.get(&change.object).is_some_and(|due| due.is_like(change));
        self.add(
            namespace,
            plan.changes.iter().filter(|change| !change.counts_for.is_empty()).filter(is_new),
        );
    }

    /// Adds all that is due for a policy.
    pub fn add_due(&mut self, namespace: &str, plan: &Plan, policy: &PolicyName) {
        self.add(
            namespace,
            plan.changes.iter().filter(|change| change.counts_for.contains(policy)),
        );
    }

    fn add<'a>(&mut self, namespace: &str, changes: impl Iterator<Item = &'a Change>) {
        for change in changes {
            *self.objects.entry(namespace.to_owned()).or_default() += 1;
            if let (Some(_), Action::Delete(account)) = (&change.deletion, &change.action) {
                self.deletions.insert(account.uid.clone());
            }
        }
    }

    pub fn count(&self) -> usize {
        self.objects.values().sum()
    }
}

/// What is known of a policy from before this version. A document has none of it at a start.
#[derive(Clone, Default)]
pub struct History {
    /// The ID of the version that was last let in whole.
    pub admitted: Option<String>,
    /// The ID of the one before that, if it was let in whole too.
    pub previous: Option<String>,
    /// It stays a hold even if it has shrunk to within the limit.
    pub hold: Option<Hold>,
    /// The IDs that were released by other means than the spec's own `releaseHold`.
    pub releases: Vec<String>,
}

pub enum Admission {
    Allowed,
    /// It was held, or would have been. Its deletions have no speed limit.
    Released,
    Held(Hold),
}

impl History {
    pub fn has_admitted(&self, id: &str) -> bool {
        self.admitted.as_deref() == Some(id)
    }

    /// `kind` says whether there is an earlier version to go on serving.
    pub fn judge(&self, id: &str, spec: &Spec, impact: &Impact, kind: HoldKind) -> Admission {
        let objects = impact.count();
        if objects == 0 {
            return Admission::Allowed;
        }
        let max_removals = spec.max_removals;
        // An edit of a held first version is a first version too, so it inherits the hold.
        let earlier_hold = self
            .hold
            .as_ref()
            .filter(|hold| hold.id == id || (hold.kind == kind && kind == HoldKind::FirstVersion));
        if objects as u64 <= max_removals {
            match earlier_hold {
                None => return Admission::Allowed,
                Some(hold) if max_removals > hold.max_removals => return Admission::Released,
                Some(_) => {}
            }
        }
        if spec.release_hold.iter().chain(&self.releases).any(|released| released == id) {
            return Admission::Released;
        }
        if kind == HoldKind::Version && self.previous.as_deref() == Some(id) {
            return Admission::Allowed;
        }
        Admission::Held(Hold { kind, id: id.to_owned(), objects, max_removals })
    }
}
