//! Evaluates one policy without stalling the async thread.
//!
//! Changing threads costs more than a usual evaluation, so each is first tried here on a millisecond
//! of fuel. If that runs out it starts again on another thread, which gives the same answer because
//! a policy is pure. For reconciles, a policy's slow evaluations run one at a time, and their answers
//! are remembered. So with one policy that takes 200 ms in each of 1,000 namespaces, the others are
//! applied at once, and each namespace is reconciled again as its slow answer arrives.

use super::{Answer, INLINE_FUEL, Input};
use crate::metrics::Metrics;
use crate::queue::{Priority, Queue};
use parking_lot::Mutex;
use sakeeper_sandbox::{Guest, PolicyError, Urgency, Usage};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// A policy may be asked twice about one namespace.
const ANSWERS_KEPT: usize = 2;
/// After so many slow evaluations in a row, only one in so many is tried on the async thread.
const SLOW_STREAK: u32 = 8;
/// A count goes through the namespaces one by one, so it can wait only a little in each.
const WAIT_IN_COUNT: Duration = Duration::from_millis(10);
/// No other policy's changes wait longer for a slow policy that has a boundary.
const WAIT_FOR_BOUNDED: Duration = Duration::from_millis(50);

/// Who is asking, which decides how long they wait for a slow policy.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// After `wait` it goes on without the policy. The namespace is queued when the answer is there.
    Reconcile { wait: Duration, queue: &'a Arc<Queue> },
    /// A count for `maxRemovals`. It waits only for the `awaited` policy.
    Count { awaited: Option<&'a str> },
    /// It has threads of its own and needs every answer.
    Webhook,
    /// A trial or a command, which needs every answer.
    Preview,
}

pub struct Evaluator {
    pub guest: Arc<Guest>,
    state: Mutex<State>,
    /// One slow evaluation at a time, so that it leaves threads for the other policies.
    thread: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    /// The slow answers, by namespace.
    answers: HashMap<String, Vec<Arc<Answer>>>,
    /// The namespaces that go on without this policy until its answer is there, and the queue to
    /// tell then. A replica has a new queue each time that it leads.
    late: HashMap<String, Arc<Queue>>,
    /// How many slow evaluations are waiting or running.
    backlog: u32,
    last_took: Duration,
    busy_since: Option<Instant>,
    slow_in_a_row: u32,
}

impl Evaluator {
    pub fn new(guest: Arc<Guest>) -> Self {
        Self { guest, state: Mutex::default(), thread: Arc::new(Semaphore::new(1)) }
    }

    /// `None` if it takes longer than the caller waits.
    pub async fn evaluate(
        self: &Arc<Self>,
        input: Input,
        purpose: Purpose<'_>,
        metrics: &Arc<Metrics>,
    ) -> Option<Arc<Answer>> {
        if let Some(answer) = self.remembered(&input) {
            return Some(answer);
        }
        let started = Instant::now();
        let answer = match (self.try_inline(&input), purpose) {
            (Some(answer), _) => answer,
            (None, Purpose::Webhook) if input.boundary.is_some() => {
                return self.join_backlog(input, WAIT_FOR_BOUNDED, None, metrics).await;
            }
            (None, Purpose::Webhook) => on_another_thread(input, Urgency::Urgent).await,
            (None, Purpose::Preview) => on_another_thread(input, Urgency::Routine).await,
            (None, Purpose::Reconcile { mut wait, queue }) => {
                if input.boundary.is_some() && wait != Duration::MAX {
                    wait = WAIT_FOR_BOUNDED;
                }
                return self.join_backlog(input, wait, Some(queue), metrics).await;
            }
            (None, Purpose::Count { awaited }) => {
                let is_awaited = awaited == Some(&*input.policy);
                let wait = if is_awaited { Duration::MAX } else { WAIT_IN_COUNT };
                return self.join_backlog(input, wait, None, metrics).await;
            }
        };
        if matches!(purpose, Purpose::Reconcile { .. } | Purpose::Count { .. }) {
            metrics.asked(&answer.input.policy);
        }
        if matches!(purpose, Purpose::Reconcile { .. } | Purpose::Webhook) {
            observe(&answer, started.elapsed(), metrics);
        }
        Some(Arc::new(answer))
    }

    pub fn forget(&self, namespace: &str) {
        self.state.lock().answers.remove(namespace);
    }

    fn remembered(&self, input: &Input) -> Option<Arc<Answer>> {
        let state = self.state.lock();
        let answers = state.answers.get(input.namespace_name())?;
        answers.iter().find(|answer| answer.input == *input).cloned()
    }

    fn try_inline(&self, input: &Input) -> Option<Answer> {
        let streak = self.state.lock().slow_in_a_row;
        if streak < SLOW_STREAK || streak.is_multiple_of(SLOW_STREAK) {
            let answer = input.clone().evaluate(Some(INLINE_FUEL));
            if !matches!(answer.decision, Err(PolicyError::OutOfFuel(..))) {
                self.state.lock().slow_in_a_row = 0;
                return Some(answer);
            }
        }
        self.state.lock().slow_in_a_row = streak.wrapping_add(1);
        None
    }

    /// With no `queue` to tell, an answer that would come too late is not worked out at all.
    async fn join_backlog(
        self: &Arc<Self>,
        input: Input,
        wait: Duration,
        queue: Option<&Arc<Queue>>,
        metrics: &Arc<Metrics>,
    ) -> Option<Arc<Answer>> {
        let namespace = input.namespace_name().to_owned();
        let is_soon = {
            let mut state = self.state.lock();
            let is_soon = state.expected_wait() <= wait;
            if !is_soon {
                let is_in_backlog = state.late.insert(namespace.clone(), queue?.clone()).is_some();
                if is_in_backlog {
                    return None;
                }
            }
            state.backlog += 1;
            is_soon
        };
        let evaluator = Arc::downgrade(self);
        let task = tokio::spawn(evaluate_in_order(evaluator, input, metrics.clone()));
        if !is_soon {
            return None;
        }
        if let Ok(answer) = tokio::time::timeout(wait, task).await {
            return answer.ok().flatten();
        }
        self.state.lock().late.insert(namespace, queue?.clone());
        None
    }
}

impl State {
    fn expected_wait(&self) -> Duration {
        let running_for = self.busy_since.map_or(Duration::ZERO, |since| since.elapsed());
        self.last_took.max(running_for).saturating_mul(self.backlog + 1)
    }

    fn remember(&mut self, answer: &Arc<Answer>) {
        let kept = self.answers.entry(answer.input.namespace_name().to_owned()).or_default();
        kept.truncate(ANSWERS_KEPT - 1);
        kept.insert(0, answer.clone());
    }
}

/// It holds the evaluator weakly, so that the backlog of a policy that is replaced is dropped.
async fn evaluate_in_order(
    evaluator: Weak<Evaluator>,
    input: Input,
    metrics: Arc<Metrics>,
) -> Option<Arc<Answer>> {
    let thread = evaluator.upgrade()?.thread.clone();
    let _permit = thread.acquire().await;
    let started = Instant::now();
    evaluator.upgrade()?.state.lock().busy_since = Some(started);
    let answer = Arc::new(on_another_thread(input, Urgency::Routine).await);
    metrics.asked(&answer.input.policy);
    observe(&answer, started.elapsed(), &metrics);

    let evaluator = evaluator.upgrade()?;
    let mut state = evaluator.state.lock();
    state.last_took = started.elapsed();
    state.busy_since = None;
    state.backlog -= 1;
    if !answer.is_host_fault() {
        state.remember(&answer);
    }
    let namespace = answer.input.namespace_name();
    if let Some(queue) = state.late.remove(namespace) {
        queue.add(namespace, Priority::Background);
    }
    Some(answer)
}

async fn on_another_thread(input: Input, urgency: Urgency) -> Answer {
    let moved = input.clone();
    match input.guest.module.runtime.offload(urgency, move || moved.evaluate(None)).await {
        Ok(answer) => answer,
        Err(error) => Answer { input, decision: Err(error), usage: Usage::default() },
    }
}

fn observe(answer: &Answer, took: Duration, metrics: &Metrics) {
    metrics.evaluated(took, answer.decision.as_ref().err());
    for line in &answer.usage.log {
        tracing::debug!(namespace = %answer.input.namespace_name(), "policy log: {line}");
    }
}
