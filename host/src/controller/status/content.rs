//! What the status should say.

use crate::document::status::{BINDINGS_REMAIN, Condition, NamespaceNote, Removals, Status};
use crate::kinds::binding::UNWATCHED;
use crate::kinds::secret::how_to_revoke;
use crate::ledger::WebhookState;
use crate::model::{Hold, HoldKind, Note, PolicyName, Reason, Role, Whole, counted};
use crate::rollout::{Rollout, Verdict};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use std::collections::BTreeMap;

const NAMESPACES_LISTED: usize = 20;
/// etcd takes 1.5 MiB, and the object holds the spec itself as well.
const OBJECT_BYTES: usize = 1400 << 10;

/// `unswept` is how many namespaces have yet to get the policy as it is, if that is known.
pub fn hold(status: &mut Status, name: &PolicyName, hold: Option<&Hold>, unswept: Option<usize>) {
    let is_of_a_version = hold.is_some_and(|hold| hold.kind != HoldKind::Deletions);
    let was_of_a_version = status.condition("Ready").is_some_and(|ready| ready.reason == "Held");
    // Held deletions are found one namespace at a time, so until that is done the last count stands.
    let is_known = is_of_a_version || unswept == Some(0) || (was_of_a_version && unswept.is_some());
    if !is_known {
        return;
    }
    status.held_removals = hold.map_or(0, |hold| hold.objects);
    status.removals = Removals {
        hold_id: hold.map(|hold| hold.id.clone()),
        max_removals: hold.map(|hold| hold.max_removals),
    };
    warn(status, "Held", hold.map(|hold| ("RemovalHeld", hold.message(Ok(name)))));
}

/// The counts and what is left over. Returns how many objects are left over that are not watched.
pub fn counts(status: &mut Status, name: &PolicyName, rollout: &Rollout) -> usize {
    let Rollout { caches, ledger, .. } = rollout;
    let watched = caches.of_kind("RoleBinding").map(|cache| cache.count_marked());
    status.bindings = watched.or(status.bindings);
    let bindings_remain = watched.is_none() && status.may_have_bindings();
    // Of an unknown number there may be one, which is enough for an alert.
    let bindings = if bindings_remain { status.bindings.unwrap_or(1) } else { 0 };
    let copies = unwatched_copies(status, rollout);
    let unwatched = bindings + copies.values().sum::<usize>();

    // Until the first sweep ends the counts are partial, so the last leader's stand.
    if ledger.unswept() == Some(0) {
        let listed = |chosen: fn(Reason) -> bool| {
            let is_listed = |note: &Note| chosen(note.reason) && note.concerns(name);
            let notes = ledger.first(NAMESPACES_LISTED, is_listed).into_iter();
            Vec::from_iter(notes.map(|(namespace, note)| NamespaceNote {
                namespace,
                reason: format!("{:?}", note.reason),
                message: note.message,
            }))
        };
        let counts = ledger.counts_of(name);
        (status.in_scope, status.failing) = (counts.in_scope, counts.failing);
        (status.failures, status.leftovers) =
            (listed(Reason::is_failure), counts.leftovers + unwatched);
        status.leftover_namespaces = listed(|reason| reason == Reason::Leftover);
        let missing = Some(ledger.missing_sources().join("; ")).filter(|text| !text.is_empty());
        warn(status, "SourceMissing", missing.map(|text| ("SourceMissing", text)));
    }
    let copies = copies.iter().map(|(name, count)| {
        let some = counted(*count, "Secret");
        format!("{some} named {name} that sakeeper created will stay: {}", how_to_revoke(name))
    });
    let copies = Vec::from_iter(copies);
    let warning = if bindings_remain {
        let some = status.bindings.map(|count| counted(count, "RoleBinding"));
        let some = some.unwrap_or("any RoleBindings".to_owned());
        let text = format!("{some} that sakeeper created will stay: {UNWATCHED}");
        Some((BINDINGS_REMAIN, [vec![text], copies].concat().join(". ")))
    } else if !copies.is_empty() {
        Some(("SecretsRemain", copies.join(". ")))
    } else {
        let objects = counted(status.leftovers, "object");
        let text = format!(
            "{objects} left over; see status.leftoverNamespaces and `sakeeper plan --policy-name {name}`"
        );
        (status.leftovers > 0).then_some(("Leftover", text))
    };
    warn(status, "Leftovers", warning);
    unwatched
}

