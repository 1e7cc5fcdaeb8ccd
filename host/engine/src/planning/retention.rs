//! Whether one thing of ours stays, and whose it is from now on.
//!
//! A thing stays while a policy wants it, or while one of the owners on its record keeps it. An
//! owner keeps it if it cannot answer, is held, protects it, is run by another controller, or is
//! gone and left it in place.
//!
//! Say a binding's record names `platform` and `shop`. When `shop` stops wanting it, `shop` is taken
//! off the record. When `platform` does too, the binding is deleted. It makes no difference why a
//! policy stopped.

use super::peers::Absence;
use super::results::Results;
use crate::model::{Owner, PolicyName, Protected, Wanted};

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

/// What our own policies want of a thing now.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Unwanted,
    /// One of ours wants it, and so far the record names none of ours.
    NewlyWanted,
    Wanted,
}

/// What becomes of one owner on a thing's record.
#[derive(Clone, Copy)]
enum OwnerStatus {
    /// It does not keep the thing. It stays an owner only if it wants it.
    Releases,
    Keeps,
    /// Another controller runs it.
    Foreign,
    /// It was ours, is gone, and left the thing in place.
    Orphaning,
    /// It was another controller's, and is gone.
    ForeignOrphaning,
}

impl OwnerStatus {
    fn keeps_if(keeps: bool) -> Self {
        if keeps { Self::Keeps } else { Self::Releases }
    }
}

impl Results<'_> {
    /// Decides on one thing. `before` are the owners on its record, and `wanting` those who want it
    /// now. `is_protected` tells whether what a policy protects includes this thing.
    pub fn retain(
        &self,
        before: &[Owner],
        wanting: Vec<Owner>,
        is_protected: impl Fn(&Protected) -> bool,
    ) -> Retention {
        let demand = self.demand(before, &wanting);
        if before.is_empty() && demand == Demand::Unwanted {
            return self.retain_without_owners(is_protected);
        }

        let mut retention = Retention { owners: wanting, ..Retention::default() };
        let mut releasing = Vec::new();
        for recorded in before {
            let (owner, status) = match self.get(recorded) {
                // A policy with a boundary has no share in what another wants. If it wants the
                // thing itself, it is among `wanting` already.
                Some(policy) if policy.boundary.is_some() && demand != Demand::Unwanted => {
                    (&policy.owner, OwnerStatus::Releases)
                }
                // The policy's own spelling has its present origin, which the record may lack.
                Some(policy) => (&policy.owner, OwnerStatus::keeps_if(policy.keeps(&is_protected))),
                None => (recorded, self.status_of_absent(recorded, demand, &is_protected)),
            };
            match status {
                OwnerStatus::Releases => {
                    releasing.push(owner.clone());
                    continue;
                }
                OwnerStatus::Keeps => {}
                OwnerStatus::Foreign => retention.is_foreign = true,
                OwnerStatus::Orphaning => retention.orphaned_by = Some(owner.name.clone()),
                OwnerStatus::ForeignOrphaning => {
                    retention.is_foreign = true;
                    retention.orphaned_by = Some(owner.name.clone());
                }
            }
            retention.owners.push(owner.clone());
        }

        retention.stays = !retention.owners.is_empty();
        if !retention.stays {
            retention.owners = releasing;
        }
        retention.owners.sort();
        retention.owners.dedup();
        retention
    }

    fn demand(&self, before: &[Owner], wanting: &[Owner]) -> Demand {
        if wanting.is_empty() {
            Demand::Unwanted
        } else if self.peers.follows_anything() && !self.owns(before) {
            Demand::NewlyWanted
        } else {
            Demand::Wanted
        }
    }

    /// For an owner that is not one of our policies.
    fn status_of_absent(
        &self,
        owner: &Owner,
        demand: Demand,
        is_protected: impl Fn(&Protected) -> bool,
    ) -> OwnerStatus {
        match self.peers.absence_of(owner) {
            // Nothing shows whether a file is still run, so it is taken off once, as a resource
            // joins. A controller that does run it puts it back.
            Absence::Elsewhere if demand == Demand::NewlyWanted && owner.is_from_file() => {
                OwnerStatus::Releases
            }
            Absence::Elsewhere => OwnerStatus::Foreign,
            // A policy that is gone is dropped from whatever a live one wants.
            _ if demand != Demand::Unwanted => OwnerStatus::Releases,
            Absence::DeletedElsewhere => OwnerStatus::ForeignOrphaning,
            Absence::Orphaned => OwnerStatus::Orphaning,
            Absence::Abandoned => OwnerStatus::keeps_if(self.keeps_abandoned(is_protected)),
        }
    }

    /// For an unwanted thing whose record names nobody, as records of version 1 do.
    fn retain_without_owners(&self, is_protected: impl Fn(&Protected) -> bool) -> Retention {
        if self.claims_unnamed() {
            return Retention { stays: self.keeps_abandoned(is_protected), ..Retention::default() };
        }
        let is_unclaimed = self.peers.follows_anything();
        Retention { stays: true, is_foreign: true, is_unclaimed, ..Retention::default() }
    }

    /// Beside another controller, a thing whose record names nobody is ours only within our scope.
    fn claims_unnamed(&self) -> bool {
        let is_in_scope = self.unbounded().any(|policy| policy.answer.is_none_or(Wanted::in_scope));
        self.peers.follows_anything() && (is_in_scope || !self.peers.are_any())
    }

    /// What none of our policies owns may be meant for any of them, as after a rename.
    fn keeps_abandoned(&self, is_protected: impl Fn(&Protected) -> bool) -> bool {
        self.all.is_empty() || self.unbounded().any(|policy| policy.keeps(&is_protected))
    }
}
