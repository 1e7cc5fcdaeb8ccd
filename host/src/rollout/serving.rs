use super::{Active, Holds};
use crate::listeners::{Listeners, OnNamespace};
use crate::model::PolicyName;
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::watch;

/// The policies in service and their holds, for the controller and the webhook to read.
pub struct Serving {
    pub changes: watch::Sender<Option<Arc<Active>>>,
    pub holds: Mutex<Holds>,
    /// They hear of each namespace that a swap, a release or a late answer affects.
    pub on_change: Arc<Listeners<OnNamespace>>,
    /// The policies whose latest candidate stands refused.
    pub refused: Mutex<BTreeSet<PolicyName>>,
    /// For each policy, the namespaces that its latest change has yet to reach.
    pub(super) unswept: Mutex<HashMap<PolicyName, HashSet<String>>>,
    /// They hear of each turn at a namespace.
    pub(super) on_turn: Listeners<OnNamespace>,
    /// Swaps and a new leader's count take turns.
    pub(super) changing: tokio::sync::Mutex<()>,
    /// The set, also before it serves, and whether it may.
    latest: Mutex<(Arc<Active>, bool)>,
}

impl Serving {
    /// The set serves only after [`Self::open`], when it is whole.
    pub fn new(empty: Active) -> Arc<Self> {
        Arc::new(Self {
            changes: watch::Sender::new(None),
            holds: Mutex::default(),
            on_change: Arc::new(Listeners::new()),
            refused: Mutex::default(),
            unswept: Mutex::default(),
            on_turn: Listeners::new(),
            changing: Default::default(),
            latest: Mutex::new((Arc::new(empty), false)),
        })
    }

    pub fn get(&self) -> Option<Arc<Active>> {
        self.changes.borrow().clone()
    }

    pub fn is(&self, set: &Arc<Active>) -> bool {
        self.changes.borrow().as_ref().is_some_and(|now| Arc::ptr_eq(now, set))
    }

    /// The set, whether it serves yet or not.
    pub fn latest(&self) -> Arc<Active> {
        self.latest.lock().0.clone()
    }

    pub fn open(&self) {
        self.latest.lock().1 = true;
        self.publish(Active::clone(&self.latest()));
    }

    pub(super) fn publish(&self, next: Active) {
        let (latest, is_open) = &mut *self.latest.lock();
        latest.close_lanes_not_in(&next);
        *latest = Arc::new(next);
        let can_serve =
            self.get().is_some() || latest.engine.members().iter().any(|it| it.can_answer());
        if *is_open && can_serve {
            self.changes.send_replace(Some(latest.clone()));
        }
    }

    /// Makes sure that a turn which overlapped a trial is followed by one under the new set.
    /// `late` are the policies that it went on without.
    pub fn turn_ended(&self, namespace: &str, set: &Arc<Active>, late: &[PolicyName]) {
        self.on_turn.all().iter().for_each(|listener| listener(namespace));
        if !self.is(set) {
            return self.revisit([namespace]);
        }
        let mut unswept = self.unswept.lock();
        for policy in late {
            unswept.entry(policy.clone()).or_default().insert(namespace.to_owned());
        }
        unswept.retain(|policy, left| {
            if !late.contains(policy) {
                left.remove(namespace);
            }
            !left.is_empty()
        });
    }

    /// How many namespaces a policy's latest change has yet to reach.
    pub fn unswept(&self, policy: &str) -> usize {
        self.unswept.lock().get(policy).map_or(0, HashSet::len)
    }

    /// For a new leader, which visits every namespace anyway.
    pub fn begin_sweep(&self) {
        self.unswept.lock().clear();
    }

    /// Releases a first version or deletions. A later version is released by offering it again.
    pub fn release(&self, policy: &PolicyName, id: &str) {
        let namespaces = self.holds.lock().of(policy).release(id);
        self.roll_out(policy, namespaces);
    }

    /// Revisits namespaces for a change of one policy, which is not done until they all are.
    pub(super) fn roll_out(&self, policy: &PolicyName, namespaces: Vec<String>) {
        self.unswept.lock().entry(policy.clone()).or_default().extend(namespaces.iter().cloned());
        self.revisit(namespaces);
    }

    pub(super) fn revisit(&self, namespaces: impl IntoIterator<Item: AsRef<str>>) {
        let listeners = self.on_change.all();
        for namespace in namespaces {
            listeners.iter().for_each(|listener| listener(namespace.as_ref()));
        }
    }
}
