//! Runs a candidate over the cached cluster, and writes nothing.

use super::{Holds, Refusal};
use crate::cluster::Caches;
use crate::engine::Engine;
use crate::ledger::{Ledger, Report};

pub struct Passed {
    /// The namespaces for which the candidate's result differs from how they stand.
    pub affected: Vec<String>,
    pub holds: Holds,
}

pub async fn run(
    candidate: &Engine,
    incumbent: Option<&Engine>,
    caches: &Caches,
    ledger: &Ledger,
) -> Result<Passed, Refusal> {
    let (mut affected, mut holds) = (Vec::new(), Holds::default());
    for name in caches.namespaces.buckets() {
        // The first policy is compared with nothing and is followed by a full sweep, so its
        // trial is only for counting removals.
        let snapshot = caches.snapshot(&name);
        let Some(snapshot) = snapshot.filter(|s| incumbent.is_some() || s.has_anything_of_ours)
        else {
            continue;
        };
        tokio::task::yield_now().await;
        let outcome = candidate.run_async(&snapshot, None).await;
        match (outcome.decision.as_ref().err().cloned(), incumbent) {
            // Passing over the namespace would leave its removals uncounted.
            (Some(error), _) if !error.is_guest_fault() => return Err(error.into()),
            (Some(error), Some(old)) if old.run_async(&snapshot, None).await.decision.is_ok() => {
                return Err(Refusal::Trial { namespace: name, error });
            }
            _ => holds.survey(&name, &outcome),
        }
        let report = Report { in_scope: outcome.in_scope(), notes: outcome.notes };
        if !outcome.changes.is_empty() || report != ledger.report(&name) {
            affected.push(name);
        }
    }
    Ok(Passed { affected, holds: holds.beyond(candidate.policy.spec.max_removals) })
}
