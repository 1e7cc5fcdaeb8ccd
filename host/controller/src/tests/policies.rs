//! Policies on the real built-in module.

use crate::policy_set::Policy;
use sakeeper_engine::document::Spec;
use sakeeper_sandbox::{BUILTIN, Guest, Limits, Module, Runtime};
use std::sync::Arc;

pub const NAME: &str = "test";

/// `spec` is a YAML map without its braces.
pub fn policy(spec: &str) -> Policy {
    named(NAME, spec)
}

pub fn named(name: &str, spec: &str) -> Policy {
    let (spec, guest) = configured(spec);
    Policy::loaded(&name.into(), spec, guest)
}

pub fn configured(spec: &str) -> (Spec, Arc<Guest>) {
    thread_local!(static MODULE: Arc<Module> = {
        // Low enough for a namespace to make the built-in fail.
        let limits = Limits { max_accounts: 4, ..Limits::DEFAULT };
        Runtime::new(limits, None).unwrap().compile(BUILTIN).unwrap()
    });
    let spec: Spec = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
    let guest = MODULE.with(|module| module.with_settings(&spec.settings)).unwrap();
    (spec, Arc::new(guest))
}
