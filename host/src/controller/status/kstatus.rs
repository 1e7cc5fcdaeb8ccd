//! The conditions by which Flux and `kubectl wait` judge a resource.

use super::content::set;
use crate::document::status::Status;
use crate::rollout::{Rollout, Verdict};

/// How many namespaces have yet to get the policy as it is. `None` before the first sweep starts.
pub fn unswept(policy: &str, rollout: &Rollout) -> Option<usize> {
    Some(rollout.ledger.unswept()? + rollout.serving.unswept(policy))
}

pub fn judge(status: &mut Status, verdict: &Verdict, unswept: Option<usize>) {
    // A restart sweeps again, but that is no rollout.
    let was_ready = status.observed_generation == verdict.generation
        && status.condition("Ready").is_some_and(|ready| ready.status == "True");
    let abnormal = match &verdict.refusal {
        Some(refusal) => Some(("Stalled", "False", refusal.reason(), refusal.to_string())),
        None if was_ready || unswept == Some(0) => None,
        None => Some((
            "Reconciling",
            "Unknown",
            "Accepted",
            "the policy is reaching its namespaces".into(),
        )),
    };
    let is_over = |name: &str| {
        ["Stalled", "Reconciling"].contains(&name)
            && abnormal.as_ref().is_none_or(|it| it.0 != name)
    };
    status.conditions.retain(|condition| !is_over(&condition.type_));
    match abnormal {
        Some((name, ready, reason, message)) => {
            set(status, "Ready", ready, reason, message.clone());
            set(status, name, "True", reason, message);
        }
        None => set(status, "Ready", "True", "Accepted", "the policy is active".to_owned()),
    }
    status.observed_generation = verdict.generation;
}
