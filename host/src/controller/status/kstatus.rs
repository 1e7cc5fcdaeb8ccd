//! The conditions by which Flux and `kubectl wait` judge a resource.

use super::content::set;
use crate::document::status::Status;
use crate::model::{Hold, HoldKind};
use crate::modules::Refusal;
use crate::rollout::Verdict;

pub fn judge(
    status: &mut Status,
    name: &str,
    verdict: &Verdict,
    hold: Option<&Hold>,
    unswept: Option<usize>,
) {
    // A restart sweeps again, but that is no rollout.
    let was_ready = status.observed_generation == verdict.generation
        && status.condition("Ready").is_some_and(|ready| ready.status == "True");
    let held = |hold: &Hold| Some(("Stalled", "False", "Held", hold.message(Ok(name))));
    let abnormal = match (&verdict.refusal, hold) {
        (Some(Refusal::Held(hold)), _) => held(hold),
        (Some(refusal), _) => Some(("Stalled", "False", refusal.reason(), refusal.to_string())),
        (None, Some(hold)) if hold.kind == HoldKind::FirstVersion => held(hold),
        _ if was_ready || unswept == Some(0) => None,
        _ => Some((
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
