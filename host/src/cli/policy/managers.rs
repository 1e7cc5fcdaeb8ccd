//! A policy that Helm or a GitOps tool applies, and that we write all the same.

use crate::cluster::{Client, Kind, Write};
use crate::document::KIND;
use crate::model::ownership::FIELD_MANAGER;
use crate::model::{Meta, printable};
use crate::rollout::get_resource;
use anyhow::ensure;
use serde_json::{Value, json};

/// The controller's writes of the status race with ours.
const ATTEMPTS: usize = 10;

/// The tools that we know by a mark: where it is, its key, and the words before its value.
const MARKS: [(&str, &str, &str); 3] = [
    ("annotations", HELM_RELEASE, "Helm, in the release"),
    ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD, as"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux, in the Kustomization"),
];
const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// Warns of a write that the resource's manager will undo, and refuses one that it will not.
///
/// Only a server-side apply takes out what its manifest lacks. Client-side Helm, for one, sends the
/// difference between its last two manifests, so a pushed `prune: true` would stay for good.
pub fn check_write(resource: &Value, is_forced: bool) -> anyhow::Result<()> {
    let Some((manager, is_server_side)) = manager(resource) else { return Ok(()) };
    let name = resource["metadata"]["name"].as_str().unwrap_or_default();
    let managed = printable(&format!("{KIND} {name} is managed by {manager}"));
    if is_server_side {
        tracing::warn!("{managed}; its next apply undoes this, so make the change there too");
        return Ok(());
    }
    let danger = format!(
        "{managed}, without server-side apply, so its next upgrade would keep this spec or mix it \
         with its own"
    );
    let instead = match resource["metadata"]["annotations"].get(HELM_RELEASE) {
        Some(_) => "change the release's values and run `helm upgrade`, or run `helm rollback`",
        None => "make the change in Git",
    };
    ensure!(is_forced, "{danger}; {instead}, or in an emergency pass --force");
    tracing::warn!("{danger}; when this is over, push the spec from Git with --force");
    Ok(())
}

/// Who manages it, in words, and whether they use server-side apply.
fn manager(resource: &Value) -> Option<(String, bool)> {
    for (map, key, tool) in MARKS {
        if let Some(value) = resource["metadata"][map][key].as_str() {
            return Some((format!("{tool} {value}"), applies_mark(resource, map, key)));
        }
    }
    Some((format!("{}, by server-side apply", applier(resource)?["manager"].as_str()?), true))
}

/// Whether the tool that wrote this mark only ever applies. It is found by its mark, since Helm's
/// name as a field manager is that of its program file.
fn applies_mark(resource: &Value, map: &str, key: &str) -> bool {
    let has_mark = |entry: &&Value| {
        entry["fieldsV1"]["f:metadata"][format!("f:{map}")][format!("f:{key}")].is_object()
    };
    entries(resource).filter(has_mark).any(|marker| {
        let mut its_own = entries(resource).filter(|entry| entry["manager"] == marker["manager"]);
        its_own.all(|entry| entry["operation"] == "Apply")
    })
}

fn entries(resource: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    resource["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn applier(resource: &Value) -> Option<&Value> {
    entries(resource).rfind(|it| it["operation"] == "Apply" && it["fieldsV1"]["f:spec"].is_object())
}

/// Makes whoever applied the resource `before` the manager of what we set in its spec. Their next
/// apply then meets no conflict, and takes out what is not in their manifest.
pub async fn hand_back(client: &Client, name: &str, before: &Value) -> anyhow::Result<()> {
    let Some(applier) = applier(before) else { return Ok(()) };
    for attempt in 1.. {
        let resource = get_resource(client, name).await?;
        let patch = json!({"metadata": {"managedFields": handed_to(applier, &resource)}});
        let version =
            resource["metadata"]["resourceVersion"].as_str().unwrap_or_default().parse()?;
        let (target, meta) = (Kind::POLICY.all().named(name), Meta { version, ..Meta::default() });
        match client.write::<Value>(&target, Write::MergePatch(&meta, &patch)).await {
            Err(error) if error.is_lost_race() && attempt < ATTEMPTS => {}
            other => return Ok(other.map(drop)?),
        }
    }
    Ok(())
}

fn handed_to(applier: &Value, resource: &Value) -> Vec<Value> {
    let (mut theirs, mut all) = (applier.clone(), Vec::from_iter(entries(resource).cloned()));
    let is_theirs =
        |it: &mut Value| it["manager"] == applier["manager"] && it["operation"] == "Apply";
    // An entry goes when it loses its last field.
    theirs["fieldsV1"] =
        all.extract_if(.., is_theirs).last().map_or(json!({}), |mut it| it["fieldsV1"].take());
    for ours in all.iter_mut().filter(|it| it["manager"] == FIELD_MANAGER) {
        let spec = ours["fieldsV1"].as_object_mut().and_then(|fields| fields.remove("f:spec"));
        spec.inspect(|spec| json_patch::merge(&mut theirs["fieldsV1"], &json!({"f:spec": spec})));
    }
    all.push(theirs);
    all.retain(|entry| entry["fieldsV1"] != json!({}));
    all
}
