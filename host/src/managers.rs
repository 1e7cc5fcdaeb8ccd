//! A policy that Helm or a GitOps tool applies, and that we write all the same.

use anyhow::ensure;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_controller::resource::{self, ServiceAccountPolicy};
use sakeeper_engine::document::KIND;
use sakeeper_engine::model::ownership::FIELD_MANAGER;
use sakeeper_engine::model::printable;
use serde_json::{Value, json};

/// The controller's writes of the status race with ours.
const ATTEMPTS: usize = 10;

const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// A label or an annotation by which we know a tool.
struct Mark {
    is_label: bool,
    key: &'static str,
    /// The words that go before its value in a message.
    tool: &'static str,
}

const HELM: Mark = Mark { is_label: false, key: HELM_RELEASE, tool: "Helm, in the release" };

const MARKS: [Mark; 3] = [
    HELM,
    Mark { is_label: false, key: "argocd.argoproj.io/tracking-id", tool: "Argo CD, as" },
    Mark {
        is_label: true,
        key: "kustomize.toolkit.fluxcd.io/name",
        tool: "Flux, in the Kustomization",
    },
];

/// The tool that manages a policy.
struct Manager {
    description: String,
    uses_server_side_apply: bool,
}

/// Warns of a write that the resource's manager will undo, and refuses one that it will not.
///
/// Only a server-side apply takes out what its manifest lacks. Client-side Helm, for one, sends the
/// difference between its last two manifests, so a pushed `prune: true` would stay for good.
pub fn check_write(resource: &ServiceAccountPolicy, is_forced: bool) -> anyhow::Result<()> {
    let Some(manager) = manager(resource) else { return Ok(()) };
    let name = resource.name();
    let managed = printable(&format!("{KIND} {name} is managed by {}", manager.description));
    if manager.uses_server_side_apply {
        tracing::warn!("{managed}; its next apply undoes this, so make the change there too");
        return Ok(());
    }
    let danger = format!(
        "{managed}, without server-side apply, so its next upgrade would keep this spec or mix it \
         with its own"
    );
    let instead = if resource.annotations().contains_key(HELM_RELEASE) {
        "change the release's values and run `helm upgrade`, or run `helm rollback`"
    } else {
        "make the change in Git"
    };
    ensure!(is_forced, "{danger}; {instead}, or in an emergency pass --force");
    tracing::warn!("{danger}; when this is over, push the spec from Git with --force");
    Ok(())
}

/// Whether Helm has set more of its spec than a boundary.
pub fn has_helms_spec(resource: &ServiceAccountPolicy) -> bool {
    resource.annotations().contains_key(HELM_RELEASE)
        && !writers_of(&HELM, resource.managed_fields()).any(has_only_the_boundary)
}

fn manager(resource: &ServiceAccountPolicy) -> Option<Manager> {
    for mark in &MARKS {
        let map = if mark.is_label { resource.labels() } else { resource.annotations() };
        if let Some(value) = map.get(mark.key)
            && !writers_of(mark, resource.managed_fields()).any(has_only_the_boundary)
        {
            return Some(Manager {
                description: format!("{} {value}", mark.tool),
                uses_server_side_apply: is_applied(mark, resource.managed_fields()),
            });
        }
    }
    let name = applier(resource)?.manager.as_ref()?;
    Some(Manager {
        description: format!("{name}, by server-side apply"),
        uses_server_side_apply: true,
    })
}

/// A tool is found by its mark, since Helm's name as a field manager is that of its program file.
fn writers_of<'a>(
    mark: &Mark,
    entries: &'a [ManagedFieldsEntry],
) -> impl Iterator<Item = &'a ManagedFieldsEntry> {
    let map = if mark.is_label { "f:labels" } else { "f:annotations" };
    let key = format!("f:{}", mark.key);
    entries.iter().filter(move |entry| fields(entry)["f:metadata"][map][&key].is_object())
}

/// Whether the tool that wrote this mark only ever applies.
fn is_applied(mark: &Mark, entries: &[ManagedFieldsEntry]) -> bool {
    writers_of(mark, entries)
        .any(|writer| entries.iter().filter(|entry| entry.manager == writer.manager).all(is_apply))
}

/// The operator's tool sets a team's boundary, and leaves the rest of the spec to the team.
fn has_only_the_boundary(entry: &ManagedFieldsEntry) -> bool {
    let Some(spec) = fields(entry)["f:spec"].as_object() else { return false };
    spec.keys().filter(|key| *key != ".").eq(["f:boundary"])
}

/// The last entry that has applied any of the spec, beside a boundary.
fn applier(resource: &ServiceAccountPolicy) -> Option<&ManagedFieldsEntry> {
    let mut entries = resource.managed_fields().iter();
    entries.rfind(|entry| {
        is_apply(entry) && fields(entry)["f:spec"].is_object() && !has_only_the_boundary(entry)
    })
}

fn is_apply(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

fn fields(entry: &ManagedFieldsEntry) -> &Value {
    match &entry.fields_v1 {
        Some(FieldsV1(fields)) => fields,
        None => &Value::Null,
    }
}

/// Makes whoever applied the resource `before` the manager of what we set in its spec. Their next
/// apply then meets no conflict, and takes out what is not in their manifest.
pub async fn hand_back(client: &Client, before: &ServiceAccountPolicy) -> anyhow::Result<()> {
    let Some(applier) = applier(before) else { return Ok(()) };
    let name = before.name();
    let api = client.api::<ServiceAccountPolicy>();
    let mut attempt = 1;
    loop {
        let current = resource::get(client, name).await?;
        let patch = Patch::Merge(json!({"metadata": {
            "managedFields": handed_to(applier, current.managed_fields()),
            "resourceVersion": current.resource_version(),
        }}));
        match api.patch(name, &PatchParams::default(), &patch).await.map_err(ApiError::from) {
            Ok(_) => return Ok(()),
            Err(error) if error.is_lost_race() && attempt < ATTEMPTS => attempt += 1,
            Err(error) => return Err(error.into()),
        }
    }
}

/// The entries, with our fields of the spec moved to the applier's.
fn handed_to(
    applier: &ManagedFieldsEntry,
    entries: &[ManagedFieldsEntry],
) -> Vec<ManagedFieldsEntry> {
    // The applier may have no entry by now, because one goes when it loses its last field.
    let mut their_fields = json!({});
    let mut result = Vec::new();
    for entry in entries {
        if entry.manager == applier.manager && is_apply(entry) {
            their_fields = fields(entry).clone();
        } else {
            result.push(entry.clone());
        }
    }
    for entry in &mut result {
        if entry.manager.as_deref() == Some(FIELD_MANAGER)
            && let Some(FieldsV1(Value::Object(our_fields))) = &mut entry.fields_v1
            && let Some(spec) = our_fields.remove("f:spec")
        {
            json_patch::merge(&mut their_fields, &json!({"f:spec": spec}));
        }
    }
    result.push(ManagedFieldsEntry { fields_v1: Some(FieldsV1(their_fields)), ..applier.clone() });
    result.retain(|entry| *fields(entry) != json!({}));
    result
}
