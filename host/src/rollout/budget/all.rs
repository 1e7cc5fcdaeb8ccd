//! The budgets of all the policies. A removal goes ahead only if none that it counts against holds it.

use super::{Bound, Budget, Entry, Hold, Surveys, survey};
use crate::document::status::Status;
use crate::engine::{Engine, Outcome};
use crate::kinds::{Change, Snapshot};
use crate::model::{Note, PolicyName, Reason};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Budgets(BTreeMap<PolicyName, Budget>);

impl Budgets {
    pub fn of(&mut self, policy: &PolicyName) -> &mut Budget {
        self.0.entry(policy.clone()).or_default()
    }

    pub fn holds(&self) -> Vec<(PolicyName, Hold)> {
        self.0.iter().filter_map(|(name, budget)| Some((name.clone(), budget.hold()?))).collect()
    }

    /// Grows with each deletion of an account, which should be saved before it is made.
    pub fn revision(&self) -> u64 {
        self.0.values().map(Budget::revision).sum()
    }

    /// Starts anew for the policy that changed, and for any other that must remove things because
    /// of that. Returns the namespaces to revisit.
    pub fn begin(&mut self, engine: &Engine, changed: &str, mut surveys: Surveys) -> Vec<String> {
        let gone = Vec::from_iter(self.0.extract_if(.., |name, _| engine.member(name).is_none()));
        // A policy that is alone is the same one under another name.
        for (member, (_, budget)) in engine.members().iter().zip(gone).filter(|_| !engine.is_set) {
            self.0.insert(member.name.clone(), budget);
        }
        let mut affected = Vec::new();
        for member in engine.members() {
            let mut survey = surveys.take(&member.name);
            let budget = self.of(&member.name);
            if *member.name == *changed || !survey.found.is_empty() {
                let is_unchanged = |name: &&String| {
                    surveys.only.as_ref().is_some_and(|only| !only.contains(*name))
                };
                survey.revisited.extend(budget.books.keys().filter(is_unchanged).cloned());
                affected.extend(budget.begin(&member.spec, survey));
            }
        }
        affected
    }

    /// Starts where the statuses leave off. For a policy with none, a start counts as a change.
    pub fn resume(
        &mut self,
        engine: &Engine,
        statuses: &BTreeMap<PolicyName, Status>,
        mut surveys: Surveys,
    ) {
        for member in engine.members() {
            let (survey, budget) = (surveys.take(&member.name), self.of(&member.name));
            match statuses.get(&member.name) {
                Some(status) => budget.resume(status, &member.spec, survey),
                None => drop(budget.begin(&member.spec, survey)),
            }
        }
    }

    /// Forgets a namespace that is gone.
    pub fn forget(&mut self, namespace: &str) {
        self.0.values_mut().for_each(|budget| budget.book(namespace, &Default::default()));
    }

    /// Takes out of one namespace's plan the removals that must wait, and returns them.
    pub fn withhold(
        &mut self,
        engine: &Engine,
        snapshot: &Snapshot,
        outcome: &mut Outcome,
    ) -> Vec<Change> {
        let (namespace, plan) = (snapshot.name(), &mut outcome.plan);
        let mut found = survey::removals(namespace, plan);
        for (name, budget) in &mut self.0 {
            budget.book(namespace, &found.remove(name).unwrap_or_default());
        }
        let (mut held, mut shared) = (Vec::new(), Vec::new());
        for mut change in std::mem::take(&mut plan.changes) {
            let bound =
                |payer: &PolicyName| match self.0.get(payer)?.entry(namespace, &change.object)? {
                    Entry::Held(bound, _) if change.removes => Some((payer.clone(), bound)),
                    _ => None,
                };
            let (holders, bounds): (Vec<_>, Vec<_>) =
                change.payers.iter().filter_map(bound).unzip();
            if holders.is_empty() {
                plan.changes.push(change);
                continue;
            }
            let text = format!("maxRemovals holds the {} of {}", change.verb(), change.object);
            plan.notes.push(Note::new(Reason::RemovalHeld, text).of(if engine.is_set {
                &holders
            } else {
                &[]
            }));
            // Only the deletion is beyond undoing, so the access itself still goes.
            let meanwhile = change.meanwhile.take().filter(|_| !bounds.contains(&Bound::OneChange));
            let is_shared = holders.len() < change.payers.len() && meanwhile.is_none();
            shared.extend(
                holders.into_iter().filter(|_| is_shared).map(|it| (it, change.object.clone())),
            );
            plan.changes.extend(meanwhile.map(|change| *change));
            let (adding, removing) = change.split();
            plan.changes.extend(adding.filter(|_| !is_shared));
            held.extend(removing);
        }
        // One policy's hold must not keep what another revokes from the same object.
        if !shared.is_empty() {
            let rest = engine.outcome(snapshot, outcome.answers.clone(), &shared).plan.changes;
            let is_shared =
                |change: &Change| shared.iter().any(|(_, object)| *object == change.object);
            plan.changes.extend(rest.into_iter().filter(is_shared));
        }
        held
    }
}
