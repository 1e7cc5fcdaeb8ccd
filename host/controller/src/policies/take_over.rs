//! What a new leader does before it writes: it counts each policy that has no earlier version.

use super::messages::Message;
use super::state::State;
use super::trial;
use crate::policy_set::Policy;
use crate::policy_source::{Statuses, history_of};
use sakeeper_engine::holds::{History, HoldKind, Impact, Standing};
use sakeeper_engine::model::PolicyName;
use std::collections::BTreeMap;
use tokio_util::task::AbortOnDropHandle;

pub struct Uncounted {
    policy: Policy,
    history: History,
}

/// One count for all policies. It leaves out the slow ones, so that no other waits for them.
pub fn count(
    state: &State,
    uncounted: &[Uncounted],
) -> impl Future<Output = BTreeMap<PolicyName, Impact>> + use<> {
    let is_needed = !uncounted.is_empty();
    let set = state.draft.clone();
    let caches = state.caches.clone();
    async move {
        if is_needed { trial::all_that_is_due(&set, None, &caches).await } else { BTreeMap::new() }
    }
}

impl State {
    pub fn begin_leading(&mut self, statuses: &Statuses) -> Vec<Uncounted> {
        self.is_leading = true;
        let mut uncounted = Vec::new();
        for policy in self.draft.policies().iter().filter(|policy| policy.can_answer()) {
            let history = statuses.get(&policy.name).map(history_of).unwrap_or_default();
            let holds = &mut self.policies.entry(policy.name.clone()).or_default().holds;
            // Nothing says what the last leader made of a file.
            let was_admitted = holds.is_admitted() && !policy.is_from_file;
            if was_admitted || history.has_admitted(&policy.id) {
                holds.serving = Standing::Admitted;
            } else {
                holds.serving = Standing::Counting;
                uncounted.push(Uncounted { policy: policy.clone(), history });
            }
        }
        uncounted
    }

    pub fn begin_first_sweep(
        &mut self,
        uncounted: Vec<Uncounted>,
        mut impacts: BTreeMap<PolicyName, Impact>,
    ) {
        for Uncounted { policy, history } in uncounted {
            match impacts.remove(&policy.name) {
                Some(impact) => self.end_count(&policy, &history, impact),
                None => self.start_slow_count(policy, history),
            }
        }
        self.reports.begin_sweep(self.caches.namespaces.buckets());
        self.next_serial();
        self.verdicts.send_replace(());
    }

    pub fn end_slow_count(&mut self, policy: &Policy, history: &History, impact: Impact) {
        // A newer version has a count of its own.
        if self.is_leading && self.draft.incumbent(&policy.name) == Some(policy) {
            self.end_count(policy, history, impact);
            self.roll_out(&policy.name, self.caches.namespaces.buckets());
        }
    }

    fn start_slow_count(&mut self, policy: Policy, history: History) {
        let Some(entry) = self.policies.get_mut(&policy.name) else { return };
        let set = self.draft.clone();
        let caches = self.caches.clone();
        let handle = self.handle.clone();
        entry.slow_count = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let impact = trial::all_that_is_due_for(&set, &policy.name, &caches).await;
            handle.send(Message::Counted(policy, history, impact));
        })));
    }

    fn end_count(&mut self, policy: &Policy, history: &History, impact: Impact) {
        if let Some(entry) = self.policies.get_mut(&policy.name) {
            entry.holds.start(policy.judge(history, &impact, HoldKind::FirstVersion), impact);
        }
    }
}
