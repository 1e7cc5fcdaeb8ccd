//! Policies, their grants and one namespace's objects in; changes and notes out. It has no client,
//! clock or metrics, and every command, the trial and the webhook go through it.

mod compose;
mod policy;

pub use policy::{Answer, INLINE_FUEL, Member, Policy, Question};
#[cfg(test)]
pub use {compose::compose, policy::authorize};

use crate::kinds::{
    Managed, Peers, Plan, Planner, PolicyResult, Results, RoleBinding, SecretCopy, ServiceAccount,
    Snapshot,
};
use crate::model::ownership::Item;
use crate::model::{AccountInput, Existing, Grants, Note, PolicyName, Protected, Reason, Wanted};
use crate::sandbox::{PolicyError, Urgency};
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

#[derive(Clone)]
pub struct Engine {
    /// By priority, and then by name.
    members: Vec<Member>,
    pub peers: Arc<Peers>,
    pub grants: Arc<Grants>,
}

pub struct Outcome {
    /// What the policies want together.
    pub decision: Arc<Wanted>,
    /// One for each member, if it has one.
    pub answers: Vec<Option<Arc<Answer>>>,
    pub plan: Plan,
}

impl Engine {
    pub fn new(members: Vec<Member>, peers: Peers, grants: Arc<Grants>) -> Self {
        members
            .into_iter()
            .fold(Self { members: Vec::new(), peers: Arc::new(peers), grants }, Self::with)
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn names(&self) -> Vec<PolicyName> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| *member.name == *name)
    }

    /// With this in place of the member of its name.
    pub fn with(mut self, member: Member) -> Self {
        self.members.retain(|other| other.name != member.name);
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
        let has_one_reader = self.members.iter().filter(|member| reads(member)).count() == 1;
        let first = self.members.iter().map(|member| match has_one_reader && reads(member) {
            true => None,
            false => ask(self.question(member, snapshot, &BTreeSet::new())?),
        });
        let first = Vec::from_iter(first);
        let again = |(member, answer): (&Member, &Option<Arc<Answer>>)| {
            if !reads(member) || (answer.is_none() && !has_one_reader) {
                return answer.clone();
            }
            let mut others = self.results(&first, &[]);
            others.all.retain(|other| *other.name() != member.name);
            let question =
                self.question(member, snapshot, &created(&others, &member.name, snapshot))?;
            answer.clone().filter(|answer| answer.question == question).or_else(|| ask(question))
        };
        self.members.iter().zip(&first).map(again).collect()
    }

    fn results<'a>(
        &'a self,
        answers: &'a [Option<Arc<Answer>>],
        held: &[PolicyName],
    ) -> Results<'a> {
        static NOTHING: LazyLock<Wanted> =
            LazyLock::new(|| Wanted::out_of_scope("it is deleted".into()));
        let result = |(member, answer): (&'a Member, &'a Option<Arc<Answer>>)| PolicyResult {
            owner: member.owner(),
            priority: member.spec.priority,
            prune: member.spec.prune,
            max_removals: member.spec.max_removals,
            release_hold: member.spec.release_hold.as_deref(),
            answer: if member.is_withdrawn {
                Some(&NOTHING)
            } else {
                answer.as_ref().and_then(|answer| answer.decision.as_deref().ok())
            },
            is_held: held.contains(&member.name),
            is_withdrawn: member.is_withdrawn,
        };
        Results { all: self.members.iter().zip(answers).map(result).collect(), peers: &self.peers }
    }

    /// Plans for answers that are there already. The `held` policies remove and overwrite nothing.
    pub fn outcome(
        &self,
        snapshot: &Snapshot,
        answers: Vec<Option<Arc<Answer>>>,
        held: &[PolicyName],
    ) -> Outcome {
        let results = self.results(&answers, held);
        let (decision, mut notes) = match &answers[..] {
            // There is nothing to compose, and its reasons need no name before them.
            [Some(only)] if let Ok(decision) = &only.decision => (decision.clone(), Vec::new()),
            _ => compose::compose(&results),
        };
        for answer in answers.iter().flatten() {
            if let Err(error) = &answer.decision {
                let policies = results.shown([&answer.question.policy]);
                notes.push(Note::new(Reason::PolicyFailed, error).of(&policies));
            }
        }
        let mut plan = plan(&decision, &results, &self.grants, snapshot);
        plan.notes.append(&mut notes);
        plan.notes.sort_by_key(|note| note.reason);
        Outcome { decision, answers, plan }
    }
}

/// The accounts that the `others` want created, and those of theirs that stay without their saying so.
fn created<'a>(
    others: &Results<'a>,
    reader: &PolicyName,
    snapshot: &'a Snapshot,
) -> BTreeSet<&'a String> {
    let is_kept = |account: &&Arc<ServiceAccount>| {
        let Some(record) = account.fields.ownership.as_ref().filter(|record| record.created) else {
            return false;
        };
        let mut owners = record.owners(Item::Created);
        let may_be_others = !others.all.is_empty() && owners.is_empty();
        owners.retain(|owner| owner.name != *reader);
        let is_protected =
            |protected: &Protected| !protected.fields_on(&account.meta.name).is_empty();
        (may_be_others || !owners.is_empty())
            && others.retain(&owners, Vec::new(), is_protected).stays
    };
    let kept =
        snapshot.all::<ServiceAccount>().iter().filter(is_kept).map(|account| &account.meta.name);
    let wanted =
        others.all.iter().filter_map(|other| other.answer).flat_map(|answer| &answer.accounts);
    wanted.filter(|account| account.create).map(|account| &account.name).chain(kept).collect()
}

/// The changes that make a namespace what the policies have decided together.
pub fn plan(decision: &Wanted, results: &Results, grants: &Grants, snapshot: &Snapshot) -> Plan {
    let mut planner = Planner { decision, results, grants, snapshot, plan: Plan::default() };
    for policy in &results.all {
        for problem in policy.answer.iter().flat_map(|answer| &answer.problems) {
            let note = Note::new(Reason::PolicyProblem, problem);
            planner.plan.notes.push(note.of(&results.shown([policy.name()])));
        }
    }
    // Accounts are what pods wait for, so only the Secrets that they name go before them.
    ServiceAccount::plan(&mut planner);
    RoleBinding::plan(&mut planner);
    SecretCopy::plan(&mut planner);
    let mut plan = planner.plan;
    plan.changes.sort_by_key(|change| !change.creates_copy());
    plan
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
