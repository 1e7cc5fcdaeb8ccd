//! What `maxRemovals` keeps waiting. After a restart a held version is counted again, with what its
//! status says, and a held deletion is found by the mark in its account's record.

mod admission;
mod speed_limit;

pub use admission::{Admission, History, Impact};

use crate::engine::{Engine, Outcome};
use crate::kinds::{Action, Change, DeletionState, Snapshot};
use crate::model::{Hold, HoldKind, PolicyName};
use speed_limit::SpeedLimit;
use std::collections::{BTreeMap, HashSet};

#[derive(Default)]
pub struct Holds {
    /// Only the leader counts a first version, since only it sees such a hold shrink.
    pub is_leading: bool,
    policies: BTreeMap<PolicyName, PolicyHolds>,
}

#[derive(Default)]
pub struct PolicyHolds {
    /// How much of the version that is serving is let in.
    pub serving: Standing,
    /// A later version that is held whole.
    pub candidate: Option<Hold>,
    /// The ID of the version that served before this one.
    pub previous: Option<String>,
    /// The UIDs of the accounts whose deletion is held, by namespace.
    accounts: BTreeMap<String, Vec<String>>,
    /// What their marks say. Its count is not kept up.
    deletions: Option<Hold>,
    /// The UIDs of those whose deletion was released.
    released: HashSet<String>,
    limit: SpeedLimit,
}

#[derive(Default)]
pub enum Standing {
    /// No earlier version is known, and this replica has not counted what is due.
    #[default]
    Uncounted,
    /// That count is under way. Until it ends, the policy is held in every namespace.
    Counting,
    /// It is held in the namespaces that were counted, for as long as anything is due there.
    Held(Hold, Impact),
    Admitted,
}

impl Holds {
    pub fn of(&mut self, policy: &PolicyName) -> &mut PolicyHolds {
        self.policies.entry(policy.clone()).or_default()
    }

    pub fn all(&self) -> Vec<(PolicyName, Hold)> {
        self.policies
            .iter()
            .filter_map(|(name, holds)| Some((name.clone(), holds.hold()?)))
            .collect()
    }

    pub fn remove(&mut self, policy: &PolicyName) {
        self.policies.remove(policy);
    }

    /// Forgets what only a leader keeps up to date.
    pub fn step_down(&mut self) {
        self.is_leading = false;
        for holds in self.policies.values_mut() {
            holds.accounts.clear();
            if !matches!(holds.serving, Standing::Admitted) {
                holds.serving = Standing::Uncounted;
            }
        }
    }

    pub fn forget(&mut self, namespace: &str) {
        for holds in self.policies.values_mut() {
            holds.accounts.remove(namespace);
            holds.recount(namespace, 0);
        }
    }

    /// Takes out of one namespace's plan what must wait, and returns that.
    pub fn withhold(
        &mut self,
        engine: &Engine,
        snapshot: &Snapshot,
        outcome: &mut Outcome,
    ) -> Vec<Change> {
        let mut held = self.withhold_first_versions(engine, snapshot, outcome);
        let namespace = snapshot.name();
        for holds in self.policies.values_mut() {
            holds.accounts.remove(namespace);
        }
        for mut change in std::mem::take(&mut outcome.plan.changes) {
            let Some(policy) = change.deletion.as_ref().map(|deletion| deletion.policy.clone())
            else {
                outcome.plan.changes.push(change);
                continue;
            };
            if self.of(&policy).may_delete(namespace, &change) {
                outcome.plan.changes.push(change);
            } else {
                outcome
                    .plan
                    .changes
                    .extend(change.deletion.take().and_then(|deletion| deletion.instead));
                held.push(change);
            }
        }
        held
    }

