//! The gauges about policies. They are set when they are read, so that a policy which has left
//! leaves no series behind.

use crate::metrics::Metrics;
use crate::policies::{Overview, PolicyOverview};
use crate::policy_set::{Policy, PolicySet};

pub fn measure(set: &PolicySet, overview: &Overview, metrics: &Metrics) {
    let loaded = set.policies().iter().filter(|policy| policy.can_answer()).count();
    metrics.policies_loaded.set(if set.is_serving { loaded as i64 } else { 0 });
    metrics.policy_refused.set(overview.is_any_refused().into());
    metrics.in_scope.set(overview.counts.in_scope as i64);
    metrics.failing.set(overview.counts.failing as i64);
    metrics.leftovers.set(overview.counts.leftovers as i64);
    metrics.held_removals.set(overview.held_objects() as i64);
    metrics.missing_sources.set(overview.missing_sources as i64);

    metrics.policy.clear();
    metrics.policy_ready.clear();
    metrics.policy_in_scope.clear();
    metrics.policy_failing.clear();
    metrics.policy_held.clear();
    for policy in set.policies() {
        if let Some(standing) = overview.policies.get(&policy.name) {
            measure_one(policy, standing, metrics);
        }
    }
}

fn measure_one(policy: &Policy, standing: &PolicyOverview, metrics: &Metrics) {
    let labels = [("policy", label_value(&policy.name))];
    let is_ready = policy.can_answer() && !standing.is_refused();
    let held = standing.hold.as_ref().map_or(0, |hold| hold.objects);
    metrics.policy_ready.get_or_create(&labels).set(is_ready.into());
    metrics.policy_in_scope.get_or_create(&labels).set(standing.counts.in_scope as i64);
    metrics.policy_failing.get_or_create(&labels).set(standing.counts.failing as i64);
    metrics.policy_held.get_or_create(&labels).set(held as i64);
    if let Some(guest) = policy.guest() {
        let labels = [
            ("digest", guest.module.digest.clone()),
            ("name", label_value(&guest.description.name)),
            ("version", label_value(&guest.description.version)),
            ("policy", label_value(&policy.name)),
        ];
        metrics.policy.get_or_create(&labels).set(1);
    }
}

/// The metrics library does not escape label values, and these come from guests and files.
fn label_value(text: &str) -> String {
    text.replace(['"', '\\', '\n'], "_").chars().take(253).collect()
}
