//! All that the policy controller can be told.

use super::Overview;
use crate::loader::{Loader, Refusal};
use crate::policy_set::Policy;
use crate::policy_source::{DesiredPolicy, RequestedAs, Statuses};
use crate::report::Report;
use sakeeper_engine::holds::{History, Impact};
use sakeeper_engine::model::PolicyName;
use sakeeper_engine::planning::Peers;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::sync::oneshot;

/// These are handled at once, in order.
pub enum Message {
    /// All the policies that the files or the resources ask for now.
    Sync(Vec<DesiredPolicy>, Arc<Loader>),
    /// What is known of other controllers' policies.
    Peers(Peers),
    /// Lets each tag be resolved again.
    ForgetTags,
    /// Adds a policy that has not loaded yet, so that what it made before stays as it is.
    Enrol(Policy),
    /// This was loaded at the start and is serving, so it is no news to the next `Sync`.
    AlreadyServing(Box<DesiredPolicy>),
    /// The policies that were there at the start have had their time, so the set may serve.
    Open,
    TrialStarted(PolicyName),
    RolloutEnded(RolloutResult),
    /// What a `Sync` does for a new request to release.
    #[cfg(test)]
    Release(PolicyName, String),
    /// A new leader's count of a slow policy has ended.
    Counted(Policy, History, Impact),
    Reconciled(Report),
    /// How many leftovers there are of kinds that are not watched.
    UnwatchedLeftovers(usize),
    StepDown,
    Describe(oneshot::Sender<Overview>),
}

/// These count over the whole cluster, so they take turns. One is dropped if nobody waits for it.
pub enum CountRequest {
    Admit(Box<Offer>, oneshot::Sender<Result<(), Refusal>>),
    TakeOver(Statuses, oneshot::Sender<()>),
}

/// A version that has passed its trial.
pub struct Offer {
    pub policy: Policy,
    pub requested_as: RequestedAs,
    /// The version that it replaces, whether that is serving or was before a restart.
    pub earlier: Option<Policy>,
    pub history: History,
    /// The namespaces in which the two answer differently.
    pub differing: BTreeSet<String>,
}

/// How one generation's rollout ended.
pub struct RolloutResult {
    pub name: PolicyName,
    pub uid: String,
    pub requested_as: RequestedAs,
    pub refusal: Option<Refusal>,
}

impl RolloutResult {
    pub fn of(desired: &DesiredPolicy, refusal: Option<Refusal>) -> Self {
        let DesiredPolicy { name, uid, .. } = desired.clone();
        Self { name, uid, requested_as: desired.requested_as(), refusal }
    }
}
