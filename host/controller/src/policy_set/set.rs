use super::{Answer, Input, LongAnnotations, Outcome, Policy, Purpose};
use crate::metrics::Metrics;
use futures::future::join_all;
use sakeeper_engine::holds::{self, PlanInputs, SpeedLimits, Withheld, Withholdings};
use sakeeper_engine::model::{Boundary, Grants, Namespace, Note, PolicyName, Reason, Wanted};
use sakeeper_engine::objects::{Change, Snapshot};
use sakeeper_engine::planning::{Peers, PolicyResult, Results};
use sakeeper_engine::{Decision, existing};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

/// Once it is published it never changes. The policy controller publishes another.
#[derive(Clone)]
pub struct PolicySet {
    /// Those with a boundary are last. Otherwise by priority, and then by name.
    policies: Vec<Policy>,
    /// They are the latest specs', whichever versions are serving.
    boundaries: BTreeMap<PolicyName, Arc<Boundary>>,
    pub peers: Arc<Peers>,
    pub grants: Arc<Grants>,
    pub withholdings: Withholdings,
    /// False until the policies that are there at the start have had time to load.
    pub is_serving: bool,
    /// It grows whenever a plan could come out otherwise.
    pub serial: u64,
    /// The namespaces that have to be reconciled because of a change of the set.
    pub pending: Arc<[String]>,
    /// `None` where snapshots have their accounts whole.
    pub long_annotations: Option<Arc<LongAnnotations>>,
    metrics: Arc<Metrics>,
}

impl PolicySet {
    pub fn empty(peers: Peers, grants: Arc<Grants>, metrics: Arc<Metrics>) -> Self {
        Self {
            policies: Vec::new(),
            boundaries: BTreeMap::new(),
            peers: Arc::new(peers),
            grants,
            withholdings: Withholdings::new(),
            is_serving: false,
            serial: 0,
            pending: Arc::default(),
            long_annotations: None,
            metrics,
        }
    }

    pub fn policies(&self) -> &[Policy] {
        &self.policies
    }

