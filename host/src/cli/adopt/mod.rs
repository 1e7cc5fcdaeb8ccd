//! Records as ours what another tool or a restore left. Only metadata is written, so no access changes.

mod marks;

use super::Exit;
use super::output::{Format, ask, coloured, print};
use super::plan::Inputs;
use super::preview::{group_by, places};
use super::selection::{Selection, Version, overlooked};
use crate::cluster::{Caches, Client, Kind, Target, Watches, Write};
use crate::engine::Engine;
use crate::kinds::account::has_an_owner;
use crate::kinds::{Action, Managed, ObjectId, RoleBinding, SecretCopy, ServiceAccount, Snapshot};
use crate::model::ownership::{ANNOTATION, CREATED_LABEL, Provenance};
use crate::model::{DEFAULT_ACCOUNT, Meta, Metadata, Subject, counted, printable};
use anyhow::{bail, ensure};
use k8s_openapi::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A label selector for the objects, such as app.kubernetes.io/managed-by=kyverno; '' is all
    #[arg(short = 'l', long)]
    selector: String,
    /// Also take off this label or annotation, for a tool that sakeeper does not know (repeatable)
    #[arg(long, value_name = "KEY")]
    remove_key: Vec<String>,
    /// Adopt without asking. Without it and without a terminal, the objects are only shown
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    inputs: Inputs,
}

/// The objects that match, by namespace.
type Found = BTreeMap<String, BTreeMap<ObjectId, (Kind, Value)>>;

#[derive(Serialize)]
struct Adoption {
    namespace: String,
    kind: &'static str,
    name: String,
    /// What is taken off.
    removes: Vec<String>,
    /// What the controller will then change, other than labels and annotations.
    differs: Vec<&'static str>,
    #[serde(skip)]
    write: (Target, Meta, Value),
}