    fn withhold_first_versions(
        &mut self,
        engine: &Engine,
        snapshot: &Snapshot,
        outcome: &mut Outcome,
    ) -> Vec<Change> {
        let (namespace, mut holding) = (snapshot.name(), Vec::new());
        for (member, answer) in engine.members().iter().zip(&outcome.answers) {
            let Some(holds) =
                self.policies.get_mut(&member.name).filter(|holds| holds.is_held_in(namespace))
            else {
                continue;
            };
            holding.push(member.name.clone());
            // With no answer nothing is due, but that may not last.
            if member.is_withdrawn || answer.as_ref().is_some_and(|answer| answer.decision.is_ok())
            {
                let due = outcome
                    .plan
                    .changes
                    .iter()
                    .filter(|change| change.counts_for.contains(&member.name));
                holds.recount(namespace, due.count());
            }
        }
        let must_wait =
            |change: &&Change| change.counts_for.iter().any(|policy| holding.contains(policy));
        let held = Vec::from_iter(outcome.plan.changes.iter().filter(must_wait).cloned());
        if !held.is_empty() {
            *outcome = engine.outcome(snapshot, std::mem::take(&mut outcome.answers), &holding);
        }
        held
    }
}

impl PolicyHolds {
    /// Of several, the one to release first.
    pub fn hold(&self) -> Option<Hold> {
        if let Standing::Held(hold, impact) = &self.serving {
            return Some(Hold { objects: impact.count(), ..hold.clone() });
        }
        let objects = self.accounts.values().map(Vec::len).sum();
        if self.candidate.is_some() || objects == 0 {
            return self.candidate.clone();
        }
        Some(Hold { objects, ..self.deletions.clone()? })
    }

    /// Starts on a version that is to serve. Only a first version serves while it is held.
    pub fn start(&mut self, admission: Admission, impact: Impact) {
        self.serving = match admission {
            Admission::Allowed => Standing::Admitted,
            Admission::Released => {
                self.released.extend(impact.deletions);
                Standing::Admitted
            }
            Admission::Held(hold) => Standing::Held(hold, impact),
        };
    }

    /// Releases a first version or deletions, if the ID is theirs. Returns the namespaces to revisit.
    pub fn release(&mut self, id: &str) -> Vec<String> {
        match std::mem::take(&mut self.serving) {
            Standing::Held(hold, impact) if hold.id == id => {
                let namespaces = impact.objects.keys().cloned().collect();
                self.start(Admission::Released, impact);
                return namespaces;
            }
            other => self.serving = other,
        }
        if self.deletions.as_ref().is_none_or(|hold| hold.id != id) {
            return Vec::new();
        }
        let accounts = std::mem::take(&mut self.accounts);
        self.released.extend(accounts.values().flatten().cloned());
        accounts.into_keys().collect()
    }

    fn is_held_in(&self, namespace: &str) -> bool {
        match &self.serving {
            Standing::Counting => true,
            Standing::Held(_, impact) => impact.objects.contains_key(namespace),
            Standing::Uncounted | Standing::Admitted => false,
        }
    }

    fn recount(&mut self, namespace: &str, objects: usize) {
        let Standing::Held(_, impact) = &mut self.serving else { return };
        match objects {
            0 => impact.objects.remove(namespace),
            _ => impact.objects.insert(namespace.to_owned(), objects),
        };
        if impact.objects.is_empty() {
            self.serving = Standing::Admitted;
        }
    }

    /// If not, the account is noted as held.
    fn may_delete(&mut self, namespace: &str, change: &Change) -> bool {
        let (Some(deletion), Action::Delete(account)) = (&change.deletion, &change.action) else {
            return true;
        };
        let max_removals = deletion.mark.max_removals;
        let may = deletion.state == DeletionState::Released
            || self.released.contains(&account.uid)
            || (deletion.state == DeletionState::Due
                && self.limit.admit(namespace, &account.uid, max_removals));
        if !may {
            self.accounts.entry(namespace.to_owned()).or_default().push(account.uid.clone());
            let id = deletion.mark.id.clone();
            self.deletions = Some(Hold { kind: HoldKind::Deletions, id, objects: 0, max_removals });
        }
        may
    }
}
