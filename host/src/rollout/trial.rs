//! Runs policies over the cached cluster, and writes nothing.

use super::{Active, Impact, Patience};
use crate::cluster::Caches;
use crate::document::Spec;
use crate::engine::{Answer, INLINE_FUEL, Member, Question};
use crate::kinds::{ServiceAccount, Snapshot};
use crate::model::PolicyName;
use crate::model::ownership::Item;
use crate::modules::Refusal;
use crate::sandbox::Urgency::Routine;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// A count goes through the namespaces one by one, so it can wait only a little in each.
const PATIENCE: Duration = Duration::from_millis(10);

async fn ask(question: Question) -> Arc<Answer> {
    match question.ask_briefly() {
        Some(answer) => answer,
        None => question.ask_elsewhere(Routine).await,
    }
}

/// Refuses a candidate that fails where the incumbent does not.
async fn judge(
    namespace: &str,
    candidate: &Answer,
    incumbent: Option<Question>,
) -> Result<(), Refusal> {
    match (candidate.decision.as_ref().err().cloned(), incumbent) {
        (Some(error), _) if !error.is_guest_fault() => Err(error.into()),
        (Some(error), Some(question)) if ask(question.clone()).await.decision.is_ok() => {
            Err(Refusal::Trial { namespace: namespace.into(), error })
        }
        _ => Ok(()),
    }
}

/// Evaluates the candidate, and no other policy. Returns the namespaces in which it answers
/// otherwise than before, and whether it is slow in any.
pub async fn compare(
    set: &Active,
    candidate: &Member,
    incumbent: Option<&Member>,
    caches: &Caches,
) -> Result<(BTreeSet<String>, bool), Refusal> {
    let (mut changed, mut is_slow) = (BTreeSet::new(), false);
    // All that a plan depends on beside the answer.
    let standing = |member: &Member| {
        let Spec { prune, priority, max_removals, release_hold, .. } = &*member.spec;
        (
            *prune,
            *priority,
            *max_removals,
            release_hold.clone(),
            member.owner(),
            member.guest.is_some(),
        )
    };
    let stands_as_before = incumbent.is_some_and(|it| standing(it) == standing(candidate));
    for name in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let snapshot = caches.snapshot(&name);
        let question = |member: &Member| {
            let snapshot = snapshot.as_ref()?;
            set.engine.question(member, snapshot, &made_for_others(snapshot, member))
        };
        let (Some(new), old) = (question(candidate), incumbent.and_then(question)) else {
            changed.insert(name);
            continue;
        };
        let new = ask(new).await;
        is_slow |= new.usage.fuel > INLINE_FUEL;
        judge(&name, &new, old.clone()).await?;
        let effect = |answer: &Answer| {
            answer.decision.as_ref().map(|it| it.without_reasons()).map_err(Clone::clone)
        };
        match old.filter(|_| stands_as_before) {
            Some(old) if effect(&*ask(old.clone()).await) == effect(&new) => {}
            _ => _ = changed.insert(name),
        }
    }
    Ok((changed, is_slow))
}

/// The accounts that other policies may want created, as far as the namespace shows.
fn made_for_others<'a>(snapshot: &'a Snapshot, member: &Member) -> BTreeSet<&'a String> {
    let is_for_others = |account: &&Arc<ServiceAccount>| {
        let record = account.fields.ownership.as_ref().filter(|record| record.created);
        record.is_some_and(|record| {
            record.owners(Item::Created).iter().any(|owner| owner.name != member.name)
        })
    };
    snapshot.all::<ServiceAccount>().iter().filter(is_for_others).map(|it| &it.meta.name).collect()
}

/// What a new version of one policy would remove or overwrite in these namespaces, beyond what is due
/// under the `earlier` set. The other policies keep what they had where they are slow.
pub async fn impact_of_version(
    next: &Active,
    earlier: &Active,
    policy: &str,
    namespaces: &BTreeSet<String>,
    caches: &Caches,
) -> Impact {
    let patience = Patience { usual: PATIENCE, except_for: Some(policy), late: None };
    let mut impact = Impact::default();
    for name in namespaces {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(name).filter(Snapshot::has_anything_to_lose) else {
            continue;
        };
        let mut known = Vec::new();
        let plan = next.run(&snapshot, &mut known, patience).await.outcome.plan;
        if plan.has_counted_changes() {
            let due = earlier.run(&snapshot, &mut known, patience).await.outcome.plan;
            impact.add_new(name, &plan, &due);
        }
    }
    impact
}

/// All that is due for each policy. One that is slow anywhere is left out, unless it is `awaited`.
pub async fn all_that_is_due(
    set: &Active,
    awaited: Option<&str>,
    caches: &Caches,
) -> BTreeMap<PolicyName, Impact> {
    let patience = Patience { usual: PATIENCE, except_for: awaited, late: None };
    let members = set.engine.members();
    let mut impacts =
        BTreeMap::from_iter(members.iter().map(|member| (member.name.clone(), Impact::default())));
    for name in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&name).filter(Snapshot::has_anything_to_lose) else {
            continue;
        };
        let run = set.run(&snapshot, &mut Vec::new(), patience).await;
        impacts.retain(|policy, _| !run.late.contains(policy));
        for member in members {
            if let Some(impact) = impacts.get_mut(&member.name) {
                impact.add_due(&name, &run.outcome.plan, member);
            }
        }
    }
    impacts
}
