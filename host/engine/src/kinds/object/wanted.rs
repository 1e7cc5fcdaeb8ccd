//! Hands the objects that a namespace's policies want to the one planner, a kind at a time.

use super::content::{Manifest, Object, conflict};
use super::guardrails;
use super::known::CONFIG_MAP;
use super::state::{Form, State};
use crate::kinds::copies;
use crate::kinds::owned::{self, WantedObject};
use crate::model::{
    Boundary, ManifestKey, Reason, ResourceName, Setting, Wanted, WantedCopy, WantedManifest,
};
use crate::objects::{BodyWrite, Kind, WatchedKind};
use crate::planning::Planner;
use std::sync::Arc;

pub(crate) fn plan(planner: &mut Planner) {
    let snapshot = planner.snapshot;
    report_unwatched(planner);
    let mut kinds = Vec::from_iter(&snapshot.kinds);
    kinds.sort_by_key(|watched| watched.kind.write_order());
    for watched in kinds {
        let mut found: Vec<&Object> = snapshot.all::<Object>().iter().map(Arc::as_ref).collect();
        found.retain(|object| object.content.kind.is(watched.kind));
        let mut wanted = manifests(watched.kind, planner);
        if watched.kind.is(&CONFIG_MAP) {
            wanted.extend(
                planner.decision.config_maps.iter().filter_map(|copy| copy_of(copy, planner)),
            );
        }
        wanted.retain_mut(|object| compare_with_cluster(object, &found, watched, planner));
        let planned_before = planner.plan.changes.len();
        owned::plan(found.iter().copied(), wanted, planner);
        if watched.kind.is_a_guardrail() {
            guardrails::delay_deletions(planner, planned_before, watched, &found);
        }
    }
}

fn manifests<'a>(
    kind: &'static Kind,
    planner: &mut Planner<'a>,
) -> Vec<WantedObject<'a, Manifest>> {
    let mut all = Vec::new();
    for object in
        planner.decision.objects.iter().filter(|object| object.is_of(kind.group, kind.name))
    {
        let is_in = |answer: &Wanted| {
            answer.object(object.key()).is_some_and(|own| own.means_the_same(object))
        };
        if !planner.grants.allows_object(&kind.resource(), &object.name) {
            let advice = planner.grants.how_to_permit(Setting::RESOURCE, kind.resource());
            refuse(object, &advice, planner);
            continue;
        }
        let allows_it =
            |boundary: &Boundary| boundary.allows_object(&kind.resource(), &object.name);
        if planner.results.is_out_of_bounds(&planner.results.wanting(is_in), allows_it) {
            refuse(object, &Boundary::advice("resources", &kind.resource()), planner);
            continue;
        }
        let write =
            BodyWrite { api_version: object.api_version.clone(), body: object.body.clone() };
        let state = State::wanted("", Some(write), object.metadata.clone(), object.if_not_present);
        all.push(WantedObject {
            name: object.name.clone(),
            content: Manifest { kind, state: Arc::new(state) },
            needs: Vec::new(),
            is_in: Box::new(is_in),
        });
    }
    all
}

/// `None` for a source in its own namespace, because nothing is copied onto itself.
fn copy_of<'a>(
    copy: &'a WantedCopy,
    planner: &mut Planner<'a>,
) -> Option<WantedObject<'a, Manifest>> {
    let snapshot = planner.snapshot;
    if copy.is_its_source_in(snapshot.name()) {
        return None;
    }
    let mut write = None;
    let mut metadata = copy.metadata.clone();
    // A command that allows every source watches none.
    if let Some((_, source)) =
        snapshot.config_map_sources.iter().find(|(name, _)| *name == copy.source)
    {
        let keys = source.as_ref().map(|source| source.keys.iter());
        if copies::check_source(CONFIG_MAP.name, copy, keys, planner)
            && let Some(source) = source
            && let of_source = source.metadata_with(copy.keys.as_deref())
            && let Some(joined) = copies::metadata_for(copy, &of_source, planner)
        {
            let body = source.body(copy.keys.as_deref());
            write = Some(BodyWrite { api_version: CONFIG_MAP.api_version(), body });
            metadata = joined;
        }
    }
    let mut state = State::wanted(&copy.source, write, metadata, copy.if_not_present);
    if let Form::SourceMissing { keys } = &mut state.form {
        keys.clone_from(&copy.keys);
    }
    Some(WantedObject {
        name: copy.name.clone(),
        content: Manifest { kind: &CONFIG_MAP, state: Arc::new(state) },
        needs: Vec::new(),
        is_in: Box::new(|answer| answer.config_maps.iter().any(|own| own.means_the_same(copy))),
    })
}

