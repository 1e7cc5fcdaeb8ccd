use super::{Active, Budgets};
use crate::document::status::Release;
use crate::listeners::{Listeners, OnNamespace};
use crate::model::PolicyName;
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, watch};

/// A status that cannot be written must not hold up revocation.
const LONGEST_SAVE: Duration = Duration::from_secs(2);

/// The policies in service and their removal budgets, for the controller and the webhook to read.
pub struct Serving {
    pub changes: watch::Sender<Option<Arc<Active>>>,
    pub budgets: Mutex<Budgets>,
    /// How much of the budgets is in the statuses. `None` while there is no status to wait for.
    pub saved_revision: watch::Sender<Option<u64>>,
    pub save_now: Notify,
    /// They hear of each namespace that a swap, a release or a late answer affects.
    pub on_change: Arc<Listeners<OnNamespace>>,
    /// The policies whose latest candidate stands refused.
    pub refused: Mutex<BTreeSet<PolicyName>>,
    /// For each policy, the namespaces that its latest change has yet to reach.
    pub(super) unswept: Mutex<HashMap<PolicyName, HashSet<String>>>,
    /// They hear of each turn at a namespace, and whether it tried to write.
    pub(super) on_turn: Listeners<OnTurn>,
    /// The namespaces whose turn in progress has tried to write.
    pub(super) writing: Mutex<HashSet<String>>,
    /// Swaps and a new leader's survey take turns.
    pub(super) changing: tokio::sync::Mutex<()>,
    /// The set, also before it serves, and whether it may.
    latest: Mutex<(Arc<Active>, bool)>,
}

type OnTurn = dyn Fn(&str, bool) + Send + Sync;

impl Serving {
    /// Unless `is_open`, the set serves only after [`Self::open`], when it is whole.
    pub fn new(empty: Active, is_open: bool) -> Arc<Self> {
        Arc::new(Self {
            changes: watch::Sender::new(None),
            budgets: Mutex::default(),
            saved_revision: watch::Sender::new(None),
            save_now: Notify::new(),
            on_change: Arc::new(Listeners::new()),
            refused: Mutex::default(),
            unswept: Mutex::default(),
            on_turn: Listeners::new(),
            writing: Mutex::default(),
            changing: Default::default(),
            latest: Mutex::new((Arc::new(empty), is_open)),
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

    pub fn will_write(&self, namespace: &str) {
        self.writing.lock().insert(namespace.to_owned());
    }

    /// Makes sure that a turn which overlapped a trial is followed by one under the new set.
    /// `late` are the policies that it went on without.
    pub fn turn_ended(&self, namespace: &str, set: &Arc<Active>, late: &[PolicyName]) {
        let wrote = self.writing.lock().remove(namespace);
        self.on_turn.all().iter().for_each(|listener| listener(namespace, wrote));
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

    /// Returns how many objects it released.
    pub fn release(&self, policy: &PolicyName, release: &Release) -> usize {
        let namespaces = self.budgets.lock().of(policy).release(release);
        self.revisit(&namespaces);
        namespaces.len()
    }

    /// Waits until the statuses count every deletion allowed so far, so that no crash forgets one.
    pub async fn until_saved(&self) {
        let (revision, mut saved) =
            (self.budgets.lock().revision(), self.saved_revision.subscribe());
        self.save_now.notify_one();
        let is_saved = saved.wait_for(|saved| saved.is_none_or(|saved| saved >= revision));
        let _ = tokio::time::timeout(LONGEST_SAVE, is_saved).await;
    }

    pub(super) fn revisit(&self, namespaces: impl IntoIterator<Item: AsRef<str>>) {
        let listeners = self.on_change.all();
        for namespace in namespaces {
            listeners.iter().for_each(|listener| listener(namespace.as_ref()));
        }
    }
}
