//! One generation's way into the set: load it, offer it, and try again while that may help.

use super::messages::{Message, RolloutResult};
use super::swap::{Candidate, Swapper};
use crate::loader::{ConfigMapWatch, Loader, Refusal};
use crate::policy_set::{Policy, PolicySet};
use crate::policy_source::{DesiredPolicy, RequestedAs};
use crate::rate_limit::backoff;
use futures::future::OptionFuture;
use sakeeper_engine::model::PolicyName;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// A resource that never loads must not keep another's deletion waiting for ever.
const WAIT_FOR_NEWCOMERS: Duration = Duration::from_secs(30);

pub struct Rollout {
    pub desired: DesiredPolicy,
    pub swapper: Swapper,
    pub loader: Arc<Loader>,
}

impl Rollout {
    /// `newcomers` are the policies that have come and have no verdict yet.
    pub async fn run(self, newcomers: Vec<PolicyName>) {
        let mut config_map = None;
        if self.desired.is_withdrawn {
            self.wait_for(&newcomers).await;
        } else if let Ok(spec) = &self.desired.spec
            && self.desired.check_module(spec).is_ok()
        {
            config_map = ConfigMapWatch::start(&spec.module, &self.loader.cluster).await;
        }
        let mut failures = 0;
        loop {
            let may_pass = self.try_once().await;
            let edited = OptionFuture::from(config_map.as_mut().map(ConfigMapWatch::changed));
            tokio::select! {
                Some(()) = edited => failures = 0,
                () = sleep(backoff(FIRST_RETRY, failures, SLOWEST_RETRY)), if may_pass => failures += 1,
                else => return,
            }
        }
    }

    /// A rename is a new policy and a deletion. The new one has to take over first, or everything
    /// would go and come back.
    async fn wait_for(&self, newcomers: &[PolicyName]) {
        let are_loaded = |set: &PolicySet| {
            newcomers.iter().filter_map(|name| set.get(name)).all(Policy::can_answer)
        };
        // A file is one edit, so its deletions wait until the rest of it is good.
        let wait = if self.desired.file.is_some() { Duration::MAX } else { WAIT_FOR_NEWCOMERS };
        let _ = timeout(wait, self.swapper.policies.wait_for(are_loaded)).await;
    }

    /// Says whether it failed for a reason that may pass.
    async fn try_once(&self) -> bool {
        let Self { desired, swapper, loader } = self;
        // After a restart nothing is serving, so the version that the status names stands in.
        let mut accepted = None;
        if swapper.policies.current().incumbent(&desired.name).is_none() {
            accepted = desired.load_accepted(loader).await;
        }
        let loaded = desired.load(loader).await;
        let stand_in = match &accepted {
            Some(Ok(policy)) if desired.is_ahead() || loaded.as_ref().ok() != Some(policy) => {
                Some(policy.clone())
            }
            _ => None,
        };
        let candidate =
            loaded.map(|policy| self.candidate(policy, desired.requested_as(), stand_in));
        let refusal = swapper.offer(&desired.name, candidate).await.err();

        let mut may_pass = refusal.as_ref().is_some_and(Refusal::is_transient);
        if refusal.is_some()
            && let Some(accepted) = accepted
            && let Err(error) = self.fall_back_to(accepted).await
        {
            tracing::warn!("the last accepted policy cannot serve either: {error}");
            may_pass |= error.is_transient();
        }
        swapper.policies.send(Message::RolloutEnded(RolloutResult::of(desired, refusal)));
        may_pass
    }

    async fn fall_back_to(&self, accepted: Result<Policy, Refusal>) -> Result<(), Refusal> {
        let requested_as = self.desired.as_accepted().map(|accepted| accepted.requested_as());
        let candidate = self.candidate(accepted?, requested_as.unwrap_or_default(), None);
        self.swapper.activate(candidate).await
    }

    fn candidate(
        &self,
        policy: Policy,
        requested_as: RequestedAs,
        stand_in: Option<Policy>,
    ) -> Candidate {
        Candidate { policy, requested_as, stand_in, history: self.desired.history.clone() }
    }
}
