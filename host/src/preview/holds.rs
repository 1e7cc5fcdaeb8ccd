//! What a controller would hold, by the same count as its own.
//!
//! A new version that removes 60 bindings under `maxRemovals: 50` is held whole. The preview then
//! shows what the earlier version would do as due, and the rest of the new one's plan as held.

use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::{Outcome, PolicySet};
use sakeeper_controller::policy_source::{Statuses, earlier_version, history_of};
use sakeeper_engine::holds::{Admission, Hold, HoldKind, Impact, PolicyHolds, SpeedLimits};
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::objects::{Change, Snapshot};
use std::collections::BTreeMap;

pub struct PredictedHolds {
    /// The set that would serve. It has the earlier version in place of any that is held whole.
    serving: PolicySet,
    policies: BTreeMap<PolicyName, PolicyHolds>,
    limits: SpeedLimits,
}

impl PredictedHolds {
    /// `outcomes` are those of `set`, one for each snapshot.
    pub async fn count(
        set: &PolicySet,
        statuses: &Statuses,
        snapshots: &[Snapshot],
        outcomes: &[Outcome],
        loader: &Loader,
    ) -> Self {
        let mut serving = set.clone();
        let mut policies: BTreeMap<PolicyName, PolicyHolds> = BTreeMap::new();
        for policy in set.policies() {
            let holds = policies.entry(policy.name.clone()).or_default();
            let status = statuses.get(&policy.name).cloned().unwrap_or_default();
            let history = history_of(&status);
            if !policy.can_answer() || history.has_admitted(&policy.id) {
                continue;
            }
            if let Some(earlier) = earlier_version(policy, &status, loader).await {
                let impact = impact_since(&set.with(earlier.clone()), snapshots, outcomes).await;
                match policy.judge(&history, &impact, HoldKind::Version) {
                    Admission::Held(hold) => {
                        holds.candidate = Some(hold);
                        serving.insert(earlier);
                    }
                    admission => holds.start(admission, impact),
                }
            } else {
                let impact = all_that_is_due(&policy.name, snapshots, outcomes);
                let admission = policy.judge(&history, &impact, HoldKind::FirstVersion);
                holds.start(admission, impact);
            }
            serving.withholdings.insert(policy.name.clone(), holds.withholding());
        }
        Self { serving, policies, limits: SpeedLimits::new() }
    }

    /// Leaves in the outcome what a controller would write now, and returns the other changes.
    pub async fn withhold(&mut self, snapshot: &Snapshot, outcome: &mut Outcome) -> Vec<Change> {
        let is_any_held_whole = self.policies.values().any(|holds| holds.candidate.is_some());
        if !is_any_held_whole {
            return self.withhold_from_serving(snapshot, outcome);
        }
        let mut due = self.serving.preview(snapshot).await;
        let mut held = std::mem::take(&mut outcome.plan.changes);
        held.retain(|change| !due.plan.changes.iter().any(|other| other.is_like(change)));
        held.extend(self.withhold_from_serving(snapshot, &mut due));
        outcome.plan.changes = due.plan.changes;
        held
    }

    fn withhold_from_serving(&mut self, snapshot: &Snapshot, outcome: &mut Outcome) -> Vec<Change> {
        let (held, withheld) = self.serving.withhold(snapshot, outcome, &mut self.limits);
        for (name, holds) in &mut self.policies {
            holds.record(name, snapshot.name(), &withheld);
        }
        held
    }

    /// It is complete once every namespace has been through [`Self::withhold`].
    pub fn all(&self) -> BTreeMap<PolicyName, Hold> {
        let policies = self.policies.iter();
        policies.filter_map(|(name, holds)| Some((name.clone(), holds.hold()?))).collect()
    }
}

/// What the outcomes remove or overwrite, beyond what is due under the `earlier` set.
async fn impact_since(earlier: &PolicySet, snapshots: &[Snapshot], outcomes: &[Outcome]) -> Impact {
    let mut impact = Impact::default();
    for (snapshot, outcome) in snapshots.iter().zip(outcomes) {
        if outcome.plan.has_counted_changes() {
            let due = earlier.preview(snapshot).await;
            impact.add_new(snapshot.name(), &outcome.plan, &due.plan);
        }
    }
    impact
}

fn all_that_is_due(policy: &PolicyName, snapshots: &[Snapshot], outcomes: &[Outcome]) -> Impact {
    let mut impact = Impact::default();
    for (snapshot, outcome) in snapshots.iter().zip(outcomes) {
        impact.add_due(snapshot.name(), &outcome.plan, policy);
    }
    impact
}
