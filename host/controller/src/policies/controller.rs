//! The policy controller's one task.

use super::messages::{CountRequest, Message, RolloutResult};
use super::reports::Reports;
use super::state::{Opening, State};
use super::{PolicyHandle, admit, take_over};
use crate::caches::Caches;
use crate::metrics::Metrics;
use crate::policy_set::PolicySet;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot, watch};

pub struct PolicyController {
    state: State,
    messages: mpsc::UnboundedReceiver<Message>,
    counts: mpsc::UnboundedReceiver<CountRequest>,
}

impl PolicyController {
    pub fn new(empty: PolicySet, caches: Arc<Caches>, metrics: Arc<Metrics>) -> Self {
        let sets = watch::Sender::new(Arc::new(empty.clone()));
        let verdicts = watch::Sender::new(());
        let (message_sender, messages) = mpsc::unbounded_channel();
        let (count_sender, counts) = mpsc::unbounded_channel();
        let handle = PolicyHandle {
            sets: sets.subscribe(),
            verdicts: verdicts.subscribe(),
            messages: message_sender,
            counts: count_sender,
        };
        let state = State {
            draft: empty,
            is_dirty: false,
            opening: Opening::NoPolicyYet,
            is_leading: false,
            policies: BTreeMap::new(),
            reports: Reports::default(),
            unwatched_leftovers: 0,
            revisit: HashSet::new(),
            sets,
            verdicts,
            handle,
            caches,
            metrics,
        };
        Self { state, messages, counts }
    }

    pub fn handle(&self) -> PolicyHandle {
        self.state.handle.clone()
    }

    /// It never ends, because it holds a handle itself.
    pub async fn run(mut self) {
        loop {
            tokio::select! {
                biased;
                Some(message) = self.messages.recv() => self.handle_waiting(message),
                Some(request) = self.counts.recv() => self.count(request).await,
            }
        }
    }

    async fn count(&mut self, request: CountRequest) {
        match request {
            CountRequest::Admit(offer, mut reply) => {
                let count = admit::count(&self.state, &offer);
                if let Some(counted) = self.meanwhile_handling_messages(count, &mut reply).await
                    && let Some(verdict) = self.state.admit(*offer, counted)
                {
                    self.state.publish();
                    let _ = reply.send(verdict);
                }
            }
            // The Lease was lost while this waited, so it must not undo the `StepDown`.
            CountRequest::TakeOver(_, reply) if reply.is_closed() => {}
            CountRequest::TakeOver(statuses, mut reply) => {
                let uncounted = self.state.begin_leading(&statuses);
                let count = take_over::count(&self.state, &uncounted);
                if let Some(impacts) = self.meanwhile_handling_messages(count, &mut reply).await {
                    self.state.begin_first_sweep(uncounted, impacts);
                    self.state.publish();
                    let _ = reply.send(());
                }
            }
        }
    }

    /// A count takes seconds in a large cluster. `None` if nobody waits for the `reply` any more.
    async fn meanwhile_handling_messages<T, R>(
        &mut self,
        count: impl Future<Output = T>,
        reply: &mut oneshot::Sender<R>,
    ) -> Option<T> {
        let mut count = std::pin::pin!(count);
        loop {
            tokio::select! {
                biased;
                () = reply.closed() => return None,
                Some(message) = self.messages.recv() => self.handle_waiting(message),
                counted = &mut count => return Some(counted),
            }
        }
    }

    /// Handles this message and those behind it, and then publishes once for all of them.
    fn handle_waiting(&mut self, first: Message) {
        self.handle_one(first);
        while let Ok(message) = self.messages.try_recv() {
            self.handle_one(message);
        }
        self.state.remove_withdrawn();
        self.state.publish();
    }

    fn handle_one(&mut self, message: Message) {
        let state = &mut self.state;
        match message {
            Message::Sync(desired, loader) => state.sync(desired, &loader),
            Message::Peers(peers) => state.set_peers(peers),
            Message::ForgetTags => state.forget_tags(),
            Message::Enrol(policy) => state.enrol(policy),
            Message::AlreadyServing(desired) => {
                state.record_verdict(RolloutResult::of(&desired, None));
                let name = desired.name.clone();
                state.entry(&name).desired = Some(*desired);
            }
            Message::Open => state.open(),
            Message::TrialStarted(name) => {
                if let Some(entry) = state.policies.get_mut(&name) {
                    entry.reconciled_in_trial = Some(HashSet::new());
                }
            }
            Message::RolloutEnded(result) => state.record_verdict(result),
            #[cfg(test)]
            Message::Release(name, id) => state.release(&name, &id),
            Message::Counted(policy, history, impact) => {
                state.end_slow_count(&policy, &history, impact);
            }
            Message::Reconciled(report) => state.record_report(report),
            Message::UnwatchedLeftovers(count) => state.unwatched_leftovers = count,
            Message::StepDown => state.step_down(),
            Message::Describe(reply) => drop(reply.send(state.overview())),
        }
    }
}
