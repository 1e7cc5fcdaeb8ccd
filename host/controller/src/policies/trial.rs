//! Runs policies over the cached cluster, and writes nothing.

use crate::caches::Caches;
use crate::loader::Refusal;
use crate::policy_set::{Answer, INLINE_FUEL, Outcome, Policy, PolicySet, Purpose};
use sakeeper_engine::existing;
use sakeeper_engine::holds::Impact;
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::objects::Snapshot;
use sakeeper_sandbox::PolicyError;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Comparison {
    /// The namespaces in which the plan may come out otherwise than before.
    pub differing: BTreeSet<String>,
    /// Whether the candidate is slow in any namespace.
    pub is_slow: bool,
}

/// Evaluates the candidate and the version before it, and no other policy. A candidate is refused if
/// it fails where that version does not.
pub async fn compare(
    set: &PolicySet,
    candidate: &Policy,
    earlier: Option<&Policy>,
    caches: &Caches,
) -> Result<Comparison, Refusal> {
    let mut comparison = Comparison::default();
    let plans_as_before = earlier.is_some_and(|earlier| earlier.plans_like(candidate));
    for namespace in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let snapshot = caches.snapshot(&namespace);
        let Some(new) = ask_alone(set, Some(candidate), snapshot.as_ref()).await else {
            comparison.differing.insert(namespace);
            continue;
        };
        comparison.is_slow |= new.usage.fuel > INLINE_FUEL;
        let mut old = None;
        if plans_as_before || new.decision.is_err() {
            old = ask_alone(set, earlier, snapshot.as_ref()).await;
        }
        if let Err(error) = new.decision.clone() {
            if new.is_host_fault() {
                return Err(error.into());
            }
            if old.as_ref().is_some_and(|old| old.decision.is_ok()) {
                return Err(Refusal::Trial { namespace, error });
            }
        }
        if !plans_as_before || old.is_none_or(|old| !have_the_same_effect(&old, &new)) {
            comparison.differing.insert(namespace);
        }
    }
    Ok(comparison)
}

pub(super) async fn ask_alone(
    set: &PolicySet,
    policy: Option<&Policy>,
    snapshot: Option<&Snapshot>,
) -> Option<Arc<Answer>> {
    let accounts_of_others = existing::recorded_for_others(&policy?.name, snapshot?);
    set.ask(policy?, snapshot?, &accounts_of_others, &[], Purpose::Preview).await
}

fn have_the_same_effect(old: &Answer, new: &Answer) -> bool {
    match (&old.decision, &new.decision) {
        (Ok(old), Ok(new)) => old.without_reasons() == new.without_reasons(),
        (old, new) => old == new,
    }
}

/// What a new version of one policy would remove or overwrite in these namespaces, beyond what is due
/// under the `earlier` set. The other policies keep what they had where they are slow.
pub async fn impact_of_version(
    next: &PolicySet,
    earlier: &PolicySet,
    policy: &str,
    namespaces: &BTreeSet<String>,
    caches: &Caches,
) -> Impact {
    let purpose = Purpose::Count { awaited: Some(policy) };
    let mut impact = Impact::default();
    for name in namespaces {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(name).filter(Snapshot::has_anything_to_lose) else {
            continue;
        };
        let mut known = Vec::new();
        let plan = run_for_a_count(next, &snapshot, &mut known, purpose).await.plan;
        if plan.has_counted_changes() {
            let due = run_for_a_count(earlier, &snapshot, &mut known, purpose).await.plan;
            impact.add_new(name, &plan, &due);
        }
    }
    impact
}

/// All that is due for each policy. One that is slow anywhere is left out, unless it is `awaited`.
pub async fn all_that_is_due(
    set: &PolicySet,
    awaited: Option<&str>,
    caches: &Caches,
) -> BTreeMap<PolicyName, Impact> {
    let mut impacts: BTreeMap<PolicyName, Impact> =
        set.names().into_iter().map(|name| (name, Impact::default())).collect();
    for name in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&name).filter(Snapshot::has_anything_to_lose) else {
            continue;
        };
        let purpose = Purpose::Count { awaited };
        let outcome = run_for_a_count(set, &snapshot, &mut Vec::new(), purpose).await;
        impacts.retain(|policy, _| !outcome.late.contains(policy));
        for (policy, impact) in &mut impacts {
            impact.add_due(&name, &outcome.plan, policy);
        }
    }
    impacts
}

/// The same for one policy, however slow it is.
pub async fn all_that_is_due_for(set: &PolicySet, policy: &PolicyName, caches: &Caches) -> Impact {
    all_that_is_due(set, Some(policy), caches).await.remove(policy).unwrap_or_default()
}

/// Waits until the policies' inputs can be read, or their removals would go uncounted.
async fn run_for_a_count(
    set: &PolicySet,
    snapshot: &Snapshot,
    known: &mut Vec<Arc<Answer>>,
    purpose: Purpose<'_>,
) -> Outcome {
    loop {
        let outcome = set.run(snapshot, known, purpose).await;
        let unread = outcome.failures().find(|error| matches!(error, PolicyError::NoInput(_)));
        let Some(error) = unread else { return outcome };
        tracing::warn!(namespace = %snapshot.name(), "{error}; retrying");
        known.clear();
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
