//! What a controller knows of the policies that are not in its set.

use crate::model::{Origin, Owner};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    pub follows: Follows,
    /// The names of the cluster's policies that it does not follow. `None`: it may not list them.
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

/// What became of a policy that a record names, and that is not in the set.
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
    pub fn absence_of(&self, Owner { name, origin }: &Owner) -> Absence {
        let may_exist = self.others.as_ref().is_none_or(|others| others.contains(&**name));
        match (&self.follows, origin) {
            (Follows::Nothing, _) => Absence::Elsewhere,
            (Follows::Files, Origin::File) => Absence::Abandoned,
            (Follows::Files, Origin::OrphaningFile) => Absence::Orphaned,
            (_, Origin::File | Origin::OrphaningFile) => Absence::Elsewhere,
            (Follows::Names(names), _) if names.iter().any(|ours| **ours == **name) => {
                Absence::Orphaned
            }
            _ if may_exist => Absence::Elsewhere,
            (Follows::Files | Follows::AllResources, Origin::Unknown) => Absence::Abandoned,
            (Follows::AllResources, _) => Absence::Orphaned,
            _ => Absence::DeletedElsewhere,
        }
    }

    /// Whether another controller is known to have policies here.
    pub fn are_any(&self) -> bool {
        self.others.as_ref().is_some_and(|others| !others.is_empty())
    }
}
