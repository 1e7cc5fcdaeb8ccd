//! The set of policies at one moment.

use super::lane::Lane;
use crate::engine::{Answer, Engine, Member, Outcome, Question};
use crate::kinds::Snapshot;
use crate::listeners::{Listeners, OnNamespace};
use crate::metrics::Metrics;
use crate::model::PolicyName;
use crate::sandbox::Urgency;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Active {
    pub engine: Engine,
    lanes: HashMap<PolicyName, Arc<Lane>>,
    metrics: Arc<Metrics>,
}

/// How long to wait for a slow policy before going on as if it could not answer.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub usual: Duration,
    /// The policy that is waited for however long it takes.
    pub except_for: Option<&'a str>,
    /// Who hears when the answer is there. With nobody, it is not worked out.
    pub late: Option<&'a Arc<Listeners<OnNamespace>>>,
}

pub struct Run {
    pub outcome: Outcome,
    /// The policies that it went on without.
    pub late: Vec<PolicyName>,
}

impl Active {
    pub fn new(engine: Engine, metrics: Arc<Metrics>) -> Self {
        let lanes = engine.members().iter().map(|it| (it.name.clone(), Arc::default())).collect();
        Self { engine, lanes, metrics }
    }

    pub(super) fn with(&self, member: Member, lane: Arc<Lane>) -> Self {
        let mut next = self.clone();
        next.lanes.insert(member.name.clone(), lane);
        next.keeping(self.engine.clone().with(member))
    }

    pub(super) fn without(&self, name: &str) -> Self {
        self.clone().keeping(self.engine.clone().without(name))
    }

    fn keeping(mut self, engine: Engine) -> Self {
        self.lanes.retain(|name, _| engine.member(name).is_some());
        Self { engine, ..self }
    }

    pub(super) fn close_lanes_not_in(&self, next: &Self) {
        let is_gone = |lane: &&Arc<Lane>| !next.lanes.values().any(|it| Arc::ptr_eq(it, lane));
        self.lanes.values().filter(is_gone).for_each(|lane| lane.close());
    }

    pub fn forget(&self, namespace: &str) {
        self.lanes.values().for_each(|lane| lane.forget(namespace));
    }

    /// Runs the engine without stalling other tasks. It reuses the `known` answers, and adds to them.
    pub async fn run(
        &self,
        snapshot: &Snapshot,
        known: &mut Vec<Arc<Answer>>,
        patience: Patience<'_>,
    ) -> Run {
        let mut late: Vec<PolicyName> = Vec::new();
        loop {
            let mut slow = Vec::new();
            let outcome = self.engine.run_with(snapshot, |question| {
                let lane = self
                    .lanes
                    .get(&question.policy)
                    .filter(|_| !late.contains(&question.policy))?;
                let found = known.iter().find(|answer| answer.question == question).cloned();
                let answer = found.or_else(|| lane.recall(&question)).or_else(|| {
                    let started = Instant::now();
                    let answer = lane.ask_briefly(&question);
                    answer.inspect(|answer| known.push(self.recorded(answer, started, patience)))
                });
                slow.extend(answer.is_none().then_some((question, lane)));
                answer
            });
            if slow.is_empty() {
                return Run { outcome, late };
            }
            let asked =
                slow.into_iter().map(|(question, lane)| self.ask_slowly(question, lane, patience));
            for answer in futures::future::join_all(asked).await {
                match answer {
                    Ok(answer) => known.push(answer),
                    Err(policy) => late.push(policy),
                }
            }
        }
    }

    async fn ask_slowly(
        &self,
        question: Question,
        lane: &Arc<Lane>,
        patience: Patience<'_>,
    ) -> Result<Arc<Answer>, PolicyName> {
        let policy = question.policy.clone();
        let most =
            if patience.except_for == Some(&*policy) { Duration::MAX } else { patience.usual };
        lane.ask(question, most, patience.late, &self.metrics).await.ok_or(policy)
    }

    /// A trial's evaluations are only counted.
    fn recorded(&self, answer: &Arc<Answer>, started: Instant, patience: Patience) -> Arc<Answer> {
        self.metrics.asked(&answer.question.policy);
        if patience.late.is_some() {
            observe(&self.metrics, answer, started.elapsed());
        }
        answer.clone()
    }

    /// For the webhook, which has threads of its own and needs every policy's answer.
    pub async fn run_urgently(&self, snapshot: &Snapshot) -> Outcome {
        let started = Instant::now();
        let outcome = self.engine.run_async(snapshot, Urgency::Urgent).await;
        let each = started.elapsed() / u32::try_from(outcome.answers.len()).unwrap_or(1).max(1);
        outcome.answers.iter().flatten().for_each(|answer| observe(&self.metrics, answer, each));
        outcome
    }
}

pub(super) fn observe(metrics: &Metrics, answer: &Answer, took: Duration) {
    metrics.evaluated(took, answer);
    for line in &answer.usage.log {
        tracing::debug!(namespace = %answer.question.namespace.meta.name, "policy log: {line}");
    }
}
