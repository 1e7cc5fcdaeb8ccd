//! Reads one namespace, runs the policies on it, and fills in the explanation.

use super::explanation::{ExistingObject, Explanation, Rule};
use super::failed_writes;
use crate::eval::Entry;
use crate::exit::Exit;
use crate::flags::values::namespace_name;
use crate::plan::Inputs;
use crate::preview::{PlannedChange, Preview, RoleCheck, ServerCheck, View};
use crate::selection::{Selection, Version, overlooked};
use anyhow::{Context, ensure};
use sakeeper_controller::loader::Loader;
use sakeeper_controller::policy_set::Outcome;
use sakeeper_engine::kinds::{Object, RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Grants, ManifestKey, Note, Reason, RuleResult, Wanted};
use sakeeper_engine::objects::{Managed, Snapshot};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(value_parser = namespace_name)]
    namespace: String,
    #[command(flatten)]
    inputs: Inputs,
}

pub async fn run(Options { namespace, inputs }: Options) -> anyhow::Result<Exit> {
    let loader = inputs.modules.open()?;
    let grants = inputs.grants.into_grants();
    let selection = Selection::load(&inputs.policy, &loader, grants, Version::Serving).await?;
    let mut explanation = Explanation {
        policies: selection.used.clone(),
        warnings: selection.refusals.iter().map(|refused| refused.message.clone()).collect(),
        ..Explanation::default()
    };
    let decision = match selection.unwatched(&namespace) {
        Some(decision) => decision,
        None => look_at(&namespace, &selection, &loader, &mut explanation).await?,
    };
    explanation.entry = Entry::new(&namespace, &decision, true);
    explanation.warnings.extend(overlooked(&inputs.policy, &loader.cluster).await);
    inputs.output.show(&explanation, || {
        [selection.lines(), explanation.lines(&namespace, &decision)].concat()
    })?;
    for warning in &explanation.warnings {
        tracing::warn!("{warning}");
    }
    Ok(Exit::Clean)
}

/// Adds what the cluster shows to the explanation, and returns what the policies want.
async fn look_at(
    namespace: &str,
    selection: &Selection,
    loader: &Loader,
    explanation: &mut Explanation,
) -> anyhow::Result<Wanted> {
    let set = selection.set_with_peers(loader).await?;
    let client = loader.cluster.client().await?;
    let only_here = Grants { namespaces: vec![namespace.to_owned()], ..Grants::clone(&set.grants) };
    let View { mut snapshots, left_out } = View::read(selection, &only_here, &[], client).await?;
    ensure!(
        left_out.namespaces.is_empty(),
        "you may not get namespace {namespace}, or may not list its ServiceAccounts"
    );
    let snapshot = snapshots.pop();
    let snapshot =
        snapshot.context(format!("namespace {namespace} does not exist or is being deleted"))?;
    let mut outcome = set.preview(&snapshot).await;
    left_out.trim(namespace, &mut outcome, &set.names());
    explanation.left_out = left_out.sentences();
    explanation.unread = left_out;
    RoleCheck::new(client).check(&snapshot, &mut outcome).await;
    if set.policies().len() == 1
        && let Some(error) = outcome.failures().next()
    {
        return Err(error.clone().into());
    }
    explanation.rules = rules_of(&outcome);
    explanation.existing.extend(existing::<ServiceAccount>(&snapshot));
    explanation.existing.extend(existing::<RoleBinding>(&snapshot));
    explanation.existing.extend(existing::<SecretCopy>(&snapshot));
    explanation.existing.extend(existing::<Object>(&snapshot));
    explanation.existing.extend(taken_names(&snapshot, &outcome.decision.wanted));

    let Outcome { decision, mut plan, .. } = outcome;
    explanation.notes = plan.notes;
    explanation.notes.extend(ServerCheck::new(client).correct(&snapshot, &mut plan.changes).await);
    // The decision lists its problems itself.
    explanation.notes.retain(|note| note.reason != Reason::PolicyProblem);
    let may_be_held =
        plan.changes.iter().any(|change| change.removes || !change.counts_for.is_empty());
    explanation.changes = PlannedChange::all(&snapshot, plan.changes, Vec::new());
    if may_be_held && let Err(error) = find_holds(namespace, selection, loader, explanation).await {
        explanation.warnings.push(format!("the removals may be held, but {error:#}"));
    }

    let due: Vec<&PlannedChange> =
        explanation.changes.iter().filter(|change| !change.held).collect();
    if !due.is_empty() {
        let events = match failed_writes::list_events(namespace, client).await {
            Ok(events) => events,
            Err(error) => {
                explanation.warnings.push(format!("a write may have failed, but {error}"));
                Vec::new()
            }
        };
        explanation.failed_writes =
            failed_writes::latest(namespace, &due, &selection.statuses, &events);
    }
    Ok(Wanted::clone(&decision.wanted))
}

