//! Deletes an unwanted object that cannot be made again, by the same rules as an account.
//!
//! Say a rule for a PersistentVolumeClaim is dropped. The claim is deleted only if all its owners have
//! `prune`, and within the speed limit. Otherwise it stays, and is reported as a leftover.

use super::{Content, Owned, Removal};
use crate::model::{Protected, Reason};
use crate::objects::{Change, Managed};
use crate::planning::Planner;

impl<C: Content> Owned<C> {
    /// `None` if it has to stay. `is_granted`: its removal is a policy's doing, and not the operator's.
    pub(super) fn deletion(&self, is_granted: bool, planner: &mut Planner) -> Option<Change> {
        let results = planner.results;
        let mut change = Change::delete(self);
        if is_granted {
            change.counts_for = results.counts_for(&self.owners);
        }
        let old_mark = match self.content.removal() {
            Removal::Free => return Some(change),
            Removal::ByPruning(mark) => mark,
            Removal::Never => {
                let why = "it was restored from a backup; delete it by hand if you can lose what it holds";
                planner.leftover(self, why);
                return None;
            }
        };

        let has_a_problem = |protected: &Protected| protected.accounts || protected.everything;
        if results.retain(&self.owners, Vec::new(), has_a_problem).stays
            || results.may_pass_on(&self.owners, has_a_problem)
        {
            return None;
        }
        let Some(policy) = results.pruner(&self.owners) else {
            let text = format!(
                "{} is left over: it is no longer wanted; prune: true deletes it",
                self.id()
            );
            planner.note(Reason::Leftover, text, &self.owners);
            return None;
        };
        let mut deletion = policy.deletion(old_mark);
        // With no grant, the only right that we are left with is to delete it.
        if is_granted {
            let marked =
                self.with(self.content.with_mark(deletion.mark.clone()), self.owners.clone());
            deletion.instead = Change::update(self, &marked, planner.snapshot.name());
        }
        change.deletion = Some(Box::new(deletion));
        // One that has the mark was counted when it got it.
        if old_mark.is_some() {
            change.counts_for.clear();
        }
        Some(change)
    }
}