pub async fn run(Options { selector, remove_key, yes, inputs }: Options) -> anyhow::Result<Exit> {
    let modules = inputs.modules.open()?;
    if let Some(warning) = overlooked(&inputs.policy, &modules.cluster).await {
        bail!(warning);
    }
    let selection =
        Selection::load(&inputs.policy, &modules, inputs.grants, Version::Serving).await?;
    let (engine, client) = (&selection.engine, modules.cluster.client().await?);
    let caches = Caches::fill(&Watches::new(client.clone(), None), &engine.grants, false).await?;
    let (mut adoptions, mut matching, mut faults) = (Vec::new(), 0, Vec::new());
    for (namespace, objects) in find(client, engine, &selector).await? {
        matching += objects.len();
        let Some(mut snapshot) = caches.snapshot(&namespace) else { continue };
        for remove in [without::<ServiceAccount>, without::<RoleBinding>, without::<SecretCopy>] {
            snapshot = remove(snapshot, &objects);
        }
        let plan = engine.run(&snapshot).plan;
        faults.extend(
            plan.notes
                .iter()
                .find(|it| {
                    it.reason.is_failure() || it.reason == crate::model::Reason::SourceMissing
                })
                .map(|it| format!("{namespace}: {}", it.message)),
        );
        for change in plan.changes {
            if let (Action::Create(body), Some((kind, live))) =
                (&change.action, objects.get(&change.object))
            {
                adoptions.extend(Adoption::of(
                    change.object,
                    kind.within(&namespace),
                    live,
                    body,
                    &remove_key,
                )?);
            }
        }
    }
    let summary =
        format!("{} to adopt, of {matching} that match.", counted(adoptions.len(), "object"));
    let json = json!({"policies": selection.used, "adoptions": adoptions, "matching": matching});
    inputs.output.show(&json, || [selection.lines(), lines(&adoptions), vec![summary]].concat())?;
    if let Some(first) = faults.first() {
        tracing::warn!(
            "something is wrong in {}, so less may be adopted; first in {first}",
            counted(faults.len(), "namespace")
        );
    }
    if adoptions.is_empty() {
        return Ok(Exit::Clean);
    } else if !yes && ask("Adopt them?")? != Some(true) {
        tracing::info!("nothing is changed; --yes adopts them");
        return Ok(Exit::Findings);
    }
    let mut failed = 0;
    for Adoption { write: (target, meta, patch), kind, .. } in &adoptions {
        if let Err(error) = client.write::<Value>(target, Write::MergePatch(meta, patch)).await {
            tracing::warn!("{}", if *kind == "Secret" { error.without_quotes() } else { error });
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} of {} are not adopted; run this again", adoptions.len());
    if inputs.output.format() == Format::Text {
        print(&[format!("Adopted {}.", counted(adoptions.len(), "object"))])?;
    }
    Ok(Exit::Clean)
}

/// The API server evaluates the selector. Of Secrets, only those with a granted name are read.
async fn find(
    client: &Client,
    Engine { grants, .. }: &Engine,
    selector: &str,
) -> anyhow::Result<Found> {
    let copies = BTreeSet::from_iter(grants.secrets.iter().map(|grant| grant.copy.clone()));
    let bindings = RoleBinding::is_granted(grants)
        .then(|| ("RoleBinding", Kind::of::<<RoleBinding as Managed>::Api>(), None));
    let lists = [("ServiceAccount", Kind::ACCOUNT, None)].into_iter().chain(bindings);
    let mut found = Found::new();
    for (title, kind, name) in
        lists.chain(copies.into_iter().map(|name| ("Secret", Kind::SECRET, Some(name))))
    {
        let places = grants.namespaces.iter().map(|it| kind.within(it));
        for mut target in places.chain(grants.namespaces.is_empty().then(|| kind.all())) {
            target.name.clone_from(&name);
            for mut object in client.select(&target, selector).await? {
                object.as_object_mut().map(|fields| fields.remove("data"));
                let [namespace, name] = ["namespace", "name"]
                    .map(|key| object["metadata"][key].as_str().unwrap_or_default().to_owned());
                found
                    .entry(namespace)
                    .or_default()
                    .insert(ObjectId { kind: title, name }, (kind, object));
            }
        }
    }
    Ok(found)
}

/// What the engine creates where these are missing is what may be adopted.
fn without<K: Managed>(snapshot: Snapshot, found: &BTreeMap<ObjectId, (Kind, Value)>) -> Snapshot {
    let mut rest = snapshot.all::<K>().to_vec();
    rest.retain(|it| {
        !found.contains_key(&ObjectId { kind: K::Api::KIND, name: it.meta().name.clone() })
    });
    snapshot.with(rest)
}

impl Adoption {
    /// `body` is what would have created it. `None` if it is ours already, or must not become so.
    fn of(
        id: ObjectId,
        place: Target,
        live: &Value,
        body: &Value,
        more: &[String],
    ) -> anyhow::Result<Option<Self>> {
        let (mut metadata, is_copy) =
            (Metadata::deserialize(&live["metadata"])?, id.kind == "Secret");
        let (record, provenance) = metadata.take_ownership();
        let (namespace, wanted) = (metadata.namespace.clone(), &body["metadata"]);
        if !is_copy && has_an_owner(&metadata, &record.clone().unwrap_or_default()) {
            tracing::warn!(
                "{id} in {namespace} is not adopted, because Helm, Argo CD or Flux manages it"
            );
            return Ok(None);
        }
        let (mut patch, mut removes) = (json!({}), Vec::new());
        for (map, key) in marks::on(&live["metadata"], is_copy, more)
            .into_iter()
            .filter(|(map, key)| wanted[map][key].is_null())
        {
            patch["metadata"][map][key] = Value::Null;
            removes.push(format!("{map}[{key}]"));
        }
        // The garbage collector would delete it with the other tool's resource.
        if live["metadata"]["ownerReferences"].is_array() {
            patch["metadata"]["ownerReferences"] = Value::Null;
            removes.push("ownerReferences".to_owned());
        }
        let is_ours = provenance == Provenance::Ours
            && record.is_some_and(|it| {
                it.created || id.name == DEFAULT_ACCOUNT && id.kind == "ServiceAccount"
            });
        let new = wanted["annotations"][ANNOTATION]
            .as_str()
            .filter(|_| !is_ours || id.name == DEFAULT_ACCOUNT && !removes.is_empty());
        if metadata.is_terminating() || (new.is_none() && removes.is_empty()) {
            return Ok(None);
        }
        if let Some(new) = new {
            // The server makes us a field's manager only if we change it.
            let space = if live["metadata"]["annotations"][ANNOTATION] == new { " " } else { "" };
            patch["metadata"]["annotations"][ANNOTATION] = format!("{new}{space}").into();
            patch["metadata"]["labels"][CREATED_LABEL] = "true".into();
        }
        let subjects = |of: &Value| {
            let all = Vec::<Subject>::deserialize(&of["subjects"]).unwrap_or_default().into_iter();
            BTreeSet::from_iter(
                all.map(|it| Subject::new(&it.kind, it.name, Some(it.namespace), &namespace)),
            )
        };
        let fields = ["roleRef", "type"].into_iter().filter(|field| live[field] != body[field]);
        let differs =
            fields.chain((subjects(live) != subjects(body)).then_some("subjects")).collect();
        let write = (place.named(&id.name), metadata.take_meta(), patch);
        Ok(Some(Self { namespace, kind: id.kind, name: id.name, removes, differs, write }))
    }
}

fn lines(adoptions: &[Adoption]) -> Vec<String> {
    let mut lines = Vec::new();
    for group in group_by(adoptions.iter(), |it| (it.kind, &it.name, &it.removes, &it.differs)) {
        let Adoption { kind, name, removes, differs, .. } = group[0];
        lines.push(format!("~ {kind} {name} {}", places(group.iter().map(|it| &it.namespace))));
        lines.extend(removes.iter().map(|field| format!("    - {field}")));
        lines.extend(differs.iter().map(|field| {
            format!("    ! not the {field} that the policy wants, which the controller will change")
        }));
    }
    lines.iter().map(|line| coloured(&printable(line))).collect()
}
