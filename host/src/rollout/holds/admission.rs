//! Whether a version of a policy is let in or held.
//!
//! Dropping a rule that binds a role in 60 namespaces counts 60, which is over the default
//! `maxRemovals` of 50, so that version waits. Taking the label off 60 namespaces is no new version,
//! and nothing is counted.

use crate::document::status::Status;
use crate::engine::Member;
use crate::kinds::{Action, Change, Plan};
use crate::model::{Hold, HoldKind};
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
    pub fn add_due(&mut self, namespace: &str, plan: &Plan, policy: &Member) {
        self.add(
            namespace,
            plan.changes.iter().filter(|change| change.counts_for.contains(&policy.name)),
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
    pub fn of(status: &Status) -> Self {
        let admitted = status.accepted.as_ref().and_then(|accepted| accepted.id.clone());
        let hold = status.removals.max_removals.map(|max_removals| Hold {
            kind: if admitted.is_some() { HoldKind::Version } else { HoldKind::FirstVersion },
            id: status.removals.hold_id.clone().unwrap_or_default(),
            objects: status.held_removals,
            max_removals,
        });
        let previous = status.previous.as_ref().and_then(|previous| previous.id.clone());
        Self { admitted, previous, hold, releases: Vec::new() }
    }

    pub fn has_admitted(&self, version: &Member) -> bool {
        self.admitted.as_ref() == Some(&version.id)
    }

    /// `kind` says whether there is an earlier version to go on serving.
    pub fn judge(&self, version: &Member, impact: &Impact, kind: HoldKind) -> Admission {
        let (objects, max_removals) = (impact.count(), version.spec.max_removals);
        let standing = self.hold.as_ref().filter(|hold| {
            hold.id == version.id || (hold.kind == kind && kind == HoldKind::FirstVersion)
        });
        let is_within_limit = objects as u64 <= max_removals;
        match standing {
            _ if objects == 0 => return Admission::Allowed,
            None if is_within_limit => return Admission::Allowed,
            Some(hold) if is_within_limit && max_removals > hold.max_removals => {
                return Admission::Released;
            }
            _ => {}
        }
        if version.spec.release_hold.iter().chain(&self.releases).any(|id| *id == version.id) {
            return Admission::Released;
        }
        if kind == HoldKind::Version && self.previous.as_ref() == Some(&version.id) {
            return Admission::Allowed;
        }
        Admission::Held(Hold { kind, id: version.id.clone(), objects, max_removals })
    }
}
