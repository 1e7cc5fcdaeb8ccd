use super::hold::fingerprint;
use crate::kinds::{ObjectId, Plan};
use crate::model::PolicyName;
use std::collections::{BTreeMap, BTreeSet};

/// A namespace's objects, each with its removal if that is due.
pub(super) type Found = BTreeMap<ObjectId, Option<Due>>;

/// What the policies would remove from the cluster as it is.
#[derive(Default)]
pub struct Surveys {
    pub(super) by_payer: BTreeMap<PolicyName, BTreeMap<String, Found>>,
    /// The namespaces that were looked at, if not all. In the rest nothing has changed.
    pub only: Option<BTreeSet<String>>,
    /// The namespaces that had a turn meanwhile, under the policies before.
    pub revisited: BTreeSet<String>,
    /// Those that may hold things of ours that the survey did not see.
    pub unseen: BTreeSet<String>,
}

pub(super) struct Survey {
    pub found: BTreeMap<String, Found>,
    pub revisited: BTreeSet<String>,
    pub unseen: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Due {
    pub fingerprint: u64,
    pub deletes_account: bool,
}

impl Surveys {
    pub fn add(&mut self, namespace: &str, plan: &Plan) {
        for (payer, found) in removals(namespace, plan) {
            self.by_payer.entry(payer).or_default().insert(namespace.to_owned(), found);
        }
    }

    /// One policy's part.
    pub(super) fn take(&mut self, policy: &PolicyName) -> Survey {
        let found = self.by_payer.remove(policy).unwrap_or_default();
        Survey { found, revisited: self.revisited.clone(), unseen: self.unseen.clone() }
    }
}

pub(super) fn removals(namespace: &str, plan: &Plan) -> BTreeMap<PolicyName, Found> {
    let mut all: BTreeMap<PolicyName, Found> = BTreeMap::new();
    for (payer, object) in &plan.deferred {
        all.entry(payer.clone()).or_default().insert(object.clone(), None);
    }
    for change in plan.changes.iter().filter(|change| change.removes) {
        let due = Due {
            fingerprint: fingerprint(namespace, change),
            deletes_account: change.deletes_account(),
        };
        for payer in &change.payers {
            all.entry(payer.clone()).or_default().insert(change.object.clone(), Some(due));
        }
    }
    all
}
