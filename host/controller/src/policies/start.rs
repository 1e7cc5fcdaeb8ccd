//! Serves policies that were loaded at the start, where a policy that cannot serve is an error.

use super::messages::{Message, RolloutResult};
use super::{Candidate, Swapper, for_log};
use crate::loader::Loader;
use crate::policy_set::Policy;
use crate::policy_source::{LoadedPolicies, RequestedAs, earlier_version, history_of};
use crate::resource::Status;

pub async fn start_with(
    loaded: LoadedPolicies,
    swapper: &Swapper,
    loader: &Loader,
) -> anyhow::Result<()> {
    let LoadedPolicies { set, statuses, failures } = loaded;
    for policy in set.policies() {
        swapper.policies.send(Message::Enrol(Policy::unloaded(&policy.name, Default::default())));
    }
    for failure in failures {
        tracing::warn!("{:#}; it keeps what it had", failure.error);
        let result = RolloutResult::of(&failure.desired, Some(failure.refusal));
        swapper.policies.send(Message::RolloutEnded(result));
    }
    let mut usable: Vec<&Policy> =
        set.policies().iter().filter(|policy| policy.can_answer()).collect();
    anyhow::ensure!(!usable.is_empty(), "there is no policy that can serve");
    // A deletion goes last, so that it is not counted for what another policy takes over.
    usable.sort_by_key(|policy| policy.is_withdrawn);
    for policy in usable {
        let status = statuses.get(&policy.name).cloned().unwrap_or_default();
        serve(policy, &status, swapper, loader).await?;
    }
    swapper.policies.send(Message::Open);
    swapper.policies.wait_for(|set| set.is_serving).await;
    Ok(())
}

/// If it is refused or held, the version that the status names serves.
async fn serve(
    policy: &Policy,
    status: &Status,
    swapper: &Swapper,
    loader: &Loader,
) -> anyhow::Result<()> {
    let candidate = |policy: Policy, stand_in: Option<Policy>| Candidate {
        policy,
        requested_as: RequestedAs::default(),
        stand_in,
        history: history_of(status),
    };
    let earlier = earlier_version(policy, status, loader).await;
    let Err(refusal) = swapper.activate(candidate(policy.clone(), earlier.clone())).await else {
        return Ok(());
    };
    let Some(earlier) = earlier else { return Err(refusal.into()) };
    tracing::warn!(policy = for_log(&policy.name), "{refusal}; the version before serves");
    swapper.activate(candidate(earlier, None)).await?;
    swapper.policies.send(Message::RolloutEnded(RolloutResult {
        name: policy.name.clone(),
        uid: String::new(),
        requested_as: RequestedAs::default(),
        refusal: Some(refusal),
    }));
    Ok(())
}
