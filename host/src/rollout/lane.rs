//! Where one policy's slow evaluations wait, so that they keep no other policy waiting.

use super::active::observe;
use crate::engine::{Answer, Question};
use crate::listeners::{Listeners, OnNamespace};
use crate::metrics::Metrics;
use crate::sandbox::Urgency;
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A policy may be asked twice about one namespace.
const ANSWERS_KEPT: usize = 2;
/// After so many slow evaluations in a row, most are not tried on the async thread any more.
const STREAK: u32 = 8;

#[derive(Default)]
pub struct Lane {
    state: Mutex<State>,
    /// One at a time, so that it leaves threads for the others.
    turn: tokio::sync::Mutex<()>,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// By namespace.
    answers: HashMap<String, Vec<Arc<Answer>>>,
    /// The namespaces that go on without this policy until its answer is there.
    late: HashSet<String>,
    waiting: u32,
    last_took: Duration,
    busy_since: Option<Instant>,
    slow_in_a_row: u32,
}

impl Lane {
    pub fn recall(&self, question: &Question) -> Option<Arc<Answer>> {
        let state = self.state.lock();
        state
            .answers
            .get(&question.namespace.meta.name)?
            .iter()
            .find(|it| it.question == *question)
            .cloned()
    }

    pub fn forget(&self, namespace: &str) {
        self.state.lock().answers.remove(namespace);
    }

    pub fn ask_briefly(&self, question: &Question) -> Option<Arc<Answer>> {
        let streak = self.state.lock().slow_in_a_row;
        let is_worth_trying = streak < STREAK || streak.is_multiple_of(STREAK);
        let answer = is_worth_trying.then(|| question.ask_briefly()).flatten();
        self.state.lock().slow_in_a_row = if answer.is_some() { 0 } else { streak.wrapping_add(1) };
        answer
    }

    /// `None` if the answer takes longer than `patience`. `late` then hears when it is there.
    pub async fn ask(
        self: &Arc<Self>,
        question: Question,
        patience: Duration,
        late: Option<&Arc<Listeners<OnNamespace>>>,
        metrics: &Arc<Metrics>,
    ) -> Option<Arc<Answer>> {
        let name = question.namespace.meta.name.clone();
        let is_soon = {
            let mut state = self.state.lock();
            let each =
                state.last_took.max(state.busy_since.map_or(Duration::ZERO, |it| it.elapsed()));
            let is_soon = each.saturating_mul(state.waiting + 1) <= patience;
            if !is_soon && (late.is_none() || state.late.contains(&name)) {
                return None;
            }
            state.waiting += 1;
            is_soon
        };
        let (lane, listeners, metrics, namespace) =
            (self.clone(), late.cloned(), metrics.clone(), name.clone());
        let task = tokio::spawn(async move {
            let answer = lane.evaluate(question, &metrics).await;
            lane.state.lock().waiting -= 1;
            if let Some(listeners) = listeners.filter(|_| lane.state.lock().late.remove(&namespace))
            {
                listeners.all().iter().for_each(|listener| listener(&namespace));
            }
            answer
        });
        if is_soon && let Ok(answer) = tokio::time::timeout(patience, task).await {
            return answer.ok().flatten();
        }
        self.state.lock().late.extend(late.map(|_| name));
        None
    }

    async fn evaluate(&self, question: Question, metrics: &Metrics) -> Option<Arc<Answer>> {
        let _turn = self.turn.lock().await;
        if self.is_closed.load(Ordering::Relaxed) {
            return None;
        }
        let (started, name) = (Instant::now(), question.namespace.meta.name.clone());
        self.state.lock().busy_since = Some(started);
        let answer = question.ask_elsewhere(Urgency::Routine).await;
        let mut state = self.state.lock();
        (state.last_took, state.busy_since) = (started.elapsed(), None);
        metrics.asked(&answer.question.policy);
        observe(metrics, &answer, state.last_took);
        // The host's own fault may pass.
        if !answer.decision.as_ref().is_err_and(|error| !error.is_guest_fault()) {
            let kept = state.answers.entry(name).or_default();
            kept.truncate(ANSWERS_KEPT - 1);
            kept.insert(0, answer.clone());
        }
        Some(answer)
    }

    /// Drops the backlog of a policy that has been replaced.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }
}
