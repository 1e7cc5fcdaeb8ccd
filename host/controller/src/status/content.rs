//! What the status should say. Each function brings one part of it up to date.

use super::conditions;
use crate::metrics::WebhookState;
use crate::policies::{Overview, PolicyOverview, ServingVersion};
use crate::resource::{HELD, NamespaceNote, Status};
use sakeeper_engine::document::{OnDelete, Spec};
use sakeeper_engine::holds::HoldKind;
use sakeeper_engine::model::{Grants, Note};
use serde_json::json;

/// etcd takes 1.5 MiB, and the object holds the spec itself as well.
const OBJECT_BYTES: usize = 1400 << 10;

/// `unwatched` is how many leftovers the reports do not know of.
pub fn set_counts(
    status: &mut Status,
    overview: &Overview,
    policy: &PolicyOverview,
    unwatched: usize,
) {
    // Until the first sweep ends the counts are partial, so the last leader's stand.
    if !overview.is_swept() {
        return;
    }
    status.in_scope = policy.counts.in_scope;
    status.failing = policy.counts.failing;
    status.failures = listed(&policy.failures, &status.failures);
    status.leftovers = policy.counts.leftovers + unwatched;
    status.leftover_namespaces = listed(&policy.leftovers, &status.leftover_namespaces);
    if policy.missing_sources.is_empty() {
        conditions::clear(status, "SourceMissing");
    } else {
        let text = policy.missing_sources.join("; ");
        conditions::raise(status, "SourceMissing", "SourceMissing", &text);
    }
}

fn listed(notes: &[(String, Note)], before: &[NamespaceNote]) -> Vec<NamespaceNote> {
    let mut listed = Vec::new();
    for (namespace, note) in notes {
        let reason = format!("{:?}", note.reason);
        let old = before.iter().find(|old| old.namespace == *namespace && old.reason == reason);
        listed.push(NamespaceNote {
            namespace: namespace.clone(),
            reason,
            message: note.message.clone(),
            unknown: old.map(|old| old.unknown.clone()).unwrap_or_default(),
        });
    }
    listed
}

pub fn set_hold(status: &mut Status, name: &str, policy: &PolicyOverview) {
    // Held deletions are found one namespace at a time, so until that is done the last count stands.
    let is_known = policy.hold.as_ref().is_some_and(|hold| hold.kind != HoldKind::Deletions)
        || policy.unswept == Some(0)
        || (conditions::is_version_held(status) && policy.unswept.is_some());
    if !is_known {
        return;
    }
    let Some(hold) = &policy.hold else {
        status.held_removals = 0;
        status.removals.hold_id = None;
        status.removals.max_removals = None;
        return conditions::clear(status, HELD);
    };
    status.held_removals = hold.objects;
    status.removals.hold_id = Some(hold.id.clone());
    status.removals.max_removals = Some(hold.max_removals);
    conditions::raise(status, HELD, "RemovalHeld", &hold.message(Ok(name)));
}

pub fn set_webhook(status: &mut Status, webhook: &WebhookState) {
    const UNREACHABLE: &str = "WebhookUnreachable";
    match webhook {
        WebhookState::Unknown => {}
        WebhookState::Fine => conditions::clear(status, UNREACHABLE),
        WebhookState::Unreachable(advice) => {
            conditions::raise(status, UNREACHABLE, UNREACHABLE, advice)
        }
    }
}

/// The commands take these as their defaults.
pub fn set_grants(status: &mut Status, grants: &Grants, is_serving: bool) {
    // Until something serves, the old roles may be the only sign that there are bindings.
    if is_serving || !grants.roles.is_empty() {
        status.allowed_roles = grants.roles.iter().map(ToString::to_string).collect();
    }
    status.allowed_subjects = grants.subjects.iter().map(ToString::to_string).collect();
    status.allowed_secrets = grants.secrets.iter().map(ToString::to_string).collect();
    status.revoke_secrets.clone_from(&grants.revoke_secrets);
    status.allowed_resources = grants.resources.iter().map(ToString::to_string).collect();
    status.allowed_config_maps = grants.config_maps.iter().map(ToString::to_string).collect();
    status.revoke_resources = grants.revoke_resources.iter().map(ToString::to_string).collect();
    status.protected_namespaces =
        if grants.resources.is_empty() { None } else { grants.protected_namespaces.clone() };
    status.namespaces.clone_from(&grants.namespaces);
    status.revoke_bindings = grants.revoke_bindings;
    status.installed_by_chart = grants.is_from_chart;
}

/// A rollback keeps these two as they are, so a change of them must not push out the version before.
fn as_a_version(spec: &Spec) -> Spec {
    Spec { boundary: None, on_delete: OnDelete::default(), ..spec.without_release() }
}

/// What is serving and what served before, within the room that the resource has.
pub fn set_versions(
    status: &mut Status,
    serving: &ServingVersion,
    is_admitted: bool,
    spec_bytes: usize,
) {
    let mut revision = serving.revision.clone();
    if !is_admitted {
        revision.id = None;
    }
    if let Some(before) = status.accepted.take() {
        let is_same_policy = as_a_version(&before.spec) == as_a_version(&revision.spec);
        if !before.spec.has_unknown_fields() && is_same_policy {
            revision.unknown = before.unknown;
        } else if is_same_policy && before.generation == revision.generation {
            // It serves without the fields that only a newer version knows, but they stay.
            revision.spec = before.spec;
            revision.unknown = before.unknown;
        } else {
            status.previous = Some(before);
        }
    }
    status.accepted = Some(revision);

    // With huge settings, a verdict without the history beats no status at all.
    let room = OBJECT_BYTES.saturating_sub(spec_bytes);
    let is_too_large = |status: &Status| json!(status).to_string().len() > room;
    if is_too_large(status) {
        status.previous = None;
    }
    if is_too_large(status) {
        status.accepted = None;
    }
}
