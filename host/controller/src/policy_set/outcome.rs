use super::Answer;
use sakeeper_engine::Decision;
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::objects::Snapshot;
use sakeeper_engine::planning::Plan;
use sakeeper_sandbox::PolicyError;
use std::sync::Arc;

/// What the policies make of one namespace.
pub struct Outcome {
    /// One for each policy, if it has one.
    pub answers: Vec<Option<Arc<Answer>>>,
    /// The slow policies that it went on without.
    pub late: Vec<PolicyName>,
    pub decision: Decision,
    pub plan: Plan,
    /// What the plan was made from, if that has more annotations than the snapshot that was given.
    pub fuller_snapshot: Option<Snapshot>,
}

impl Outcome {
    /// The policies that serve the namespace.
    pub fn in_scope_of(&self) -> impl Iterator<Item = &PolicyName> {
        let answers = self.answers.iter().flatten();
        answers.filter(|answer| answer.in_scope()).map(|answer| &answer.input.policy)
    }

    pub fn in_scope(&self) -> bool {
        self.in_scope_of().next().is_some()
    }

    pub fn failures(&self) -> impl Iterator<Item = &PolicyError> {
        self.answers.iter().flatten().filter_map(|answer| answer.decision.as_ref().err())
    }

    /// The first answer that is a failure, or else the costliest.
    pub fn worst(&self) -> Option<&Answer> {
        let cost = |answer: &&Answer| match answer.decision {
            Ok(_) => answer.usage.fuel,
            Err(_) => u64::MAX,
        };
        self.answers.iter().flatten().map(|answer| &**answer).rev().max_by_key(cost)
    }
}
