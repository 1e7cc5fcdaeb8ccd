//! What each policy says in one namespace, and so whether a thing stays and whose it is.
//!
//! A thing stays while one of its owners wants or keeps it. Say a binding's record names `platform`
//! and `shop`. When `shop` stops wanting it, `shop` is taken off the record. When `platform` does too,
//! the binding is deleted. It makes no difference why a policy stopped.

use super::peers::{Absence, Follows, Peers};
use crate::model::{Owner, PolicyName, Protected, Wanted, short_hash};

pub struct PolicyResult<'a> {
    pub owner: Owner,
    pub priority: i64,
    pub prune: bool,
    pub max_removals: u64,
    pub release_hold: Option<&'a str>,
    /// `None`: it cannot answer, so it keeps what it had.
    pub answer: Option<&'a Wanted>,
    /// Under a hold it adds, but removes and overwrites nothing.
    pub is_held: bool,
    /// It is deleted, and wants nothing.
    pub is_withdrawn: bool,
}

pub struct Results<'a> {
    /// The one that wins a conflict is first.
    pub all: Vec<PolicyResult<'a>>,
    pub peers: &'a Peers,
}

/// What becomes of one thing of ours.
#[derive(Default)]
pub struct Retention {
    pub stays: bool,
    /// Whose it is from now on, sorted. What is about to go is its last owners' until it has gone.
    pub owners: Vec<Owner>,
    /// It stays because it is another controller's, so even a dropped grant of ours does not count.
    pub is_foreign: bool,
    /// It stays for this policy, which is gone and did not withdraw it.
    pub orphaned_by: Option<PolicyName>,
    /// Its record names nobody, and it may be another controller's.
    pub is_unclaimed: bool,
}

