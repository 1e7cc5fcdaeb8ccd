//! What a controller knows of the policies that it does not run.
//!
//! A record may name such a policy. What it made is left alone, unless the policy is known to have
//! been ours and never to have been withdrawn. Say a record names `file:shop`. To a controller that
//! follows files, `shop` has left its file, so its things are withdrawn. To one that follows
//! resources, it is another controller's.

use crate::model::{Origin, Owner};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    pub follows: Follows,
    /// The names of the cluster's policies that it does not follow. `None` if it may not list them.
    pub others: Option<BTreeSet<String>>,
}

/// Where a controller's policies come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Follows {
    /// It was given none, so nothing that has a record is its own.
    #[default]
    Nothing,
    /// They are taken to be all the file policies there are.
    Files,
    AllResources,
    Names(Vec<String>),
}

/// What became of a policy that a record names, and that this controller does not run.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// Another controller runs it, as far as we know.
    Elsewhere,
    /// It was another controller's, and is gone.
    DeletedElsewhere,
    /// It was ours, and left its things in place. A resource that withdraws them stays until it has.
    Orphaned,
    /// It was ours, and its things are still to be withdrawn.
    Abandoned,
}

impl Peers {
    pub fn absence_of(&self, owner: &Owner) -> Absence {
        let name: &str = &owner.name;
        match (&self.follows, owner.origin) {
            (Follows::Nothing, _) => Absence::Elsewhere,

            // A policy from a file is ours exactly if we follow files.
            (Follows::Files, Origin::File) => Absence::Abandoned,
            (Follows::Files, Origin::OrphaningFile) => Absence::Orphaned,
            (_, Origin::File | Origin::OrphaningFile) => Absence::Elsewhere,

            // From here on it is a resource, or may be one.
            (Follows::Names(names), _) if names.iter().any(|followed| followed == name) => {
                Absence::Orphaned
            }
            _ if self.may_exist(name) => Absence::Elsewhere,

            // No resource has that name.
            (Follows::Files | Follows::AllResources, Origin::Unknown) => Absence::Abandoned,
            (Follows::AllResources, Origin::Resource) => Absence::Orphaned,
            (Follows::Files | Follows::Names(_), _) => Absence::DeletedElsewhere,
        }
    }

    /// Whether the cluster may have a policy of this name that we do not follow.
    fn may_exist(&self, name: &str) -> bool {
        self.others.as_ref().is_none_or(|others| others.contains(name))
    }

    pub(super) fn follows_anything(&self) -> bool {
        self.follows != Follows::Nothing
    }

    /// Whether another controller is known to have policies here.
    pub fn are_any(&self) -> bool {
        self.others.as_ref().is_some_and(|others| !others.is_empty())
    }
}
