//! What each of our policies says in one namespace.
//!
//! A record names the policies that own a thing, and any question about the thing is put to those
//! of them that this controller runs. If it runs none of them, the question goes to all that it runs.
//!
//! Say `platform` and `shop` own an account that neither wants any more. It is deleted only if both
//! have `prune`, at the lower of their two `maxRemovals`, and a hold on either makes it wait.
//!
//! A policy with a boundary never shares a thing, and is never asked about what is not its own. So
//! neither its holds nor its faults can keep what another policy withdraws.

use super::peers::{Absence, Peers};
use crate::model::ownership::HeldDeletion;
use crate::model::{Boundary, Owner, PolicyName, Protected, Wanted, short_hash};
use crate::objects::{DeletionState, LimitedDeletion};

pub struct PolicyResult<'a> {
    pub owner: Owner,
    pub priority: i64,
    pub prune: bool,
    pub max_removals: u64,
    pub release_hold: Option<&'a str>,
    /// `None` if it cannot answer. It then keeps what it had.
    pub answer: Option<&'a Wanted>,
    /// Under a hold it adds, but removes and overwrites nothing.
    pub is_held: bool,
    /// It is deleted, and wants nothing.
    pub is_withdrawn: bool,
    pub boundary: Option<&'a Boundary>,
    /// The namespace or its module is outside its boundary, so here it wants and keeps nothing.
    pub is_outside: bool,
}

pub struct Results<'a> {
    /// The one that wins a conflict is first.
    pub all: Vec<PolicyResult<'a>>,
    pub peers: &'a Peers,
}

impl PolicyResult<'_> {
    pub fn name(&self) -> &PolicyName {
        &self.owner.name
    }

    /// Whether it keeps a thing of its own that its answer does not list.
    pub(super) fn keeps(&self, is_protected: impl Fn(&Protected) -> bool) -> bool {
        !self.is_outside && (self.is_held || self.may_want(is_protected))
    }

    /// Whether it could not work out if it wants a thing.
    fn may_want(&self, is_protected: impl Fn(&Protected) -> bool) -> bool {
        self.answer.is_none_or(|answer| is_protected(&answer.protected))
    }

    /// Its deletion of something that cannot be made again, and that has this mark so far. A marked
    /// deletion waits until the spec names its ID, or has a higher `maxRemovals` than it had.
    pub fn deletion(&self, old_mark: Option<&HeldDeletion>) -> LimitedDeletion {
        let state = match old_mark {
            Some(mark) if self.release_hold == Some(&mark.id) => DeletionState::Released,
            Some(mark) if self.max_removals <= mark.max_removals => DeletionState::Held,
            _ => DeletionState::Due,
        };
        let mark = HeldDeletion { id: self.deletions_id(), max_removals: self.max_removals };
        LimitedDeletion { policy: self.name().clone(), state, mark, instead: None }
    }

    /// The ID under which its deletions are held. It differs from the present `releaseHold`, so one
    /// that is left in the spec releases nothing more.
    pub fn deletions_id(&self) -> String {
        let content = format!("deletions {} {:?}", self.name(), self.release_hold);
        format!("h{}", short_hash(content.as_bytes(), 12))
    }
}

