//! Policies, their grants and one namespace's objects in; changes and notes out. It has no client,
//! clock or metrics, and every command, the trial and the webhook go through it.

mod compose;
mod policy;

#[cfg(test)]
pub use policy::authorize;
pub use policy::{Answer, INLINE_FUEL, Member, Policy, Question};

use crate::kinds::{
    Fate, Managed, ObjectId, Plan, Planner, RoleBinding, SecretCopy, ServiceAccount, Snapshot,
    Voice, Voices,
};
use crate::model::ownership::Item;
use crate::model::{AccountInput, Existing, Grants, Note, PolicyName, Reason, Wanted};
use crate::sandbox::{PolicyError, Urgency};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

#[derive(Clone)]
pub struct Engine {
    /// By priority, and then by name.
    members: Vec<Member>,
    /// Whether there may be several. If not, records and notes name no policy.
    pub is_set: bool,
    pub grants: Arc<Grants>,
}

pub struct Outcome {
    /// What the policies want together. It is an error only for a policy that is alone.
    pub decision: Result<Arc<Wanted>, PolicyError>,
    /// One for each member, if it has one.
    pub answers: Vec<Option<Arc<Answer>>>,
    pub plan: Plan,
}

impl Engine {
    pub fn new(members: Vec<Member>, is_set: bool, grants: Arc<Grants>) -> Self {
        members.into_iter().fold(Self { members: Vec::new(), is_set, grants }, Self::with)
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| *member.name == *name)
    }

    /// With this in place of the member of its name, or of the only one.
    pub fn with(mut self, member: Member) -> Self {
        self.members.retain(|other| self.is_set && other.name != member.name);
        self.members.push(member);
        self.members
            .sort_by(|a, b| b.spec.priority.cmp(&a.spec.priority).then(a.name.cmp(&b.name)));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.members.retain(|member| *member.name != *name);
        self
    }

    /// Runs on this thread, which a guest may keep for as long as its fuel lasts.
    pub fn run(&self, snapshot: &Snapshot) -> Outcome {
        self.run_with(snapshot, |question| Some(question.ask()))
    }

    /// The same without stalling other tasks.
    pub async fn run_async(&self, snapshot: &Snapshot, urgency: Urgency) -> Outcome {
        let mut known: Vec<Arc<Answer>> = Vec::new();
        loop {
            let mut slow = Vec::new();
            let outcome = self.run_with(snapshot, |question| {
                let found = known.iter().find(|answer| answer.question == question).cloned();
                let answer =
                    found.or_else(|| question.ask_briefly().inspect(|it| known.push(it.clone())));
                slow.extend(answer.is_none().then_some(question));
                answer
            });
            if slow.is_empty() {
                return outcome;
            }
            known.extend(
                futures::future::join_all(slow.into_iter().map(|it| it.ask_elsewhere(urgency)))
                    .await,
            );
        }
    }

    /// A policy for which `ask` has no answer keeps what it had.
    pub fn run_with(
        &self,
        snapshot: &Snapshot,
        ask: impl FnMut(Question) -> Option<Arc<Answer>>,
    ) -> Outcome {
        self.outcome(snapshot, self.evaluate(snapshot, ask), &[])
    }

    /// The question for one member, with these as existing accounts too.
    pub fn question(
        &self,
        member: &Member,
        snapshot: &Snapshot,
        more: &BTreeSet<&String>,
    ) -> Option<Question> {
        let (guest, mut existing) = (member.guest.clone()?, Vec::new());
        if guest.inputs.accounts != AccountInput::Unread {
            let accounts = snapshot.all::<ServiceAccount>().iter();
            existing.extend(
                accounts.filter_map(|it| it.fields.as_existing(&it.meta.name, &guest.inputs)),
            );
            existing.extend(
                more.iter().map(|&name| Existing { name: name.clone(), ..Existing::default() }),
            );
            existing.sort_by(|a, b| a.name.cmp(&b.name));
            existing.dedup_by(|a, b| a.name == b.name);
        }
        let (policy, grants, namespace) =
            (member.name.clone(), self.grants.clone(), snapshot.namespace.clone());
        Some(Question { policy, guest, grants, namespace, existing: existing.into() })
    }

    /// Each policy first answers for what others than sakeeper made. One that reads accounts then
    /// answers again, with the names of those that the other first answers create. Second answers
    /// are shown to nobody, so none can chase another.
    fn evaluate(
        &self,
        snapshot: &Snapshot,
        mut ask: impl FnMut(Question) -> Option<Arc<Answer>>,
    ) -> Vec<Option<Arc<Answer>>> {
        let reads = |member: &Member| {
            member.guest.as_ref().is_some_and(|it| it.inputs.accounts != AccountInput::Unread)
        };
        let has_one_reader = self.is_set && self.members.iter().filter(|it| reads(it)).count() == 1;
        let first = self.members.iter().map(|member| match has_one_reader && reads(member) {
            true => None,
            false => ask(self.question(member, snapshot, &BTreeSet::new())?),
        });
        let first = Vec::from_iter(first);
        if !self.is_set {
            return first;
        }
        let again = |(member, answer): (&Member, &Option<Arc<Answer>>)| {
            if !reads(member) || (answer.is_none() && !has_one_reader) {
                return answer.clone();
            }
            let mut others = self.voices(&first, &[]);
            others.all.retain(|voice| *voice.name != member.name);
            let question =
                self.question(member, snapshot, &created(&others, &member.name, snapshot))?;
            answer.clone().filter(|answer| answer.question == question).or_else(|| ask(question))
        };
        self.members.iter().zip(&first).map(again).collect()
    }

    fn voices<'a>(
        &'a self,
        answers: &'a [Option<Arc<Answer>>],
        held: &'a [(PolicyName, ObjectId)],
    ) -> Voices<'a> {
        static NOTHING: LazyLock<Wanted> = LazyLock::new(Wanted::default);
        let voice = |(member, answer): (&'a Member, &'a Option<Arc<Answer>>)| Voice {
            name: &member.name,
            prune: member.spec.prune,
            max_removals: member.spec.max_removals,
            answer: if member.is_withdrawn {
                Some(&NOTHING)
            } else {
                answer.as_ref().and_then(|it| it.decision.as_deref().ok())
            },
        };
        Voices {
            all: self.members.iter().zip(answers).map(voice).collect(),
            is_set: self.is_set,
            held,
        }
    }

    /// Plans for answers that are there already. What is `held` of a policy stays for now.
    pub fn outcome(
        &self,
        snapshot: &Snapshot,
        answers: Vec<Option<Arc<Answer>>>,
        held: &[(PolicyName, ObjectId)],
    ) -> Outcome {
        let voices = self.voices(&answers, held);
        let alone = answers.first().and_then(Option::as_ref).filter(|_| !self.is_set);
        let (decision, mut plan) =
            plan(&voices, alone.and_then(|it| it.decision.clone().ok()), &self.grants, snapshot);
        let failure = |answer: &Arc<Answer>| {
            let note = Note::new(Reason::PolicyFailed, answer.decision.as_ref().err()?);
            Some(note.of(voices.shown(std::slice::from_ref(&answer.question.policy))))
        };
        plan.notes.splice(..0, answers.iter().flatten().filter_map(failure));
        let decision = alone.map_or(Ok(decision), |answer| answer.decision.clone());
        Outcome { decision, answers, plan }
    }
}

