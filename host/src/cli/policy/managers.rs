//! A policy that Helm or a GitOps tool applies, and that we write all the same.

use crate::cluster::{Client, Kind, Write};
use crate::model::Meta;
use crate::model::ownership::FIELD_MANAGER;
use crate::rollout::get_resource;
use serde_json::{Value, json};

/// The controller's writes of the status race with ours.
const ATTEMPTS: usize = 10;

/// Who manages it, in words.
pub fn manager(resource: &Value) -> Option<String> {
    let marks = [
        ("annotations", "meta.helm.sh/release-name", "Helm, in the release"),
        ("annotations", "argocd.argoproj.io/tracking-id", "Argo CD, as"),
        ("labels", "kustomize.toolkit.fluxcd.io/name", "Flux, in the Kustomization"),
    ];
    let marked = marks.iter().find_map(|(map, key, tool)| {
        Some(format!("{tool} {}", resource["metadata"][map][key].as_str()?))
    });
    marked.or_else(|| {
        Some(format!("{}, by server-side apply", applier(resource)?["manager"].as_str()?))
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
