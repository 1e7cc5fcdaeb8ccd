//! One policy, and its answer for one namespace.

use crate::document::{ModuleRef, OnDelete, Spec};
use crate::kinds::{Managed, RoleBinding, SecretCopy, ServiceAccount};
use crate::model::{
    Existing, Grants, Namespace, Origin, Owner, PolicyName, RuleResult, Wanted, printable,
    short_hash,
};
use crate::sandbox::{Guest, PolicyError, Urgency, Usage};
use std::sync::Arc;

/// About a millisecond: what an evaluation may use on the async thread.
pub const INLINE_FUEL: u64 = 4_000_000;
const MOST_PROBLEMS: usize = 100;

/// A policy that is ready to evaluate.
#[derive(Clone)]
pub struct Policy {
    /// With a registry's tag replaced by the digest that it stood for.
    pub spec: Arc<Spec>,
    pub guest: Arc<Guest>,
}

/// A policy in the set.
#[derive(Clone)]
pub struct Member {
    pub name: PolicyName,
    pub spec: Arc<Spec>,
    /// `None` while no version of it has loaded, and once it is withdrawn.
    pub guest: Option<Arc<Guest>>,
    /// It is deleted, and wants nothing.
    pub is_withdrawn: bool,
    pub is_from_file: bool,
    /// Stands for this version, the same in every process. It is what `releaseHold` takes.
    pub id: String,
}

impl Member {
    pub fn serving(name: &PolicyName, Policy { spec, guest }: Policy) -> Self {
        // An embedded module is rebuilt with each release, and that is no new version of a policy.
        let is_embedded = matches!(spec.module, ModuleRef::Builtin | ModuleRef::Kyverno);
        let module =
            if is_embedded { spec.module.to_string() } else { guest.module.digest.clone() };
        Self { guest: Some(guest), ..Self::new(name, spec, &module) }
    }

    pub fn unloaded(name: &PolicyName, spec: Spec) -> Self {
        Self::new(name, Arc::new(spec), "unloaded")
    }

    pub fn withdrawn(name: &PolicyName, spec: Spec) -> Self {
        Self { is_withdrawn: true, ..Self::new(name, Arc::new(spec), "withdrawn") }
    }

    fn new(name: &PolicyName, spec: Arc<Spec>, module: &str) -> Self {
        // The fields that release a hold are left out, so that setting them keeps its ID.
        let content = serde_json::json!([name, module, spec.prune, spec.priority, spec.settings]);
        // It starts with a letter, so that YAML never reads it as a number.
        let id = format!("h{}", short_hash(content.to_string().as_bytes(), 12));
        Self { name: name.clone(), spec, guest: None, is_withdrawn: false, is_from_file: false, id }
    }

    /// How records name it.
    pub fn owner(&self) -> Owner {
        let origin = match (self.is_from_file, self.spec.on_delete) {
            (false, _) => Origin::Resource,
            (true, OnDelete::Withdraw) => Origin::File,
            (true, OnDelete::Orphan) => Origin::OrphaningFile,
        };
        Owner { name: self.name.clone(), origin }
    }

    pub fn can_answer(&self) -> bool {
        self.guest.is_some() || self.is_withdrawn
    }

    pub fn digest(&self) -> Option<&String> {
        self.guest.as_ref().map(|guest| &guest.module.digest)
    }
}

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.spec, &self.id) == (&other.name, &other.spec, &other.id)
    }
}

/// All that one evaluation depends on.
#[derive(Clone)]
pub struct Question {
    pub policy: PolicyName,
    pub guest: Arc<Guest>,
    pub grants: Arc<Grants>,
    pub namespace: Arc<Namespace>,
    pub existing: Arc<[Existing]>,
}

impl PartialEq for Question {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.guest, &other.guest)
            && self.namespace == other.namespace
            && self.existing == other.existing
    }
}

pub struct Answer {
    pub question: Question,
    /// What the policy wants and may have.
    pub decision: Result<Arc<Wanted>, PolicyError>,
    pub usage: Usage,
}

impl Answer {
    /// `None` where the namespace is out of scope, or the policy fails.
    pub fn rules(&self) -> Option<Vec<RuleResult>> {
        let Question { guest, namespace, existing, .. } = &self.question;
        self.decision.as_ref().ok().filter(|decision| decision.in_scope())?;
        guest.rules(namespace, existing)
    }
}

impl Question {
    /// On this thread, which a guest may keep for as long as its fuel lasts.
    pub fn ask(self) -> Arc<Answer> {
        self.ask_on(None)
    }

    /// Changing threads costs more than a usual evaluation, so it is first tried here on little
    /// fuel. A policy is pure, so starting again elsewhere gives the same answer.
    pub fn ask_briefly(&self) -> Option<Arc<Answer>> {
        let answer = self.clone().ask_on(Some(INLINE_FUEL));
        (!matches!(answer.decision, Err(PolicyError::OutOfFuel(..)))).then_some(answer)
    }

    pub async fn ask_elsewhere(self, urgency: Urgency) -> Arc<Answer> {
        let (question, runtime) = (self.clone(), self.guest.module.runtime.clone());
        let answer = runtime.offload_as(urgency, move || self.ask()).await;
        answer.unwrap_or_else(|error| {
            Answer { question, decision: Err(error), usage: Usage::default() }.into()
        })
    }

    fn ask_on(self, fuel: Option<u64>) -> Arc<Answer> {
        let (mut decision, usage) = self.guest.evaluate(fuel, &self.namespace, &self.existing);
        decision.iter_mut().for_each(|it| authorize(it, &self.namespace.meta.name, &self.grants));
        Arc::new(Answer { question: self, decision: decision.map(Arc::new), usage })
    }
}

pub fn authorize(decision: &mut Wanted, namespace: &str, grants: &Grants) {
    ServiceAccount::authorize(decision, namespace, grants);
    RoleBinding::authorize(decision, namespace, grants);
    SecretCopy::authorize(decision, namespace, grants);
    let problems = &mut decision.problems;
    let more = problems.len().saturating_sub(MOST_PROBLEMS);
    *problems = problems.iter().take(MOST_PROBLEMS).map(|text| printable(text)).collect();
    problems.extend((more > 0).then(|| format!("and {more} more problems")));
}