impl PolicyResult<'_> {
    pub fn name(&self) -> &PolicyName {
        &self.owner.name
    }

    fn keeps(&self, is_protected: impl Fn(&Protected) -> bool) -> bool {
        self.is_held || self.answer.is_none_or(|answer| is_protected(&answer.protected))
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
    fn get(&self, owner: &Owner) -> Option<&PolicyResult<'a>> {
        // Its stand-in for a policy has no name, and must not pass for a document that has none.
        if self.peers.follows == Follows::Nothing {
            return None;
        }
        self.all.iter().find(|policy| *policy.name() == owner.name)
    }

    /// `before` are the owners on record, and `wanting` those who want it now.
    pub fn retain(
        &self,
        before: &[Owner],
        wanting: Vec<Owner>,
        is_protected: impl Fn(&Protected) -> bool,
    ) -> Retention {
        let is_wanted = !wanting.is_empty();
        let mut result = Retention { stays: is_wanted, owners: wanting, ..Retention::default() };
        if before.is_empty() && !is_wanted {
            result.is_foreign = !self.claims_unnamed();
            result.is_unclaimed = result.is_foreign && self.peers.follows != Follows::Nothing;
            result.stays = result.is_foreign || self.keeps_abandoned(&is_protected);
        }
        let is_joining = is_wanted && !self.owns(before) && self.peers.follows != Follows::Nothing;
        let mut leaving = Vec::new();
        for owner in before {
            let policy = self.get(owner);
            let keeps = match (policy, self.peers.absence_of(owner)) {
                (Some(policy), _) => policy.keeps(&is_protected),
                // Nothing shows whether a file is still run, so it is taken off once, as a resource
                // joins. A controller that does run it puts it back.
                (None, Absence::Elsewhere) if is_joining && owner.is_from_file() => false,
                (None, Absence::Elsewhere) => {
                    result.is_foreign = true;
                    true
                }
                // A policy that is gone is dropped from whatever a live one wants.
                (None, _) if is_wanted => false,
                (None, Absence::DeletedElsewhere) => {
                    result.is_foreign = true;
                    result.orphaned_by = Some(owner.name.clone());
                    true
                }
                (None, Absence::Orphaned) => {
                    result.orphaned_by = Some(owner.name.clone());
                    true
                }
                (None, Absence::Abandoned) => self.keeps_abandoned(&is_protected),
            };
            let owner = policy.map_or(owner, |policy| &policy.owner).clone();
            if keeps {
                result.owners.push(owner)
            } else {
                leaving.push(owner)
            }
            result.stays |= keeps;
        }
        if !result.stays {
            result.owners = leaving;
        }
        result.owners.sort();
        result.owners.dedup();
        result
    }

    /// Whether any of these is in the set.
    pub fn owns(&self, owners: &[Owner]) -> bool {
        owners.iter().any(|owner| self.get(owner).is_some())
    }

    /// A record of version 1 names nobody. Beside another controller, it is ours only within our scope.
    fn claims_unnamed(&self) -> bool {
        let is_in_scope = self.all.iter().any(|policy| policy.answer.is_none_or(Wanted::in_scope));
        self.peers.follows != Follows::Nothing && (is_in_scope || !self.peers.are_any())
    }

    /// What no policy in the set owns may be meant for any of them, as after a rename.
    fn keeps_abandoned(&self, is_protected: impl Fn(&Protected) -> bool) -> bool {
        self.all.is_empty() || self.all.iter().any(|policy| policy.keeps(&is_protected))
    }

    /// The policies whose `maxRemovals` a removal counts towards: its owners, or else all.
    fn responsible(&self, owners: &[Owner]) -> Vec<&PolicyResult<'a>> {
        let mut present = Vec::from_iter(owners.iter().filter_map(|owner| self.get(owner)));
        if present.is_empty() {
            present.extend(&self.all);
        }
        present
    }

    pub fn counts_for(&self, owners: &[Owner]) -> Vec<PolicyName> {
        self.responsible(owners).into_iter().map(|policy| policy.name().clone()).collect()
    }

    pub fn is_held(&self, owners: &[Owner]) -> bool {
        self.responsible(owners).iter().any(|policy| policy.is_held)
    }

    /// Whether a deleted policy's thing may be meant for another that cannot say so, as in a rename.
    pub fn may_pass_on(&self, owners: &[Owner], is_protected: impl Fn(&Protected) -> bool) -> bool {
        let is_deleted =
            owners.iter().filter_map(|owner| self.get(owner)).any(|policy| policy.is_withdrawn);
        let is_unsure = |policy: &PolicyResult| {
            policy.answer.is_none_or(|answer| is_protected(&answer.protected))
        };
        is_deleted && self.all.iter().any(is_unsure)
    }

    /// The policy that deletes an unwanted account. Every owner has to be known to have `prune`.
    pub fn pruner(&self, owners: &[Owner]) -> Option<&PolicyResult<'a>> {
        let all_prune = match owners {
            [] => self.all.iter().all(|policy| policy.prune),
            _ => owners.iter().all(|owner| self.get(owner).is_some_and(|policy| policy.prune)),
        };
        if !all_prune {
            return None;
        }
        self.responsible(owners).into_iter().min_by_key(|policy| policy.max_removals)
    }

    /// Sorted.
    pub fn wanting(&self, wants: impl Fn(&Wanted) -> bool) -> Vec<Owner> {
        let wanting = self.all.iter().filter(|policy| policy.answer.is_some_and(&wants));
        let mut owners = Vec::from_iter(wanting.map(|policy| policy.owner.clone()));
        owners.sort();
        owners
    }

    /// A live policy of another controller among the owners. We do not change what it wants.
    pub fn foreign<'o>(&self, owners: &'o [Owner]) -> Option<&'o Owner> {
        let is_elsewhere = |owner: &&Owner| self.peers.absence_of(owner) == Absence::Elsewhere;
        owners.iter().filter(|owner| self.get(owner).is_none()).find(is_elsewhere)
    }

    /// Whether an owner that cannot answer would win against all that want something else.
    pub fn is_outranked(&self, owners: &[Owner], wants: impl Fn(&Wanted) -> bool) -> bool {
        let mut above = self.all.iter().take_while(|policy| !policy.answer.is_some_and(&wants));
        above.any(|policy| {
            let may_own =
                owners.is_empty() || owners.iter().any(|owner| owner.name == *policy.name());
            policy.answer.is_none() && may_own
        })
    }

    /// The names for a note or a change. They would only be noise where there is one policy.
    pub fn shown<'n>(&self, names: impl IntoIterator<Item = &'n PolicyName>) -> Vec<PolicyName> {
        if self.all.len() < 2 {
            return Vec::new();
        }
        let mut names = Vec::from_iter(names.into_iter().cloned());
        names.sort();
        names.dedup();
        names
    }
}