    pub fn names(&self) -> Vec<PolicyName> {
        self.policies.iter().map(|policy| policy.name.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Policy> {
        self.policies.iter().find(|policy| *policy.name == *name)
    }

    /// The policy of this name, if a version of it has loaded.
    pub fn incumbent(&self, name: &str) -> Option<&Policy> {
        self.get(name).filter(|policy| policy.can_answer())
    }

    /// Puts it in place of the policy of its name.
    pub fn insert(&mut self, policy: Policy) {
        self.policies.retain(|other| other.name != policy.name);
        self.policies.push(policy);
        self.sort();
    }

    pub fn boundary_of(&self, name: &str) -> Option<&Arc<Boundary>> {
        self.boundaries.get(name)
    }

    pub fn boundaries(&self) -> &BTreeMap<PolicyName, Arc<Boundary>> {
        &self.boundaries
    }

    pub fn set_boundary(&mut self, name: &PolicyName, boundary: Option<Arc<Boundary>>) {
        match boundary {
            Some(boundary) => self.boundaries.insert(name.clone(), boundary),
            None => self.boundaries.remove(name),
        };
        self.sort();
    }

    fn sort(&mut self) {
        self.policies.sort_by_key(|policy| {
            let has_boundary = self.boundaries.contains_key(&policy.name);
            (has_boundary, Reverse(policy.spec.priority), policy.name.clone())
        });
    }

    /// Why the policy's boundary keeps it out of the namespace, if it does.
    fn why_outside(&self, policy: &Policy, namespace: &Namespace) -> Option<&'static str> {
        let boundary = self.boundary_of(&policy.name)?;
        if !boundary.covers(namespace) {
            Some("it is not in the policy's boundary.namespaces")
        } else if !policy.module.is_within(boundary) {
            Some("the policy's module is not in its boundary.modules")
        } else {
            None
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.policies.retain(|policy| *policy.name != *name);
        self.boundaries.remove(name);
    }

    pub fn with(&self, policy: Policy) -> Self {
        let mut set = self.clone();
        set.insert(policy);
        set
    }

    /// Drops the answers that are remembered for a namespace that is gone.
    pub fn forget(&self, namespace: &str) {
        for evaluator in self.policies.iter().filter_map(|policy| policy.evaluator.as_ref()) {
            evaluator.forget(namespace);
        }
    }

    /// Evaluates, authorizes, composes and plans. It reuses the `known` answers, and adds to them.
    pub async fn run(
        &self,
        snapshot: &Snapshot,
        known: &mut Vec<Arc<Answer>>,
        purpose: Purpose<'_>,
    ) -> Outcome {
        let mut answers = self.evaluate(snapshot, known, purpose).await;
        for answer in answers.iter_mut().flatten() {
            *answer = answer.at(snapshot.now);
        }
        let mut fuller_snapshot = None;
        if let Some(long_annotations) = &self.long_annotations {
            fuller_snapshot = long_annotations.that_are_set(snapshot, &mut answers).await;
        }
        let snapshot = fuller_snapshot.as_ref().unwrap_or(snapshot);
        let late = (self.policies.iter().zip(&answers))
            .filter(|(policy, answer)| policy.evaluator.is_some() && answer.is_none())
            .map(|(policy, _)| policy.name.clone())
            .collect();
        let results = self.results(&answers, snapshot);
        let decision = decide(&answers, &results);
        let plan = sakeeper_engine::plan(&decision, &results, &self.grants, snapshot);
        Outcome { answers, late, decision, plan, fuller_snapshot }
    }

    /// The same for a command.
    pub async fn preview(&self, snapshot: &Snapshot) -> Outcome {
        self.run(snapshot, &mut Vec::new(), Purpose::Preview).await
    }

    /// Takes out of the plan what `maxRemovals` holds. Returns those changes, and what to report.
    pub fn withhold(
        &self,
        snapshot: &Snapshot,
        outcome: &mut Outcome,
        limits: &mut SpeedLimits,
    ) -> (Vec<Change>, Withheld) {
        let snapshot = outcome.fuller_snapshot.as_ref().unwrap_or(snapshot);
        let results = self.results(&outcome.answers, snapshot);
        let inputs =
            PlanInputs { decision: &outcome.decision, results, grants: &self.grants, snapshot };
        let now = tokio::time::Instant::now().into_std();
        holds::withhold(&mut outcome.plan, inputs, &self.withholdings, limits, now)
    }

    /// One policy's answer, which need not be in the set. `None` if it has no guest, or is late.
    pub async fn ask(
        &self,
        policy: &Policy,
        snapshot: &Snapshot,
        accounts_of_others: &BTreeSet<&String>,
        known: &[Arc<Answer>],
        purpose: Purpose<'_>,
    ) -> Option<Arc<Answer>> {
        let evaluator = policy.evaluator.as_ref()?;
        let mut input = Input {
            policy: policy.name.clone(),
            guest: evaluator.guest.clone(),
            grants: self.grants.clone(),
            boundary: self.boundary_of(&policy.name).cloned(),
            namespace: snapshot.namespace.clone(),
            existing: Arc::default(),
        };
        // The guest never sees such a namespace.
        if let Some(why) = self.why_outside(policy, &snapshot.namespace) {
            let decision = Ok(Arc::new(Wanted::out_of_scope(why.to_owned())));
            return Some(Answer::without_a_call(input, decision));
        }
        let inputs = &evaluator.guest.inputs;
        let mut fuller_snapshot = None;
        if let Some(long_annotations) = &self.long_annotations {
            match long_annotations.that_are_read(snapshot, inputs).await {
                Ok(read) => fuller_snapshot = read,
                Err(error) => return Some(Answer::without_a_call(input, Err(error))),
            }
        }
        let snapshot = fuller_snapshot.as_ref().unwrap_or(snapshot);
        input.existing = existing::accounts(snapshot, inputs, accounts_of_others).into();
        match known.iter().find(|answer| answer.input == input) {
            Some(answer) => Some(answer.clone()),
            None => evaluator.evaluate(input, purpose, &self.metrics).await,
        }
    }

    /// Each policy first answers for what others than sakeeper made. One that reads accounts then
    /// answers again, with the names of those that the other first answers create. Second answers
    /// are shown to nobody, so none can chase another.
    async fn evaluate(
        &self,
        snapshot: &Snapshot,
        known: &mut Vec<Arc<Answer>>,
        purpose: Purpose<'_>,
    ) -> Vec<Option<Arc<Answer>>> {
        let readers = self.policies.iter().filter(|policy| policy.reads_accounts()).count();
        let nobody = BTreeSet::new();
        let known_before = &known[..];
        let first = join_all(self.policies.iter().map(|policy| async {
            // No other policy would look at the first answer of the only reader.
            if readers == 1 && policy.reads_accounts() {
                return None;
            }
            self.ask(policy, snapshot, &nobody, known_before, purpose).await
        }))
        .await;
        remember(known, &first);
        if readers == 0 {
            return first;
        }

        let known_before = &known[..];
        let first = &first;
        let second = join_all(self.policies.iter().zip(first).map(|(policy, answer)| async move {
            let is_late = readers > 1 && answer.is_none();
            if !policy.reads_accounts() || is_late {
                return answer.clone();
            }
            let mut others = self.results(first, snapshot);
            others.all.retain(|other| *other.name() != policy.name);
            let created = existing::created_by(&others, &policy.name, snapshot);
            self.ask(policy, snapshot, &created, known_before, purpose).await
        }))
        .await;
        remember(known, &second);
        second
    }

    fn results<'a>(
        &'a self,
        answers: &'a [Option<Arc<Answer>>],
        snapshot: &Snapshot,
    ) -> Results<'a> {
        static NOTHING: LazyLock<Wanted> =
            LazyLock::new(|| Wanted::out_of_scope("it is deleted".into()));
        static OUTSIDE: LazyLock<Wanted> =
            LazyLock::new(|| Wanted::out_of_scope("it is outside the policy's boundary".into()));
        let mut all = Vec::with_capacity(answers.len());
        for (policy, answer) in self.policies.iter().zip(answers) {
            let wanted = answer.as_ref().and_then(|answer| answer.decision.as_deref().ok());
            let is_outside = self.why_outside(policy, &snapshot.namespace).is_some();
            let answer = match wanted {
                _ if policy.is_withdrawn => Some(&*NOTHING),
                None if is_outside => Some(&*OUTSIDE),
                answer => answer,
            };
            all.push(PolicyResult {
                owner: policy.owner(),
                priority: policy.spec.priority,
                prune: policy.spec.prune,
                max_removals: policy.spec.max_removals,
                release_hold: policy.spec.release_hold.as_deref(),
                answer,
                boundary: self.boundary_of(&policy.name).map(Arc::as_ref),
                is_outside,
                is_held: false,
                is_withdrawn: policy.is_withdrawn,
            });
        }
        Results { all, peers: &self.peers }
    }
}

fn remember(known: &mut Vec<Arc<Answer>>, answers: &[Option<Arc<Answer>>]) {
    for answer in answers.iter().flatten() {
        if !known.iter().any(|other| Arc::ptr_eq(other, answer)) {
            known.push(answer.clone());
        }
    }
}

fn decide(answers: &[Option<Arc<Answer>>], results: &Results) -> Decision {
    // One answer needs no composing, and its reasons need no name before them.
    if let [Some(only)] = answers
        && let Ok(wanted) = &only.decision
    {
        return Decision { wanted: wanted.clone(), notes: Vec::new() };
    }
    let mut decision = sakeeper_engine::compose(results);
    for answer in answers.iter().flatten() {
        if let Err(error) = &answer.decision {
            let policies = results.shown([&answer.input.policy]);
            decision.notes.push(Note::new(Reason::PolicyFailed, error).of(&policies));
        }
    }
    decision
}
