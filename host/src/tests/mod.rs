//! Tests of the engine, the rollout and the queue together. They need no cluster: objects are
//! JSON in memory, and time is paused. How an API server behaves is tested in `tests/`.

mod composition;
mod objects;
mod process;
mod properties;
mod reconcile;
mod rollout;
mod simulation;

use crate::engine::{Member, Policy};
use crate::kinds::{Follows, Peers};
use crate::model::PolicyName;
use crate::sandbox::{BUILTIN, Limits, Module, Runtime};
use std::sync::Arc;

fn name() -> PolicyName {
    "test".into()
}

/// For a controller that runs every policy in the cluster.
fn alone() -> Peers {
    Peers { follows: Follows::AllResources, others: Some(Default::default()) }
}

/// The built-in under a spec, which is a YAML map without its braces.
fn policy(spec: &str) -> Member {
    Member::serving(&name(), configured(spec))
}

fn configured(spec: &str) -> Policy {
    thread_local!(static MODULE: Arc<Module> = {
        // Low enough for a namespace to make the built-in fail.
        let limits = Limits { max_accounts: 4, ..Limits::DEFAULT };
        Runtime::new(limits, None).unwrap().compile(BUILTIN).unwrap()
    });
    let spec: crate::document::Spec = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
    let guest = MODULE.with(|module| module.with_settings(&spec.settings.clone().into())).unwrap();
    Policy { spec: Arc::new(spec), guest: Arc::new(guest) }
}
