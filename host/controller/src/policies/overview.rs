//! How the policies stand. Status, metrics, Events and exit codes all come from this.

use crate::loader::Refusal;
use crate::report::Counts;
use crate::resource::Revision;
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{Boundary, Note, PolicyName};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Overview {
    pub policies: BTreeMap<PolicyName, PolicyOverview>,
    /// Over all policies.
    pub counts: Counts,
    /// How many sources should be copied and cannot be.
    pub missing_sources: usize,
    /// A leader's first visit to every namespace. `None` until it knows what is held.
    pub sweep: Option<Sweep>,
    #[cfg(test)]
    pub summaries: BTreeMap<String, crate::report::Summary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    pub done: usize,
    pub total: usize,
}

pub struct PolicyOverview {
    /// `None` until its first version is judged.
    pub verdict: Option<Arc<Verdict>>,
    pub boundary: Option<Arc<Boundary>>,
    pub hold: Option<Hold>,
    /// Whether all of the version that is serving is let in.
    pub is_admitted: bool,
    /// How many namespaces have yet to get the policy as it is. `None` until that is known.
    pub unswept: Option<usize>,
    /// Whether it is deleted, and has nothing left to wait for.
    pub may_be_finalized: bool,
    /// Without the leftovers of kinds that are not watched.
    pub counts: Counts,
    /// The first of each, by namespace.
    pub failures: Vec<(String, Note)>,
    pub leftovers: Vec<(String, Note)>,
    /// What is wrong with each source that should be copied and cannot be.
    pub missing_sources: Vec<String>,
}

/// What became of one generation.
pub struct Verdict {
    pub uid: String,
    pub generation: u64,
    pub refusal: Option<Refusal>,
    pub serving: Option<ServingVersion>,
}

pub struct ServingVersion {
    pub revision: Revision,
    /// Of its module. `None` if it is withdrawn.
    pub digest: Option<String>,
}

impl Overview {
    /// Whether the counts are whole.
    pub fn is_swept(&self) -> bool {
        self.sweep.is_some_and(|sweep| sweep.done == sweep.total)
    }

    pub fn holds(&self) -> Vec<(PolicyName, Hold)> {
        let holding = |(name, policy): (&PolicyName, &PolicyOverview)| {
            Some((name.clone(), policy.hold.clone()?))
        };
        self.policies.iter().filter_map(holding).collect()
    }

    pub fn held_objects(&self) -> usize {
        self.policies.values().flat_map(|policy| &policy.hold).map(|hold| hold.objects).sum()
    }

    pub fn is_any_refused(&self) -> bool {
        self.policies.values().any(PolicyOverview::is_refused)
    }
}

impl PolicyOverview {
    /// Whether its latest version stands refused or held.
    pub fn is_refused(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.refusal.is_some())
    }
}

/// A document that is alone may have no name, and then the log has no field for it.
pub fn for_log(name: &str) -> Option<&str> {
    Some(name).filter(|name| !name.is_empty())
}