/// Notes whether the object is stored as it is wanted. False if someone else's has its name.
fn compare_with_cluster(
    wanted: &mut WantedObject<Manifest>,
    found: &[&Object],
    watched: &WatchedKind,
    planner: &mut Planner,
) -> bool {
    let namespace = planner.snapshot.name();
    let name = &wanted.name;
    let index = found.binary_search_by(|object| object.meta.name.cmp(name));
    let is_source =
        watched.kind.is(&CONFIG_MAP) && planner.grants.is_config_map_source(namespace, name);
    if is_source || (index.is_err() && (watched.is_taken)(namespace, name)) {
        if !wanted.content.state.record.if_not_present {
            let wanting = planner.results.wanting(&wanted.is_in);
            planner.note(Reason::ObjectConflict, conflict(watched.kind, name), &wanting);
        }
        return false;
    }
    let stored = index.ok().and_then(|index| found[index].content.state.stored());
    if let Form::Wanted { write, is_stored } = &mut Arc::make_mut(&mut wanted.content.state).form
        && let Some(stored) = stored
    {
        *is_stored = watched.stored_forms.contains(write.body.digest(), stored.digest);
    }
    true
}

/// Says why each wanted object whose kind is not watched cannot be written.
fn report_unwatched(planner: &mut Planner) {
    let snapshot = planner.snapshot;
    let is_watched = |object: &WantedManifest| {
        snapshot.kinds.iter().any(|watched| object.is_of(watched.kind.group, watched.kind.name))
    };
    for object in planner.decision.objects.iter().filter(|object| !is_watched(object)) {
        let guess = ResourceName::guessed_from(&object.kind, object.group());
        let mut in_its_group = Vec::from_iter(&snapshot.unavailable);
        in_its_group.retain(|other| other.resource.group == guess.group);
        let likeliest = in_its_group.iter().find(|other| other.resource == guess);
        if let Some(unavailable) = likeliest.or(in_its_group.first()) {
            let text =
                format!("{} {} is not written: {}", object.kind, object.name, unavailable.why);
            let wanting = planner.results.wanting(|answer| answer.wants(object.key()));
            planner.note(Reason::ResourceUnavailable, text, &wanting);
        } else if !planner.grants.is_offline && !planner.grants.allows_object(&guess, &object.name)
        {
            refuse(object, &planner.grants.how_to_permit(Setting::RESOURCE, guess), planner);
        }
    }
    let config_maps = CONFIG_MAP.resource();
    if let Some(unavailable) =
        snapshot.unavailable.iter().find(|other| other.resource == config_maps)
    {
        for copy in &planner.decision.config_maps {
            let text = format!("ConfigMap {} is not written: {}", copy.name, unavailable.why);
            let wanting = planner
                .results
                .wanting(|answer| answer.wants(ManifestKey::of_config_map(&copy.name)));
            planner.note(Reason::ResourceUnavailable, text, &wanting);
        }
    }
}

fn refuse(object: &WantedManifest, why: &str, planner: &mut Planner) {
    let text = format!("{} {} is refused: {why}", object.kind, object.name);
    let wanting = planner.results.wanting(|answer| answer.wants(object.key()));
    planner.note(Reason::PolicyProblem, text, &wanting);
}
