//! Seeded property tests of objects and copies of ConfigMaps. They are in every other test's random
//! answers too, so these are only the properties that bindings do not share.

use super::fixtures::{NO_CHANGES, apply, objects_in, shown};
use super::properties::{about_to_change, plan, plan_with, reconciled};
use super::random;
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::model::{OwnMetadata, Wanted};
use crate::testing::{CLAIM, CONFIG_MAP, Key, Objects, normalize, source_key};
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
