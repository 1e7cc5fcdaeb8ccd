//! Seeded property tests of objects and copies of ConfigMaps. They are in every other test's random
//! answers too, so these are only the properties that bindings do not share.

use super::fixtures::{NO_CHANGES, apply, lenient_grants, objects_in, shown};
use super::properties::{about_to_change, plan, plan_with, reconciled};
use super::random;
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::model::{OwnMetadata, Wanted, WantedCopy, WantedManifest};
use crate::objects::Change;
use crate::testing::{
    CLAIM, CONFIG_MAP, Key, OBJECT_KINDS, Objects, QUOTA, ROLE, SOURCE, body_of, key, normalize,
    source_key,
};
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The body that the server should have for the object, and its labels. `None` if it is not wanted.
fn expected<'a>(
    (kind, _, name): &Key,
    decision: &'a Wanted,
    objects: &Objects,
) -> Option<(Value, &'a OwnMetadata)> {
    let copy = decision.config_maps.iter().find(|copy| *kind == CONFIG_MAP && copy.name == *name);
    if let Some(copy) = copy {
        let mut data = objects.all[&source_key()]["data"].as_object().unwrap().clone();
        data.retain(|key, _| copy.keys.as_ref().is_none_or(|keys| keys.contains(key)));
        return Some((json!({"data": data}), &copy.metadata));
    }
    let object =
        decision.objects.iter().find(|object| object.kind == *kind && object.name == *name)?;
    let mut body = object.body.fields().into();
    normalize(kind, &mut body);
    Some((body, &object.metadata))
}

/// Others' objects were never written, and ours are exactly as wanted. Only a claim may be left over.
pub fn assert_objects(original: &Objects, now: &Objects, decision: &Wanted, seed: u64) {
    let mut present = 0;
    for (key, found) in objects_in(now) {
        let wanted = expected(&key, decision, now);
        present += usize::from(wanted.is_some());
        if original.all.contains_key(&key) {
            continue;
        }
        let Some((body, metadata)) = wanted else {
            let (kind, _, _) = key;
            assert_eq!(kind, CLAIM, "seed {seed}: it is not wanted");
            continue;
        };
        assert_eq!(found.body, body, "seed {seed}: {key:?}");
        assert_eq!(Vec::from_iter(found.labels), metadata.labels.pairs(), "seed {seed}: {key:?}");
    }
    assert_eq!(present, decision.objects.len() + decision.config_maps.len(), "seed {seed}");
    for key in objects_in(original).keys().chain([&source_key()]) {
        assert_eq!(now.all.get(key), original.all.get(key), "seed {seed}");
    }
}

fn keys_of_ours(objects: &Objects) -> Vec<Key> {
    let mut found = objects_in(objects);
    found.retain(|_, object| !object.record.is_null());
    found.into_keys().collect()
}

#[test]
fn whatever_a_tenant_does_to_a_body_is_undone_in_one_write_also_without_the_record() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let original = random::foreign_objects(&mut rng);
        let decision = random::decision(&mut rng);
        let mut now = reconciled(&decision, &original);
        for key @ (kind, _, _) in &keys_of_ours(&now) {
            match rng.u8(..5) {
                0 => now.put(key, &random::body(&mut rng, kind), "tenant"),
                1 => now.put(key, &json!({"more": [{}]}), "tenant"),
                2 => now.put(key, &json!({"data": null, "rules": null, "spec": null}), "tenant"),
                3 => drop(now.delete(key)),
                _ => {
                    // As after `kubectl replace`, we are still among its managers.
                    let metadata = json!({"annotations": {ANNOTATION: null}});
                    now.put(key, &json!({"metadata": metadata, "more": 1}), FIELD_MANAGER);
                }
            }
        }
        let now = reconciled(&decision, &now);
        assert_objects(&original, &now, &decision, seed);
        assert_eq!(shown(&plan(&decision, &now, true)), NO_CHANGES, "seed {seed}");
    }
}

#[test]
fn once_it_is_there_an_if_not_present_object_is_never_written() {
    for seed in 0..200 {
        let (before, mut seeding) = about_to_change(seed);
        seeding.objects.iter_mut().for_each(|object| object.if_not_present = true);
        seeding.config_maps.iter_mut().for_each(|copy| copy.if_not_present = true);
        let mut now = reconciled(&seeding, &before);
        let seeded = objects_in(&now);
        for (key, old) in objects_in(&before) {
            let is_kept = seeded.get(&key).is_some_and(|new| new.body == old.body);
            assert!(is_kept || expected(&key, &seeding, &now).is_none(), "seed {seed}: {key:?}");
        }
        let keys = seeded.keys().filter(|key| expected(key, &seeding, &now).is_some());
        assert_eq!(keys.count(), seeding.objects.len() + seeding.config_maps.len(), "seed {seed}");

        for key in seeded.keys() {
            now.put(key, &json!({"more": "the tenant's"}), "tenant");
        }
        let another = random::decision(&mut Rng::with_seed(seed));
        for next in [seeding, another, Wanted::default()] {
            let after = reconciled(&next, &now);
            for key in seeded.keys() {
                assert_eq!(after.all.get(key), now.all.get(key), "seed {seed}");
            }
        }
    }
}

/// A line for each label and field of an object, and for each verb of a Role. Values may change.
fn fields(objects: &Objects) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for ((kind, _, name), object) in objects_in(objects) {
        let prefix = format!("{kind} {name}");
        lines.extend(object.labels.keys().map(|label| format!("{prefix} label {label}")));
        // A copy follows its source, which no hold delays.
        if object.record["source"].is_null() {
            add_fields(&prefix, &object.body, &mut lines);
        }
    }
    lines
}

