//! Runs policies over the cached cluster, and writes nothing.

use super::{Active, Patience, Surveys};
use crate::cluster::Caches;
use crate::engine::{Answer, INLINE_FUEL, Member, Question};
use crate::kinds::{ServiceAccount, Snapshot};
use crate::ledger::{Ledger, Report};
use crate::model::ownership::Item;
use crate::modules::Refusal;
use crate::sandbox::Urgency::Routine;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// A survey goes through the namespaces one by one, so it can wait only a little in each.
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

/// For a policy that is alone. Returns what it would remove, and the namespaces for which its
/// result differs from how they stand.
pub async fn alone(
    next: &Active,
    incumbent: &Member,
    caches: &Caches,
    ledger: &Ledger,
) -> Result<(Surveys, Vec<String>), Refusal> {
    let (mut surveys, mut affected) = (Surveys::default(), Vec::new());
    for name in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&name) else {
            surveys.unseen.insert(name);
            continue;
        };
        let outcome = next.engine.run_async(&snapshot, Routine).await;
        if let Some(answer) = outcome.worst().filter(|answer| answer.decision.is_err()) {
            judge(&name, answer, next.engine.question(incumbent, &snapshot, &BTreeSet::new()))
                .await?;
        }
        surveys.add(&name, &outcome.plan);
        let report = Report::new(outcome.in_scope_of().cloned().collect(), outcome.plan.notes);
        if !outcome.plan.changes.is_empty() || report != ledger.report(&name) {
            affected.push(name);
        }
    }
    Ok((surveys, affected))
}

/// For one of several, of which no other is evaluated. Returns the namespaces in which it answers
/// otherwise than before, and whether it is slow in any.
pub async fn among_others(
    set: &Active,
    candidate: &Member,
    incumbent: Option<&Member>,
    caches: &Caches,
) -> Result<(BTreeSet<String>, bool), Refusal> {
    let (mut changed, mut is_slow) = (BTreeSet::new(), false);
    let standing =
        |member: &Member| (member.spec.prune, member.spec.priority, member.guest.is_some());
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
        record.is_some_and(|it| it.owners(Item::Created) != [member.name.clone()])
    };
    snapshot.all::<ServiceAccount>().iter().filter(is_for_others).map(|it| &it.meta.name).collect()
}

/// What the set would remove. A slow policy's removals count when they come due, unless it is the
/// one that `changed`.
pub async fn survey(
    set: &Active,
    only: Option<&BTreeSet<String>>,
    changed: Option<&str>,
    caches: &Caches,
) -> Surveys {
    let mut surveys = Surveys::default();
    surveys.only = only.cloned();
    let patience = Patience { usual: PATIENCE, except_for: changed, late: None };
    for name in
        only.map_or_else(|| caches.namespaces.buckets(), |only| only.iter().cloned().collect())
    {
        match caches.snapshot(&name) {
            Some(snapshot) if snapshot.has_anything_of_ours => {
                surveys
                    .add(&name, &set.run(&snapshot, &mut Vec::new(), patience).await.outcome.plan);
            }
            Some(_) => {}
            None => _ = surveys.unseen.insert(name),
        }
        tokio::task::yield_now().await;
    }
    surveys
}