/// Counts the copies that are watched, and returns those that no longer are but were there.
fn unwatched_copies(
    status: &mut Status,
    Rollout { caches, grants, .. }: &Rollout,
) -> BTreeMap<String, usize> {
    let mut unwatched = std::mem::take(&mut status.secrets);
    for (name, count) in caches.secrets.counts() {
        unwatched.remove(name);
        // A name that is granted is kept even at 0, for a standby that starts without the grant.
        if count > 0 || grants.secrets.iter().any(|grant| grant.copy == *name) {
            status.secrets.insert(name.clone(), count);
        }
    }
    unwatched.retain(|_, count| *count > 0);
    status.secrets.extend(unwatched.clone());
    unwatched
}

/// What is serving and the flags, within the room that the resource has.
pub fn finish(
    status: &mut Status,
    name: &PolicyName,
    verdict: Verdict,
    rollout: &Rollout,
    resource: &Whole,
) {
    status.active_digest = verdict.serving.as_ref().and_then(|(_, digest)| digest.clone());
    match rollout.ledger.webhook() {
        WebhookState::Unknown => {}
        WebhookState::Fine => warn(status, "WebhookUnreachable", None),
        WebhookState::Unreachable(advice) => {
            warn(status, "WebhookUnreachable", Some(("WebhookUnreachable", advice)));
        }
    }
    status.conditions.sort_by_key(|condition| condition.type_ != "Ready");
    status
        .conditions
        .iter_mut()
        .for_each(|it| it.observed_generation = verdict.generation.try_into().ok());
    // Until `counts` has run, the old roles may be the only sign that there are bindings.
    if verdict.serving.is_some() || !rollout.grants.roles.is_empty() {
        status.allowed_roles = rollout.grants.roles.iter().map(Role::to_string).collect();
    }
    status.allowed_subjects = rollout.grants.subjects.iter().map(ToString::to_string).collect();
    status.allowed_secrets = rollout.grants.secrets.iter().map(ToString::to_string).collect();
    status.revoke_secrets.clone_from(&rollout.grants.revoke_secrets);
    status.namespaces.clone_from(&rollout.grants.namespaces);
    status.revoke_bindings = rollout.grants.revoke_bindings;
    let Some((mut revision, _)) = verdict.serving else { return };
    if !rollout.is_admitted(name) {
        revision.id = None;
    }
    let spec = revision.spec.without_release();
    let before = status.accepted.replace(revision).filter(|it| it.spec.without_release() != spec);
    status.previous = before.or(status.previous.take());

    // With huge settings, a verdict without the history beats no status at all.
    let room = OBJECT_BYTES.saturating_sub(resource.json["spec"].to_string().len());
    let too_large = |status: &Status| json!(status).to_string().len() > room;
    if too_large(status) {
        status.previous = None;
    }
    if too_large(status) {
        status.accepted = None;
    }
}

/// A condition that appears when it first holds.
fn warn(status: &mut Status, name: &str, warning: Option<(&str, String)>) {
    match warning {
        Some((reason, message)) => set(status, name, "True", reason, message),
        None if status.condition(name).is_some() => {
            set(status, name, "False", "None", String::new())
        }
        None => {}
    }
}

pub fn set(status: &mut Status, name: &str, value: &str, reason: &str, message: String) {
    let since = status.condition(name).filter(|it| it.status == value);
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default();
    let condition = Condition {
        type_: name.to_owned(),
        status: value.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: None,
        last_transition_time: since.map_or(Time(now), |it| it.last_transition_time.clone()),
    };
    match status.conditions.iter_mut().find(|it| it.type_ == name) {
        Some(old) => *old = condition,
        None => status.conditions.push(condition),
    }
}