fn rules_of(outcome: &Outcome) -> Vec<Rule> {
    let mut rules = Vec::new();
    for answer in outcome.answers.iter().flatten() {
        let policy = &answer.input.policy;
        // If another policy serves the namespace, nothing else would say why this one does not.
        if outcome.decision.wanted.in_scope()
            && let Ok(wanted) = &answer.decision
            && let Some(reason) = wanted.out_of_scope.clone()
        {
            let result = RuleResult { name: "scope".into(), reason, ..RuleResult::default() };
            rules.push(Rule { policy: policy.clone(), result });
        }
        for result in answer.rules().unwrap_or_default() {
            rules.push(Rule { policy: policy.clone(), result });
        }
    }
    rules
}

fn existing<K: Managed>(snapshot: &Snapshot) -> impl Iterator<Item = ExistingObject> {
    snapshot.all::<K>().iter().map(|object| ExistingObject {
        kind: object.kind().name,
        group: object.kind().group,
        name: object.meta().name.clone(),
        managed: object.is_marked(),
        terminating: object.meta().terminating,
    })
}

/// Other people's objects that have a wanted name. Nothing but the name is known of them.
fn taken_names(snapshot: &Snapshot, wanted: &Wanted) -> Vec<ExistingObject> {
    let objects = wanted.objects.iter().map(|object| object.key());
    let copies = wanted.config_maps.iter().map(|copy| ManifestKey::of_config_map(&copy.name));
    let mut taken = Vec::new();
    for ManifestKey { kind, name, group } in objects.chain(copies) {
        let mut kinds = snapshot.kinds.iter();
        if let Some(watched) =
            kinds.find(|watched| watched.kind.name == kind && watched.kind.group == group)
            && (watched.is_taken)(snapshot.name(), name)
        {
            taken.push(ExistingObject {
                kind: watched.kind.name,
                group: watched.kind.group,
                name: name.to_owned(),
                managed: false,
                terminating: false,
            });
        }
    }
    taken
}

/// Whether a removal is held depends on all the others, so this plans for the whole cluster.
async fn find_holds(
    namespace: &str,
    selection: &Selection,
    loader: &Loader,
    explanation: &mut Explanation,
) -> anyhow::Result<()> {
    let preview = Preview::of(selection, loader).await?;
    if !preview.left_out.is_empty() {
        let is_any_held = selection.statuses.values().any(|status| status.held_removals > 0);
        ensure!(
            !is_any_held,
            "a hold counts removals in places that you may not read; see `sakeeper status`"
        );
        return Ok(());
    }
    let advice = preview.release_advice(&selection.statuses, &loader.cluster.flags()).join(" ");
    explanation.changes = preview.changes;
    explanation.changes.retain(|change| change.namespace == namespace);
    if explanation.changes.iter().any(|change| change.held) {
        let message = format!("maxRemovals holds these with those in other namespaces. {advice}");
        explanation.notes.push(Note::new(Reason::RemovalHeld, message));
    }
    Ok(())
}
