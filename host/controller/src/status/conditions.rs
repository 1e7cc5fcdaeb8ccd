//! The conditions. Flux and `kubectl wait` judge a resource by `Ready`, `Reconciling` and `Stalled`.

use crate::loader::Refusal;
use crate::policies::{PolicyOverview, Verdict};
use crate::resource::{Condition, HELD, Status};
use sakeeper_engine::holds::HoldKind;

const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

enum Readiness {
    Ready,
    Reconciling,
    Stalled { reason: &'static str, message: String },
}

pub fn set_readiness(
    status: &mut Status,
    name: &str,
    verdict: &Verdict,
    policy: &PolicyOverview,
    has_new_grants: bool,
) {
    // A restart sweeps again, but that is a rollout only if it brings other grants.
    let was_ready = status.observed_generation == verdict.generation
        && status.condition(READY).is_some_and(|ready| ready.status == "True");
    match readiness(name, verdict, policy, was_ready && !has_new_grants) {
        Readiness::Ready => {
            remove(status, &[RECONCILING, STALLED]);
            set(status, READY, "True", "Accepted", "the policy is active");
        }
        Readiness::Reconciling => {
            let message = "the policy is reaching its namespaces";
            remove(status, &[STALLED]);
            set(status, READY, "Unknown", "Accepted", message);
            set(status, RECONCILING, "True", "Accepted", message);
        }
        Readiness::Stalled { reason, message } => {
            remove(status, &[RECONCILING]);
            set(status, READY, "False", reason, &message);
            set(status, STALLED, "True", reason, &message);
        }
    }
    status.observed_generation = verdict.generation;
}

fn readiness(
    name: &str,
    verdict: &Verdict,
    policy: &PolicyOverview,
    is_rolled_out: bool,
) -> Readiness {
    match (&verdict.refusal, &policy.hold) {
        (Some(Refusal::Held(hold)), _) => {
            Readiness::Stalled { reason: HELD, message: hold.message(Ok(name)) }
        }
        (Some(refusal), _) => {
            Readiness::Stalled { reason: refusal.reason(), message: refusal.to_string() }
        }
        (None, Some(hold)) if hold.kind == HoldKind::FirstVersion => {
            Readiness::Stalled { reason: HELD, message: hold.message(Ok(name)) }
        }
        _ if is_rolled_out || policy.unswept == Some(0) => Readiness::Ready,
        _ => Readiness::Reconciling,
    }
}

/// Whether `Ready` says that a version is held.
pub fn is_version_held(status: &Status) -> bool {
    status.condition(READY).is_some_and(|ready| ready.reason == HELD)
}

/// For a condition that appears only when it first holds.
pub fn raise(status: &mut Status, name: &str, reason: &str, message: &str) {
    set(status, name, "True", reason, message);
}

pub fn clear(status: &mut Status, name: &str) {
    if status.condition(name).is_some() {
        set(status, name, "False", "None", "");
    }
}

/// Puts `Ready` first, and gives each the generation.
pub fn finish(status: &mut Status) {
    status.conditions.sort_by_key(|condition| condition.type_ != READY);
    for condition in &mut status.conditions {
        condition.observed_generation = status.observed_generation.try_into().ok();
    }
}

fn remove(status: &mut Status, names: &[&str]) {
    status.conditions.retain(|condition| !names.contains(&condition.type_.as_str()));
}

fn set(status: &mut Status, name: &str, value: &str, reason: &str, message: &str) {
    let last_transition_time = match status.condition(name) {
        Some(old) if old.status == value => old.last_transition_time.clone(),
        _ => format!("{:.0}", jiff::Timestamp::now()),
    };
    let unknown = status.condition(name).map(|old| old.unknown.clone()).unwrap_or_default();
    let condition = Condition {
        type_: name.to_owned(),
        status: value.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: None,
        last_transition_time,
        unknown,
    };
    match status.conditions.iter_mut().find(|old| old.type_ == name) {
        Some(old) => *old = condition,
        None => status.conditions.push(condition),
    }
}
