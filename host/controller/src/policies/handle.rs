use super::Overview;
use super::messages::{CountRequest, Message, Offer};
use crate::loader::Refusal;
use crate::policy_set::PolicySet;
use crate::policy_source::Statuses;
use sakeeper_engine::holds::HeldIn;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot, watch};

/// Reads the published set, and sends the policy controller messages.
#[derive(Clone)]
pub struct PolicyHandle {
    pub(super) sets: watch::Receiver<Arc<PolicySet>>,
    pub(super) verdicts: watch::Receiver<()>,
    pub(super) messages: mpsc::UnboundedSender<Message>,
    pub(super) counts: mpsc::UnboundedSender<CountRequest>,
}

impl PolicyHandle {
    /// The latest set, whether it serves yet or not.
    pub fn current(&self) -> Arc<PolicySet> {
        self.sets.borrow().clone()
    }

    pub fn serving(&self) -> Option<Arc<PolicySet>> {
        Some(self.current()).filter(|set| set.is_serving)
    }

    /// It hears of the sets that are published from now on.
    pub fn subscribe(&self) -> watch::Receiver<Arc<PolicySet>> {
        let mut sets = self.sets.clone();
        sets.mark_unchanged();
        sets
    }

    /// It hears when a version is judged, and when a new leader knows what is held.
    pub fn subscribe_to_verdicts(&self) -> watch::Receiver<()> {
        self.verdicts.clone()
    }

    pub async fn wait_for(&self, mut condition: impl FnMut(&PolicySet) -> bool) {
        let _ = self.subscribe().wait_for(|set| condition(set)).await;
    }

    pub fn send(&self, message: Message) {
        // It fails only while the process is ending.
        let _ = self.messages.send(message);
    }

    /// How things stand once all that was sent before has been handled.
    pub async fn overview(&self) -> Overview {
        let (reply, answer) = oneshot::channel();
        self.send(Message::Describe(reply));
        answered(answer).await
    }

    /// Returns once this replica knows what is held, but for policies that are slow to count.
    pub async fn take_over(&self, statuses: Statuses) {
        self.wait_for(|set| set.is_serving).await;
        let (reply, answer) = oneshot::channel();
        let _ = self.counts.send(CountRequest::TakeOver(statuses, reply));
        answered(answer).await;
    }

    /// Waits for those too.
    pub async fn wait_for_slow_counts(&self) {
        self.wait_for(|set| {
            !set.withholdings.values().any(|own| matches!(own.held_in, HeldIn::Everywhere))
        })
        .await;
    }

    pub(super) async fn admit(&self, offer: Offer) -> Result<(), Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.counts.send(CountRequest::Admit(Box::new(offer), reply));
        answered(answer).await
    }
}

/// A request goes unanswered only if the task that asked is about to be stopped.
async fn answered<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}
