//! Whether a version of a policy is let in or held.
//!
//! Dropping a rule that binds a role in 60 namespaces counts 60, which is over the default
//! `maxRemovals` of 50, so that version waits. Taking the label off 60 namespaces is no new version,
//! and nothing is counted.

use super::{Hold, HoldKind};
use crate::document::Spec;
use crate::model::{ObjectId, PolicyName};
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
    /// How many of them would only be updated, by namespace.
    updates: BTreeMap<String, usize>,
}

impl Impact {
    /// Adds what a version causes: what counts in its plan, and is not due under the `earlier` one.
    pub fn add_new(&mut self, namespace: &str, plan: &Plan, earlier: &Plan) {
        let due_earlier: BTreeMap<&ObjectId, &Change> =
            earlier.changes.iter().map(|change| (&change.object, change)).collect();
        for change in &plan.changes {
            if change.counts_for.is_empty() {
                continue;
            }
            let was_due = due_earlier.get(&change.object).is_some_and(|due| due.is_like(change));
            if !was_due {
                self.add(namespace, change);
            }
        }
    }

    /// Adds all that is due for a policy.
    pub fn add_due(&mut self, namespace: &str, plan: &Plan, policy: &PolicyName) {
        for change in &plan.changes {
            if change.counts_for.contains(policy) {
                self.add(namespace, change);
            }
        }
    }

    fn add(&mut self, namespace: &str, change: &Change) {
        *self.objects.entry(namespace.to_owned()).or_default() += 1;
        if matches!(change.action, Action::Update(..)) {
            *self.updates.entry(namespace.to_owned()).or_default() += 1;
        }
        if change.deletion.is_some()
            && let Action::Delete(account) = &change.action
        {
            self.deletions.insert(account.uid.clone());
        }
    }

    pub fn count(&self) -> usize {
        self.objects.values().sum()
    }

    /// The namespaces that alone take the count past the limit: each has over half of it, and all the
    /// others together are within it. A tenant decides how much is due in their own namespace, and
    /// must not hold up the others by that.
    pub(super) fn outliers(&self, max_removals: u64) -> BTreeMap<String, usize> {
        let mut outliers = self.objects.clone();
        outliers.retain(|_, objects| *objects as u64 > max_removals.div_ceil(2));
        let in_outliers: usize = outliers.values().sum();
        if (self.count() - in_outliers) as u64 > max_removals {
            outliers.clear();
        }
        outliers
    }

    /// Whether one tenant could have taken the count past the limit. They can add updates, by making
    /// accounts under a `*` rule. Forged deletions count only for a first version, because for a
    /// later one they were due already.
    pub fn may_be_one_tenants_doing(&self, max_removals: u64, kind: HoldKind) -> bool {
        let outliers = Vec::from_iter(self.outliers(max_removals).into_keys());
        let [namespace] = outliers.as_slice() else { return false };
        let updates = self.updates.get(namespace).copied().unwrap_or(0);
        kind == HoldKind::FirstVersion || (self.count() - updates) as u64 <= max_removals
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
        if objects as u64 <= max_removals {
            let Some(hold) = self.earlier_hold(id, kind) else { return Admission::Allowed };
            // Being within the limit ends a hold only if the limit was raised.
            if max_removals > hold.max_removals {
                return Admission::Released;
            }
        }
        if self.is_released(id, spec) {
            return Admission::Released;
        }
        let is_rollback = kind == HoldKind::Version && self.previous.as_deref() == Some(id);
        if is_rollback {
            return Admission::Allowed;
        }
        Admission::Held(Hold { kind, id: id.to_owned(), objects, max_removals })
    }

    /// The hold that this version is under already.
    fn earlier_hold(&self, id: &str, kind: HoldKind) -> Option<&Hold> {
        let hold = self.hold.as_ref()?;
        // An edit of a held first version is a first version too, so it inherits the hold.
        let is_inherited = hold.kind == HoldKind::FirstVersion && kind == HoldKind::FirstVersion;
        if hold.id == id || is_inherited { Some(hold) } else { None }
    }

    fn is_released(&self, id: &str, spec: &Spec) -> bool {
        spec.release_hold.as_deref() == Some(id)
            || self.releases.iter().any(|released| released == id)
    }
}
