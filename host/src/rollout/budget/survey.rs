use super::hold::fingerprint;
use crate::kinds::{ObjectId, Plan};
use std::collections::{BTreeMap, BTreeSet};

/// What a policy would remove from the cluster as it is.
#[derive(Default)]
pub struct Survey {
    /// By namespace: each object, with its removal if that is due.
    pub(super) found: BTreeMap<String, BTreeMap<ObjectId, Option<Due>>>,
    /// The namespaces that the policy before it had a turn at meanwhile.
    pub revisited: BTreeSet<String>,
    /// Those that may hold things of ours that the survey did not see.
    pub unseen: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Due {
    pub fingerprint: u64,
    pub deletes_account: bool,
}

impl Survey {
    pub fn add(&mut self, namespace: &str, plan: &Plan) {
        let found = removals(namespace, plan);
        if !found.is_empty() {
            self.found.insert(namespace.to_owned(), found);
        }
    }
}

pub(super) fn removals(namespace: &str, plan: &Plan) -> BTreeMap<ObjectId, Option<Due>> {
    let due = plan.changes.iter().filter(|change| change.removes).map(|change| {
        let (fingerprint, deletes_account) =
            (fingerprint(namespace, change), change.deletes_account());
        (change.object.clone(), Some(Due { fingerprint, deletes_account }))
    });
    plan.deferred.iter().map(|object| (object.clone(), None)).chain(due).collect()
}
