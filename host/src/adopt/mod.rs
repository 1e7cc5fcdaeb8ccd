//! Records as ours what another tool or a restore left. Only metadata is written, so no access changes.

mod adoption;
mod differences;
mod find;
mod marks;

use crate::exit::Exit;
use crate::output::{Format, ask, coloured, print};
use crate::plan::Inputs;
use crate::preview::{group_by, places};
use crate::selection::{Selection, Version, overlooked};
use adoption::{Adoption, Consent, Obstacle};
use anyhow::{bail, ensure};
use find::{Filter, Matches, find};
use sakeeper_controller::caches::Caches;
use sakeeper_controller::cluster::{Client, Watches};
use sakeeper_controller::policy_set::PolicySet;
use sakeeper_engine::kinds::{Object, RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Note, ObjectId, Reason, counted, printable};
use sakeeper_engine::objects::{Managed, Snapshot};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A tenant chooses how many fields differ.
const MOST_FIELDS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    consent: Consent,
    /// Adopt without asking. Without it and without a terminal, the objects are only shown
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Default)]
struct AdoptionPlan {
    adoptions: Vec<Adoption>,
    /// Those that have an obstacle.
    skipped: Vec<Adoption>,
    /// How many objects the selector matches.
    matching: usize,
    /// The first thing that is wrong in each namespace.
    faults: Vec<String>,
}

pub async fn run(Options { filter, consent, yes, inputs }: Options) -> anyhow::Result<Exit> {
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
    let found = find(client, grants, &caches, &filter).await?;
    let AdoptionPlan { adoptions, skipped, matching, faults } =
        plan(&selection.set, &caches, found, &consent, client).await?;

    let objects = counted(adoptions.len(), "object");
    let summary = format!("{objects} to adopt, of {matching} that match.");
    let json = json!({
        "policies": selection.used, "adoptions": adoptions, "skipped": skipped, "matching": matching,
    });
    inputs.output.show(&json, || {
        [selection.lines(), lines(&adoptions), lines(&skipped), vec![summary]].concat()
    })?;
    if let Some(first) = faults.first() {
        tracing::warn!(
            "something is wrong in {}, so less may be adopted; first in {first}",
            counted(faults.len(), "namespace")
        );
    }
    let awaits_consent = skipped.iter().any(|object| object.obstacle == Some(Obstacle::Differs));
    if adoptions.is_empty() {
        return Ok(Exit::findings_if(awaits_consent));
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
    Ok(Exit::findings_if(awaits_consent))
}

/// Plans each namespace as if the matching objects were missing. Those that the policies would then
/// create are the ones that may be adopted.
async fn plan(
    set: &PolicySet,
    caches: &Caches,
    found: BTreeMap<String, Matches>,
    consent: &Consent,
    client: &Client,
) -> anyhow::Result<AdoptionPlan> {
    let mut planned = AdoptionPlan::default();
    for (namespace, mut matches) in found {
        planned.matching += matches.len();
        let Some(snapshot) = caches.snapshot(&namespace) else { continue };
        let plan = set.preview(&without_matches(snapshot, &matches)).await.plan;
        if let Some(note) = plan.notes.iter().find(|note| is_fault(note)) {
            planned.faults.push(format!("{namespace}: {}", note.message));
        }
        for change in &plan.changes {
            let Some(live) = matches.remove(&change.object) else { continue };
            match Adoption::of(&live, change, consent, client).await? {
                Some(adoption) if adoption.obstacle.is_some() => planned.skipped.push(adoption),
                Some(adoption) => planned.adoptions.push(adoption),
                None => {}
            }
        }
        // Their tool may delete these when it is switched off, so the user has to know of them.
        let left_behind = matches.values().filter(|live| marks::is_generated(&live.object));
        planned.skipped.extend(left_behind.map(Adoption::unwanted));
    }
    Ok(planned)
}

fn is_fault(note: &Note) -> bool {
    note.reason.is_failure() || note.reason == Reason::SourceMissing
}

fn without_matches(mut snapshot: Snapshot, matches: &Matches) -> Snapshot {
    snapshot = without::<ServiceAccount>(snapshot, matches);
    snapshot = without::<RoleBinding>(snapshot, matches);
    snapshot = without::<SecretCopy>(snapshot, matches);
    snapshot = without::<Object>(snapshot, matches);
    // Of other people's objects a snapshot knows only that their names are taken.
    let freed: Arc<BTreeSet<ObjectId>> = Arc::new(matches.keys().cloned().collect());
    for watched in &mut snapshot.kinds {
        let kind = watched.kind;
        let freed = freed.clone();
        let is_taken = watched.is_taken.clone();
        watched.is_taken = Arc::new(move |namespace, name| {
            !freed.contains(&kind.id(name)) && is_taken(namespace, name)
        });
    }
    snapshot
}

fn without<K: Managed>(snapshot: Snapshot, matches: &Matches) -> Snapshot {
    let mut rest = snapshot.all::<K>().to_vec();
    rest.retain(|object| !matches.contains_key(&object.id()));
    snapshot.with(rest)
}

fn lines(adoptions: &[Adoption]) -> Vec<String> {
    let groups = group_by(adoptions.iter(), |adoption| {
        (adoption.kind, &adoption.name, &adoption.removes, &adoption.differs, adoption.obstacle)
    });
    let mut lines = Vec::new();
    for group in groups {
        let Adoption { kind, name, removes, differs, obstacle, .. } = group[0];
        let namespaces = places(group.iter().map(|adoption| &adoption.namespace));
        lines.push(match obstacle {
            Some(why) => format!("! {kind} {name} {namespaces} is not adopted, {}", because(*why)),
            None => format!("~ {kind} {name} {namespaces}"),
        });
        for field in removes {
            lines.push(format!("    - {field}"));
        }
        let outcome = if obstacle.is_none() { ", which the controller will change" } else { "" };
        for field in differs.iter().take(MOST_FIELDS_SHOWN) {
            lines.push(format!("    ! not the {field} that the policy wants{outcome}"));
        }
        if differs.len() > MOST_FIELDS_SHOWN {
            let more = differs.len() - MOST_FIELDS_SHOWN;
            lines.push(format!("    ! and {more} more, which -o json lists"));
        }
    }
    lines.iter().map(|line| coloured(&printable(line))).collect()
}

fn because(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Differs => "because it differs; --overwrite adopts it",
        Obstacle::ManagedByOthers => "because Helm, Argo CD or Flux manages it",
        Obstacle::NotWanted => "because no policy would create it; its tool may still delete it",
    }
}
