//! From a policy's spec to a module that is fetched, compiled and configured.

mod choice;
mod file_watch;
mod loader;
pub mod registry;

pub use choice::{Choice, PolicyOptions};
pub use file_watch::FileWatch;
pub use loader::{Loader, LoaderOptions, read_module};

use crate::cluster::{Client, Kind};
use crate::document::Spec;
use crate::sandbox::{Evaluator, PolicyError};
use std::sync::Arc;

/// A policy that is ready to evaluate.
#[derive(Clone)]
pub struct Policy {
    /// With a registry's tag replaced by the digest that it stood for.
    pub spec: Spec,
    pub evaluator: Arc<Evaluator>,
}

impl Policy {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.spec == other.spec && self.evaluator.module.digest == other.evaluator.module.digest
    }
}

/// Why a policy cannot serve.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    InvalidSpec(String),
    #[error("spec.module: cannot get {module}: {cause}")]
    Fetch { module: String, cause: String, transient: bool },
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("in namespace {namespace}, which the policy before it handled, {error}")]
    Trial { namespace: String, error: PolicyError },
}

impl Refusal {
    /// Whether trying again could help, with the spec as it is.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Fetch { transient, .. } => *transient,
            Self::Policy(error) => !error.is_guest_fault(),
            Self::InvalidSpec(_) | Self::Trial { .. } => false,
        }
    }

    /// The `reason` of the resource's Ready condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::Fetch { .. } => "FetchFailed",
            Self::Policy(PolicyError::SettingsRefused(_) | PolicyError::SettingsTooLarge(_)) => {
                "SettingsRefused"
            }
            Self::Policy(_) => "LoadFailed",
            Self::Trial { .. } => "TrialFailed",
        }
    }
}

/// Reads a ServiceAccountPolicy that has to exist.
pub async fn get_resource(client: &Client, name: &str) -> anyhow::Result<serde_json::Value> {
    client.get(&Kind::POLICY.all().named(name)).await?.ok_or_else(|| {
        anyhow::anyhow!(
            "there is no ServiceAccountPolicy {name:?}; create it with `sakeeper policy push`"
        )
    })
}