/// The accounts that the voices want created, and those of theirs that they keep without saying so.
fn created<'a>(
    voices: &Voices<'a>,
    reader: &PolicyName,
    snapshot: &'a Snapshot,
) -> BTreeSet<&'a String> {
    let wanted = voices.all.iter().filter_map(|voice| voice.answer).flat_map(|it| &it.accounts);
    let is_kept = |account: &&Arc<ServiceAccount>| {
        let Some(record) = account.fields.ownership.as_ref().filter(|record| record.created) else {
            return false;
        };
        let (mut owners, name) = (record.owners(Item::Created), &account.meta.name);
        let is_its_own =
            owners.extract_if(.., |owner| owner == reader).count() > 0 && owners.is_empty();
        let fate = || {
            voices.fate(&ObjectId::of(&***account), &owners, |it| !it.fields_on(name).is_empty())
        };
        !is_its_own && (!voices.all.is_empty() || !owners.is_empty()) && fate() != Fate::Goes
    };
    let kept = snapshot.all::<ServiceAccount>().iter().filter(is_kept).map(|it| &it.meta.name);
    wanted.filter(|account| account.create).map(|account| &account.name).chain(kept).collect()
}

/// Composes the voices, unless the decision is that of a policy `alone`, and plans for it.
pub fn plan(
    voices: &Voices,
    alone: Option<Arc<Wanted>>,
    grants: &Grants,
    snapshot: &Snapshot,
) -> (Arc<Wanted>, Plan) {
    let mut plan = Plan::default();
    let decision = alone.unwrap_or_else(|| {
        let composed;
        (composed, plan.notes) = compose::compose(voices);
        Arc::new(composed)
    });
    let mut planner = Planner { decision: &decision, voices, grants, snapshot, plan };
    for voice in &voices.all {
        let problems = voice.answer.iter().flat_map(|answer| &answer.problems);
        let policies = voices.shown(std::slice::from_ref(voice.name));
        planner
            .plan
            .notes
            .extend(problems.map(|it| Note::new(Reason::PolicyProblem, it).of(policies)));
    }
    // Accounts are what pods wait for, so only the Secrets that they name go before them.
    ServiceAccount::plan(&mut planner);
    RoleBinding::plan(&mut planner);
    SecretCopy::plan(&mut planner);
    let mut plan = planner.plan;
    plan.changes.sort_by_key(|change| !change.creates_copy());
    plan.notes.sort_by_key(|note| note.reason);
    (decision, plan)
}

impl Outcome {
    /// The policies that serve the namespace.
    pub fn in_scope_of(&self) -> impl Iterator<Item = &PolicyName> {
        let answers = self.answers.iter().flatten();
        answers
            .filter(|it| it.decision.as_ref().is_ok_and(|it| it.in_scope()))
            .map(|it| &it.question.policy)
    }

    pub fn in_scope(&self) -> bool {
        self.in_scope_of().next().is_some()
    }

    pub fn failures(&self) -> impl Iterator<Item = &PolicyError> {
        self.answers.iter().flatten().filter_map(|answer| answer.decision.as_ref().err())
    }

    /// The first answer that is a failure, or else the costliest.
    pub fn worst(&self) -> Option<&Answer> {
        let answers = self.answers.iter().flatten().map(|answer| &**answer);
        answers
            .rev()
            .max_by_key(|answer| answer.decision.as_ref().map_or(u64::MAX, |_| answer.usage.fuel))
    }
}