fn add_fields(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                add_fields(&format!("{path}.{name}"), field, lines);
            }
        }
        Value::Array(entries) => {
            for entry in entries {
                add_fields(&format!("{path}[{}]", entry.as_str().unwrap_or("")), entry, lines);
            }
        }
        _ => drop(lines.insert(path.to_owned())),
    }
}

#[test]
fn an_object_loses_a_field_only_by_a_change_that_is_counted_and_so_not_under_a_hold() {
    for seed in 0..200 {
        let (before, next) = about_to_change(seed);
        let mut uncounted = plan(&next, &before, true);
        uncounted.retain(|change| change.counts_for.is_empty() && change.then.is_none());
        for changes in [uncounted, plan_with(&next, &before, |policy| policy.is_held = true)] {
            let mut after = before.clone();
            apply(&mut after, &changes);
            assert_eq!(&fields(&before) - &fields(&after), BTreeSet::new(), "seed {seed}");
        }
    }
}

fn wanting(kind: &str, body: &Value) -> Wanted {
    let kind = OBJECT_KINDS.iter().find(|known| known.name == kind).unwrap();
    let object = WantedManifest {
        api_version: kind.api_version(),
        kind: kind.name.to_owned(),
        name: "ours".into(),
        body: body_of(body),
        ..WantedManifest::default()
    };
    Wanted { objects: vec![object], ..Wanted::default() }
}

fn copying(keys: &[&str]) -> Wanted {
    let keys = Some(keys.iter().map(|key| key.to_string()).collect());
    let copy =
        WantedCopy { name: "ours".into(), source: SOURCE.into(), keys, ..WantedCopy::default() };
    Wanted { config_maps: vec![copy], ..Wanted::default() }
}

fn empty_namespace() -> Objects {
    let mut objects = Objects::default();
    objects.label("ns", "");
    objects
}

#[test]
fn a_copy_with_a_key_that_is_no_longer_listed_goes_even_with_nothing_to_copy() {
    // The second is too large for its body to be cached.
    for value in ["A".to_owned(), "A".repeat(100_000)] {
        let mut objects = empty_namespace();
        objects.put(&source_key(), &json!({"data": {"a": value}}), "someone");
        let mut objects = reconciled(&copying(&["a"]), &objects);
        assert_eq!(shown(&plan(&copying(&["b"]), &objects, true)), ["delete ConfigMap ours"]);
        objects.delete(&source_key());
        assert_eq!(shown(&plan(&copying(&["a", "b"]), &objects, true)), NO_CHANGES);
    }
}

#[test]
fn a_copy_cannot_have_an_objects_name() {
    let mut both =
        Wanted { config_maps: copying(&["a"]).config_maps, ..wanting(CONFIG_MAP, &json!({})) };
    crate::authorize(&mut both, "ns", &lenient_grants());
    let problem = "copying infra/ca as ConfigMap ours is refused: an entry of `objects` already has that name";
    assert_eq!(both.problems, [problem]);
}

#[test]
fn a_change_to_a_body_too_large_for_the_record_is_counted_and_held() {
    let large = "x".repeat(20_000);
    let first = wanting(CONFIG_MAP, &json!({"data": {"large": large, "small": "x"}}));
    let objects = reconciled(&first, &empty_namespace());
    let next = wanting(CONFIG_MAP, &json!({"data": {"large": large}}));
    let is_counted = |change: &Change| !change.counts_for.is_empty();
    assert_eq!(Vec::from_iter(plan(&next, &objects, true).iter().map(is_counted)), [true]);
    assert_eq!(shown(&plan_with(&next, &objects, |policy| policy.is_held = true)), NO_CHANGES);
}

#[test]
fn a_guardrail_that_is_only_kept_is_repaired_from_our_own_record() {
    let mut with_a_problem = Wanted::default();
    with_a_problem.protected.everything = true;
    let ways_to_keep: [&dyn Fn(&Objects) -> _; 3] = [
        &|objects| plan(&with_a_problem, objects, true),
        &|objects| plan_with(&Wanted::default(), objects, |policy| policy.is_held = true),
        &|objects| plan_with(&Wanted::default(), objects, |policy| policy.answer = None),
    ];
    for (kind, is_guardrail) in [(QUOTA, true), (CONFIG_MAP, true), (ROLE, false), (CLAIM, false)] {
        let ours = key(kind, "ns", "ours");
        let body = json!({"spec": {"hard": {"cpu": "1000m"}}});
        let written = reconciled(&wanting(kind, &body), &empty_namespace());
        for plan_keeping in ways_to_keep {
            assert_eq!(shown(&plan_keeping(&written)), NO_CHANGES);
            let mut now = written.clone();
            now.put(&ours, &json!({"spec": {"hard": {"cpu": "99"}}}), "tenant");
            let mut restored = now.clone();
            restored.restore(&ours);
            assert!(plan_keeping(&restored).iter().all(|change| change.body_write.is_none()));

            let expected =
                body_of(if is_guardrail { &written.all[&ours] } else { &now.all[&ours] });
            let repairs = plan_keeping(&now);
            assert!(
                repairs.iter().all(|change| change.is_only_kept && change.counts_for.is_empty())
            );
            apply(&mut now, &repairs);
            assert_eq!(body_of(&now.all[&ours]), expected, "{kind}");
            assert_eq!(shown(&plan_keeping(&now)), NO_CHANGES);
        }
    }
}
