use super::Holds;
use crate::model::{Decision, Observed};
use crate::plan::Plan;
use crate::sandbox::Evaluator;
use crate::source::Policy;
use parking_lot::Mutex;
use std::sync::Arc;

/// A policy in service, with the removals that were held when it came in.
pub struct Active {
    pub policy: Policy,
    holds: Mutex<Holds>,
}

impl Active {
    pub fn new(policy: Policy, holds: Holds) -> Self {
        Self { policy, holds: Mutex::new(holds) }
    }

    pub fn evaluator(&self) -> &Arc<Evaluator> {
        &self.policy.evaluator
    }

    pub fn plan(&self, decision: &Decision, observed: &Observed) -> Plan {
        self.holds.lock().plan(decision, observed, self.policy.spec.prune)
    }
}
