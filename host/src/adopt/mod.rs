//! Records as ours what another tool or a restore left. Only metadata is written, so no access changes.

mod adoption;
mod find;
mod marks;

use crate::exit::Exit;
use crate::output::{Format, ask, coloured, print};
use crate::plan::Inputs;
use crate::preview::{group_by, places};
use crate::selection::{Selection, Version, overlooked};
use adoption::Adoption;
use anyhow::{bail, ensure};
use find::{Matches, find};
use sakeeper_controller::caches::Caches;
use sakeeper_controller::cluster::Watches;
use sakeeper_controller::policy_set::PolicySet;
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Note, Reason, counted, printable};
use sakeeper_engine::objects::{Action, Managed, Snapshot};
use serde_json::json;
use std::collections::BTreeMap;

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

#[derive(Default)]
struct AdoptionPlan {
    adoptions: Vec<Adoption>,
    /// How many objects the selector matches.
    matching: usize,
    /// The first thing that is wrong in each namespace.
    faults: Vec<String>,
}

pub async fn run(Options { selector, remove_key, yes, inputs }: Options) -> anyhow::Result<Exit> {
    let loader = inputs.modules.open()?;
    if let Some(warning) = overlooked(&inputs.policy, &loader.cluster).await {
        bail!(warning);
    }
    let selection =
        Selection::load(&inputs.policy, &loader, inputs.grants.into_grants(), Version::Serving)
            .await?;
    let client = loader.cluster.client().await?;
    let grants = &selection.set.grants;
    let caches = Caches::fill(&Watches::new(client.clone(), None), grants, false).await?;
    let found = find(client, grants, &selector).await?;
    let AdoptionPlan { adoptions, matching, faults } =
        plan(&selection.set, &caches, found, &remove_key).await?;

    let objects = counted(adoptions.len(), "object");
    let summary = format!("{objects} to adopt, of {matching} that match.");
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
    }
    if !yes && ask("Adopt them?")? != Some(true) {
        tracing::info!("nothing is changed; --yes adopts them");
        return Ok(Exit::Findings);
    }

    let mut failed = 0;
    for adoption in &adoptions {
        if let Err(error) = adoption.write(client).await {
            tracing::warn!("{error}");
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} of {} are not adopted; run this again", adoptions.len());
    if inputs.output.format() == Format::Text {
        print(&[format!("Adopted {objects}.")])?;
    }
    Ok(Exit::Clean)
}

/// Plans each namespace as if the matching objects were missing. Those that the policies would then
/// create are the ones that may be adopted.
async fn plan(
    set: &PolicySet,
    caches: &Caches,
    found: BTreeMap<String, Matches>,
    remove_keys: &[String],
) -> anyhow::Result<AdoptionPlan> {
    let mut planned = AdoptionPlan::default();
    for (namespace, matches) in found {
        planned.matching += matches.len();
        let Some(mut snapshot) = caches.snapshot(&namespace) else { continue };
        snapshot = without::<ServiceAccount>(snapshot, &matches);
        snapshot = without::<RoleBinding>(snapshot, &matches);
        snapshot = without::<SecretCopy>(snapshot, &matches);
        let plan = set.preview(&snapshot).await.plan;
        if let Some(note) = plan.notes.iter().find(|note| is_fault(note)) {
            planned.faults.push(format!("{namespace}: {}", note.message));
        }
        for change in plan.changes {
            if let Action::Create(wanted) = &change.action
                && let Some(live) = matches.get(&change.object)
                && let Some(adoption) = Adoption::of(change.object, live, wanted, remove_keys)?
            {
                planned.adoptions.push(adoption);
            }
        }
    }
    Ok(planned)
}

fn is_fault(note: &Note) -> bool {
    note.reason.is_failure() || note.reason == Reason::SourceMissing
}

fn without<K: Managed>(snapshot: Snapshot, matches: &Matches) -> Snapshot {
    let mut rest = snapshot.all::<K>().to_vec();
    rest.retain(|object| !matches.contains_key(&object.id()));
    snapshot.with(rest)
}

fn lines(adoptions: &[Adoption]) -> Vec<String> {
    let groups = group_by(adoptions.iter(), |adoption| {
        (adoption.kind, &adoption.name, &adoption.removes, &adoption.differs)
    });
    let mut lines = Vec::new();
    for group in groups {
        let Adoption { kind, name, removes, differs, .. } = group[0];
        let namespaces = places(group.iter().map(|adoption| &adoption.namespace));
        lines.push(format!("~ {kind} {name} {namespaces}"));
        for field in removes {
            lines.push(format!("    - {field}"));
        }
        for field in differs {
            lines.push(format!(
                "    ! not the {field} that the policy wants, which the controller will change"
            ));
        }
    }
    lines.iter().map(|line| coloured(&printable(line))).collect()
}
