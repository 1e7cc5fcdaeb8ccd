//! Tells a repair from any other write: the namespace was right, and the same is wanted of it still.

use parking_lot::Mutex;
use sakeeper_engine::model::hash;
use sakeeper_engine::objects::Change;
use std::collections::HashMap;

#[derive(Default)]
pub struct Drift {
    /// For each namespace that was right after its last reconcile, its goal then. Both are hashes.
    reached: Mutex<HashMap<u64, u64>>,
}

impl Drift {
    /// `None`: the namespace is not right yet, or gone.
    pub fn record(&self, namespace: &str, goal_reached: Option<u64>) {
        match goal_reached {
            Some(goal) => self.reached.lock().insert(hash(namespace), goal),
            None => self.reached.lock().remove(&hash(namespace)),
        };
    }

    pub fn is_repair(&self, namespace: &str, goal: Option<u64>, change: &Change) -> bool {
        let has_the_same_goal =
            goal.is_some() && self.reached.lock().get(&hash(namespace)) == goal.as_ref();
        // A removal that a hold has delayed comes with no change of goal.
        let is_a_policys_removal = change.removes && !change.counts_for.is_empty();
        has_the_same_goal && !is_a_policys_removal && !change.is_bookkeeping()
    }
}