impl<'a> Results<'a> {
    /// A policy keeps its things when it moves between a file and a resource, so only names count.
    pub(super) fn get(&self, owner: &Owner) -> Option<&PolicyResult<'a>> {
        // A controller that was given no policy runs a stand-in with no name, which must not pass
        // for a document that has none.
        if !self.peers.follows_anything() {
            return None;
        }
        self.all.iter().find(|policy| *policy.name() == owner.name)
    }

    /// Whether any of these is one of our policies.
    pub fn owns(&self, owners: &[Owner]) -> bool {
        owners.iter().any(|owner| self.get(owner).is_some())
    }

    /// The policies that answer for what no policy of ours owns.
    pub(super) fn unbounded(&self) -> impl Iterator<Item = &PolicyResult<'a>> {
        self.all.iter().filter(|policy| policy.boundary.is_none())
    }

    pub(super) fn is_bounded(&self, owner: &Owner) -> bool {
        self.get(owner).is_some_and(|policy| policy.boundary.is_some())
    }

    /// Whether a thing has owners, and each has a boundary.
    pub fn are_all_bounded(&self, owners: &[Owner]) -> bool {
        !owners.is_empty() && owners.iter().all(|owner| self.is_bounded(owner))
    }

    /// Whether a thing passes from a policy with a boundary to others. Its old owner then has no say.
    pub fn is_taken_from_a_team(&self, owners: &[Owner], wanting: &[Owner]) -> bool {
        let is_wanting = |owner: &Owner| wanting.iter().any(|other| other.name == owner.name);
        self.are_all_bounded(owners) && !owners.iter().any(is_wanting)
    }

    /// Whether every owner of a thing has a boundary that excludes it. It then goes at once, as it does
    /// when a grant is dropped.
    pub fn is_out_of_bounds(&self, owners: &[Owner], allows: impl Fn(&Boundary) -> bool) -> bool {
        let excludes_it = |policy: &PolicyResult| {
            policy.is_outside || policy.boundary.is_some_and(|boundary| !allows(boundary))
        };
        !owners.is_empty() && owners.iter().all(|owner| self.get(owner).is_some_and(excludes_it))
    }

    /// Our policies among the owners, or else all of ours. Those with a boundary answer only for
    /// what is theirs alone.
    fn responsible(&self, owners: &[Owner]) -> Vec<&PolicyResult<'a>> {
        let mut ours: Vec<_> = owners.iter().filter_map(|owner| self.get(owner)).collect();
        if ours.is_empty() {
            return self.unbounded().collect();
        }
        if ours.iter().any(|policy| policy.boundary.is_none()) {
            ours.retain(|policy| policy.boundary.is_none());
        }
        ours
    }

    /// The policies whose `maxRemovals` the removal of a thing with these owners counts towards.
    pub fn counts_for(&self, owners: &[Owner]) -> Vec<PolicyName> {
        let inside = self.responsible(owners).into_iter().filter(|policy| !policy.is_outside);
        inside.map(|policy| policy.name().clone()).collect()
    }

    /// Whether a hold stops the removal of a thing with these owners.
    pub fn is_held(&self, owners: &[Owner]) -> bool {
        self.responsible(owners).iter().any(|policy| policy.is_held && !policy.is_outside)
    }

    /// Whether a deleted policy's thing may be meant for another that cannot say so, as in a rename.
    pub fn may_pass_on(&self, owners: &[Owner], is_protected: impl Fn(&Protected) -> bool) -> bool {
        let has_deleted_owner =
            owners.iter().filter_map(|owner| self.get(owner)).any(|policy| policy.is_withdrawn);
        has_deleted_owner && self.unbounded().any(|policy| policy.may_want(&is_protected))
    }

    /// The policy that deletes what cannot be made again. Every owner has to be known to have `prune`.
    pub fn pruner(&self, owners: &[Owner]) -> Option<&PolicyResult<'a>> {
        let all_prune = if owners.is_empty() {
            self.unbounded().all(|policy| policy.prune)
        } else {
            owners.iter().all(|owner| self.get(owner).is_some_and(|policy| policy.prune))
        };
        if !all_prune {
            return None;
        }
        self.responsible(owners).into_iter().min_by_key(|policy| policy.max_removals)
    }

    /// The policies for whose answers `wants` is true, as [`Self::owners_among`] chooses them.
    pub fn wanting(&self, wants: impl Fn(&Wanted) -> bool) -> Vec<Owner> {
        let mut owners = Vec::new();
        for policy in &self.all {
            if policy.answer.is_some_and(&wants) {
                owners.push(policy.owner.clone());
            }
        }
        self.owners_among(owners)
    }

    /// Which of the policies that want one thing come to own it: all that have no boundary, or else
    /// the one that ranks highest. They are sorted.
    pub fn owners_among(&self, mut wanting: Vec<Owner>) -> Vec<Owner> {
        if wanting.iter().any(|owner| !self.is_bounded(owner)) {
            wanting.retain(|owner| !self.is_bounded(owner));
        } else if let Some(first) = self.all.iter().find(|policy| wanting.contains(&policy.owner)) {
            wanting.retain(|owner| *owner == first.owner);
        }
        wanting.sort();
        wanting
    }

    /// A live policy of another controller among the owners. We do not change what it wants.
    pub fn foreign<'o>(&self, owners: &'o [Owner]) -> Option<&'o Owner> {
        owners.iter().find(|owner| {
            self.get(owner).is_none() && self.peers.absence_of(owner) == Absence::Elsewhere
        })
    }

    /// Whether an owner that cannot answer would win against all that want something else. A policy
    /// with a boundary also has to wait until every owner without one has let go.
    pub fn is_outranked(&self, owners: &[Owner], wants: impl Fn(&Wanted) -> bool) -> bool {
        let may_own = |policy: &PolicyResult| {
            (owners.is_empty() && policy.boundary.is_none())
                || owners.iter().any(|owner| owner.name == *policy.name())
        };
        for policy in &self.all {
            match policy.answer {
                Some(answer) if wants(answer) => {
                    return policy.boundary.is_some()
                        && !owners.iter().all(|owner| self.is_bounded(owner));
                }
                None if may_own(policy) => return true,
                _ => {}
            }
        }
        false
    }

    /// The names for a note or a change. They would only be noise where there is one policy, unless
    /// it has a boundary: such a policy is told only what names it, and nothing from outside.
    pub fn shown<'n>(&self, names: impl IntoIterator<Item = &'n PolicyName>) -> Vec<PolicyName> {
        if self.all.len() < 2 && self.all.iter().all(|policy| policy.boundary.is_none()) {
            return Vec::new();
        }
        let mut names: Vec<PolicyName> = names.into_iter().cloned().collect();
        names.retain(|name| {
            !self.all.iter().any(|policy| policy.is_outside && policy.name() == name)
        });
        names.sort();
        names.dedup();
        names
    }
}
