//! Gives a version that has loaded its trial, and offers it to the policy controller.

use super::dry_run::{self, Strictness};
use super::messages::{Message, Offer};
use super::{PolicyHandle, for_log, trial};
use crate::caches::Caches;
use crate::loader::Refusal;
use crate::metrics::Metrics;
use crate::policy_set::Policy;
use crate::policy_source::RequestedAs;
use sakeeper_engine::holds::History;
use sakeeper_engine::model::PolicyName;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Swapper {
    pub policies: PolicyHandle,
    pub caches: Arc<Caches>,
    pub metrics: Arc<Metrics>,
}

pub struct Candidate {
    pub policy: Policy,
    pub requested_as: RequestedAs,
    /// What to compare it with while no version of the policy is serving.
    pub stand_in: Option<Policy>,
    pub history: History,
}

impl Swapper {
    /// Swaps to a candidate if it loaded and is let in, and logs and counts either way.
    pub async fn offer(
        &self,
        name: &PolicyName,
        candidate: Result<Candidate, Refusal>,
    ) -> Result<(), Refusal> {
        let policy = for_log(name);
        let result = match candidate {
            Ok(new) if self.policies.current().incumbent(name) == Some(&new.policy) => {
                tracing::info!(policy, "the policy is unchanged");
                return Ok(());
            }
            Ok(new) => self.activate(new).await,
            Err(refusal) => Err(refusal),
        };
        match &result {
            // The leader announces a hold, with how to release it.
            Ok(()) | Err(Refusal::Held(_)) => {}
            Err(refusal) => {
                let reason = refusal.reason();
                let retry = if refusal.is_transient() { "; retrying" } else { "" };
                tracing::warn!(policy, reason, "refused the new policy: {refusal}{retry}");
            }
        }
        let outcome = if result.is_ok() { "accepted" } else { "refused" };
        self.metrics.swaps.get_or_create(&[("result", outcome)]).inc();
        result
    }

    /// Puts the candidate in the set, unless it fails where the version before it does not, or is
    /// held. Nothing has changed if the future is dropped.
    pub async fn activate(&self, candidate: Candidate) -> Result<(), Refusal> {
        let Candidate { policy, requested_as, stand_in, history } = candidate;
        // Reconciles go on meanwhile, so what the trial sees of a namespace may not last.
        self.policies.send(Message::TrialStarted(policy.name.clone()));
        let set = self.policies.current();
        let earlier = set.incumbent(&policy.name).cloned().or(stand_in);
        let mut differing = BTreeSet::new();
        if set.is_serving || earlier.is_some() {
            let comparison = trial::compare(&set, &policy, earlier.as_ref(), &self.caches).await?;
            differing = comparison.differing;
            // The policy controller counts one offer at a time. This count is thrown away, but the
            // evaluator remembers its slow answers, so the real one delays no other policy.
            if comparison.is_slow {
                let next = set.with(policy.clone());
                trial::impact_of_version(&next, &set, &policy.name, &differing, &self.caches).await;
            }
        }
        let has_served = history.has_admitted(&policy.id)
            || earlier.as_ref().is_some_and(|earlier| earlier.id == policy.id);
        if !has_served && !set.grants.resources.is_empty() {
            let namespaces = match earlier {
                Some(_) => Vec::from_iter(differing.iter().cloned()),
                None => self.caches.namespaces.buckets(),
            };
            let is_start_from_files = policy.is_from_file && !set.is_serving;
            let strictness = if is_start_from_files {
                Strictness::UnknownFields
            } else {
                Strictness::AnyRejection
            };
            dry_run::check(&set, &policy, earlier.as_ref(), namespaces, strictness, &self.caches)
                .await?;
        }
        self.policies.admit(Offer { policy, requested_as, earlier, history, differing }).await
    }
}
