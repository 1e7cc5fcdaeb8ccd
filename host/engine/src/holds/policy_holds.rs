//! What is held of one policy, over all namespaces.

use super::{Admission, HeldIn, Hold, HoldKind, Impact, Withheld, Withholding};
use crate::model::PolicyName;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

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
    released: Arc<HashSet<String>>,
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

impl PolicyHolds {
    /// Of several, the one to release first.
    pub fn hold(&self) -> Option<Hold> {
        if let Standing::Held(hold, impact) = &self.serving {
            return Some(Hold { objects: impact.count(), ..hold.clone() });
        }
        if self.candidate.is_some() || self.accounts.is_empty() {
            return self.candidate.clone();
        }
        let objects = self.accounts.values().map(Vec::len).sum();
        Some(Hold { objects, ..self.deletions.clone()? })
    }

    /// Whether all of the version that is serving is let in.
    pub fn is_admitted(&self) -> bool {
        matches!(self.serving, Standing::Admitted)
    }

    pub fn is_held_in(&self, namespace: &str) -> bool {
        match &self.serving {
            Standing::Counting => true,
            Standing::Held(_, impact) => impact.objects.contains_key(namespace),
            Standing::Uncounted | Standing::Admitted => false,
        }
    }

    pub fn withholding(&self) -> Withholding {
        let held_in = match &self.serving {
            Standing::Counting => HeldIn::Everywhere,
            Standing::Held(_, impact) => {
                HeldIn::Namespaces(Arc::new(impact.objects.keys().cloned().collect()))
            }
            Standing::Uncounted | Standing::Admitted => HeldIn::Nowhere,
        };
        Withholding { held_in, released_accounts: self.released.clone() }
    }

    /// Starts on a version that is to serve. Only a first version serves while it is held.
    pub fn start(&mut self, admission: Admission, mut impact: Impact) {
        self.serving = match admission {
            Admission::Allowed => Standing::Admitted,
            Admission::Released => {
                Arc::make_mut(&mut self.released).extend(impact.deletions);
                Standing::Admitted
            }
            Admission::Held(hold) => {
                let outliers = impact.outliers(hold.max_removals);
                if !outliers.is_empty() {
                    impact.objects = outliers;
                }
                Standing::Held(hold, impact)
            }
        };
    }

    pub fn namespaces_with_held_accounts(&self) -> impl Iterator<Item = &String> {
        self.accounts.keys()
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
        Arc::make_mut(&mut self.released).extend(accounts.values().flatten().cloned());
        accounts.into_keys().collect()
    }

    /// Takes in what a reconcile held of this policy. Says whether the [`Withholding`] has changed.
    pub fn record(&mut self, policy: &PolicyName, namespace: &str, withheld: &Withheld) -> bool {
        self.accounts.remove(namespace);
        for account in withheld.accounts.iter().filter(|account| account.policy == *policy) {
            self.accounts.entry(namespace.to_owned()).or_default().push(account.uid.clone());
            self.deletions = Some(Hold {
                kind: HoldKind::Deletions,
                id: account.mark.id.clone(),
                objects: 0,
                max_removals: account.mark.max_removals,
            });
        }
        match withheld.due.iter().find(|(name, _)| name == policy) {
            Some((_, objects)) => self.recount(namespace, *objects),
            None => false,
        }
    }

    /// For a namespace that is gone. Says whether the [`Withholding`] has changed.
    pub fn forget(&mut self, namespace: &str) -> bool {
        self.accounts.remove(namespace);
        self.recount(namespace, 0)
    }

    /// Forgets what only a leader keeps up to date.
    pub fn step_down(&mut self) {
        self.accounts.clear();
        if !self.is_admitted() {
            self.serving = Standing::Uncounted;
        }
    }

    /// Says whether the namespace has left the hold.
    fn recount(&mut self, namespace: &str, objects: usize) -> bool {
        let Standing::Held(_, impact) = &mut self.serving else { return false };
        let Some(count) = impact.objects.get_mut(namespace) else { return false };
        if objects > 0 {
            *count = objects;
            return false;
        }
        impact.objects.remove(namespace);
        if impact.objects.is_empty() {
            self.serving = Standing::Admitted;
        }
        true
    }
}
