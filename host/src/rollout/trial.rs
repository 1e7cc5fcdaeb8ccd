//! Runs a policy over the cached cluster, and writes nothing.

use super::Survey;
use crate::cluster::Caches;
use crate::engine::Engine;
use crate::ledger::{Ledger, Report};
use crate::modules::Refusal;
use crate::sandbox::Urgency::Routine;

/// Returns what the candidate would remove, and the namespaces for which its result differs from
/// how they stand.
pub async fn run(
    candidate: &Engine,
    incumbent: &Engine,
    caches: &Caches,
    ledger: &Ledger,
) -> Result<(Survey, Vec<String>), Refusal> {
    let (mut survey, mut affected) = (Survey::default(), Vec::new());
    for name in caches.namespaces.buckets() {
        tokio::task::yield_now().await;
        let Some(snapshot) = caches.snapshot(&name) else {
            survey.unseen.insert(name);
            continue;
        };
        let outcome = candidate.run_async(&snapshot, None, Routine).await;
        match outcome.decision.as_ref().err().cloned() {
            Some(error) if !error.is_guest_fault() => return Err(error.into()),
            Some(error) if incumbent.run_async(&snapshot, None, Routine).await.decision.is_ok() => {
                return Err(Refusal::Trial { namespace: name, error });
            }
            _ => survey.add(&name, &outcome.plan),
        }
        let report = Report::new(outcome.in_scope(), outcome.plan.notes);
        if !outcome.plan.changes.is_empty() || report != ledger.report(&name) {
            affected.push(name);
        }
    }
    Ok((survey, affected))
}

/// Only what the policy would remove.
pub async fn survey(engine: &Engine, caches: &Caches) -> Survey {
    let mut survey = Survey::default();
    for name in caches.namespaces.buckets() {
        match caches.snapshot(&name) {
            Some(snapshot) if snapshot.has_anything_of_ours => {
                survey.add(&name, &engine.run_async(&snapshot, None, Routine).await.plan);
            }
            Some(_) => {}
            None => _ = survey.unseen.insert(name),
        }
        tokio::task::yield_now().await;
    }
    survey
}
