//! Tells a repair from any other write: the namespace was right, and the same is wanted of it still.

use crate::kinds::{Change, Edit, ServiceAccount, Snapshot};
use crate::model::ownership::ANNOTATION;
use crate::model::{DEFAULT_ACCOUNT, Wanted, WantedAccount, hash, printable};
use parking_lot::Mutex;
use std::collections::HashMap;

const REPAIRS_KEPT: usize = 5;

#[derive(Default)]
pub struct Drift {
    /// For each namespace that was right after its last turn, what was wanted then. Both are hashes.
    settled: Mutex<HashMap<u64, u64>>,
    /// Those that have no Event yet, by namespace.
    repairs: Mutex<HashMap<String, Vec<String>>>,
}

impl Drift {
    /// All that a write could be for, other than a repair. `None` for a bare `default`.
    pub fn goal(
        snapshot: &Snapshot,
        Wanted { accounts, bindings, secrets, .. }: &Wanted,
    ) -> Option<u64> {
        let others =
            snapshot.all::<ServiceAccount>().iter().filter(|it| !it.fields.created_by_us());
        let others = Vec::from_iter(others.map(|it| &it.meta.uid));
        let sources = snapshot.sources.iter().map(|(_, it)| it.as_ref().map(|it| it.meta.version));
        let sources = Vec::from_iter(sources);
        let is_bare = |it: &WantedAccount| {
            it.name == DEFAULT_ACCOUNT
                && it.roles.is_empty()
                && it.labels.is_empty()
                && it.annotations.is_empty()
                && it.pull_secrets.is_empty()
                && it.automount.is_none()
        };
        let is_bare = bindings.is_empty() && secrets.is_empty() && accounts.iter().all(is_bare);
        (!is_bare).then(|| {
            hash((&snapshot.namespace.meta.uid, accounts, bindings, secrets, others, sources))
        })
    }

    pub fn is_settled_at(&self, namespace: &str, goal: Option<u64>) -> bool {
        goal.is_some() && self.settled.lock().get(&hash(namespace)) == goal.as_ref()
    }

    /// `None`: the namespace is not right yet, or gone.
    pub fn settle(&self, namespace: &str, goal: Option<u64>) {
        match goal {
            Some(goal) => self.settled.lock().insert(hash(namespace), goal),
            None => self.settled.lock().remove(&hash(namespace)),
        };
    }

    /// Notes a write to a namespace that was settled, and says whether it is worth an Event.
    pub fn repaired(&self, namespace: &str, change: &Change) -> bool {
        let is_ours = |edit: &Edit| {
            ["managedFields", "policies"].contains(&edit.field.as_str())
                || edit.field.contains(ANNOTATION)
        };
        let is_bookkeeping = !change.edits.is_empty() && change.edits.iter().all(is_ours);
        let mut all = self.repairs.lock();
        let is_news = (!change.removes || change.counts_for.is_empty())
            && !is_bookkeeping
            && all.get(namespace).map_or(0, Vec::len) < REPAIRS_KEPT;
        if is_news {
            let text = format!(
                "something changed or deleted what the policy wants, so sakeeper had to {change}"
            );
            all.entry(namespace.to_owned()).or_default().push(printable(&text));
        }
        is_news
    }

    pub fn take_repairs(&self, namespace: &str) -> Vec<String> {
        self.repairs.lock().remove(namespace).unwrap_or_default()
    }
}
