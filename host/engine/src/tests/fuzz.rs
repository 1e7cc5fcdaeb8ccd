//! Seeded fuzzing of the readers of the record and of `managedFields`. Each case is a valid input,
//! which is often damaged at random. `FUZZ_SEEDS=FROM..TO` runs other seeds.

use super::fixtures::{NO_CHANGES, apply, shown};
use super::properties::plan;
use super::random::{self, KEYS};
use crate::kinds::{AccountWire, ServiceAccount};
use crate::model::Trimmed;
use crate::model::managers::{Appliers, Manager};
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER, OwnerIndex, Ownership};
use crate::testing::{ACCOUNT, key};
use fastrand::Rng;
use serde_json::{Value, json};
use std::ops::Range;

const FRAGMENTS: [&str; 14] =
    ["{", "}", "[", "]", ",", ":", "\"", "\\", "null", "true", "-1e999", "\\ud800", "é", "\0"];
const RECORD_KEY: &str = "f:sakeeper.dev/managed";
const RECORD_PATH: &str = "/f:metadata/f:annotations/f:sakeeper.dev~1managed";

fn seeds() -> Range<u64> {
    let seeds = std::env::var("FUZZ_SEEDS").unwrap_or("0..1000".into());
    let (from, to) = seeds.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Cuts out, repeats or inserts a few pieces.
fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..12));
        let replacement = match rng.u8(..3) {
            0 => Vec::new(),
            1 => chars[start..end].repeat(2),
            _ => pick(rng, &FRAGMENTS).chars().collect(),
        };
        chars.splice(start..end, replacement);
    }
    chars.into_iter().collect()
}

fn claims(rng: &mut Rng) -> Value {
    let mut claims = json!({});
    for _ in 0..rng.usize(..4) {
        let mut claim = json!({"set": rng.u8(..3).to_string()});
        if rng.bool() {
            claim["was"] = rng.u8(..3).to_string().into();
        }
        claims[pick(rng, &["a", "b", "c", "was", "", "a/\"é"])] = claim;
    }
    claims
}

fn names(rng: &mut Rng, choices: &[&'static str], most: usize) -> Vec<&'static str> {
    (0..rng.usize(..=most)).map(|_| pick(rng, choices)).collect()
}

fn record(rng: &mut Rng) -> String {
    let items = ["created", "labels/a", "annotations/b", "imagePullSecrets/c", "automount", "?"];
    let mut policies = json!({});
    for owner in names(rng, &["test", "file:test", "gone", "unknown:x", "file-orphan:", ""], 4) {
        policies[owner] = json!(names(rng, &items, 20));
    }
    let mut record = json!({
        "v": pick(rng, &[1, 2, 3, 3, 3, 4]),
        "object": pick(rng, &["ns/app", "ns/app", "ns/app", "ns/ci", ""]),
        "created": rng.bool(),
        "labels": claims(rng),
        "annotations": claims(rng),
        "imagePullSecrets": names(rng, &KEYS, 4),
        "policies": policies,
    });
    if rng.bool() {
        record["automount"] = json!({"set": rng.bool(), "was": pick(rng, &[None, Some(true)])});
    }
    if rng.u8(..4) == 0 {
        record["held"] = json!({"id": "h", "maxRemovals": rng.u64(..)});
    }
    record.to_string()
}

#[test]
fn any_record_is_refused_or_round_trips_and_a_forged_one_puts_no_value_back() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let mut text = record(&mut rng);
        if rng.bool() {
            text = damaged(&mut rng, &text);
        }
        if let Some(record) = Ownership::parse(&text) {
            let again = Ownership::parse(&record.to_annotation());
            assert_eq!(again.as_ref(), Some(&record), "seed {seed}");
            let index = OwnerIndex::new(Some(&record));
            for item in record.items() {
                assert_eq!(index.owners(item), record.owners(item), "seed {seed}");
            }
        }
        assert_forgery_is_harmless(&mut rng, &text, seed);
    }
}

/// A tenant writes the record on `app`. Nothing is wanted there, so values may only go.
fn assert_forgery_is_harmless(rng: &mut Rng, record: &str, seed: u64) {
    let mut objects = random::foreign_objects(rng);
    let patch = json!({"metadata": {"annotations": {ANNOTATION: record}}});
    objects.put(&key(ACCOUNT, "ns", "app"), &patch, "tenant");
    let before = objects.snapshot("ns").get::<ServiceAccount>("app").unwrap().fields.clone();

    let nothing = Default::default();
    let changes = plan(&nothing, &objects, true);
    apply(&mut objects, &changes);
    assert_eq!(shown(&plan(&nothing, &objects, true)), NO_CHANGES, "seed {seed}");

    let snapshot = objects.snapshot("ns");
    let account = snapshot.get::<ServiceAccount>("app");
    let after = &account.unwrap_or_else(|| panic!("seed {seed}: it is deleted")).fields;
    for (key, value) in after.labels.pairs() {
        assert_eq!(before.labels.get(key), Some(value), "seed {seed}");
    }
    for (key, value) in after.annotations.pairs() {
        assert_eq!(before.annotations.get(key), Some(value), "seed {seed}");
    }
    assert!(after.automount.is_none() || after.automount == before.automount, "seed {seed}");
}

/// A `fieldsV1`, with the record's key in the right place, in wrong places, or nowhere.
fn field_set(rng: &mut Rng, depth: usize) -> Value {
    let keys = ["f:metadata", "f:annotations", RECORD_KEY, "f:labels", ".", "k:{\"name\":\"é\"}"];
    let mut fields = json!({});
    if depth > 4 {
        return fields;
    }
    for _ in 0..rng.usize(..3) {
        let key = if rng.bool() { keys[depth] } else { pick(rng, &keys) };
        fields[key] = field_set(rng, depth + 1);
    }
    fields
}

fn managed_fields(rng: &mut Rng) -> Vec<Value> {
    let managers = [FIELD_MANAGER, "kubectl", "helm", "ancient-changes", "before-first-apply", ""];
    let mut entries = Vec::new();
    for manager in names(rng, &managers, 6) {
        entries.push(json!({
            "manager": manager,
            "operation": pick(rng, &["Apply", "Update"]),
            "apiVersion": "v1",
            "fieldsType": "FieldsV1",
            "fieldsV1": field_set(rng, 0),
        }));
    }
    entries
}

#[test]
fn managed_fields_are_read_as_a_whole_parse_reads_them_and_others_keep_their_entries() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let mut entries = managed_fields(&mut rng);
        let text = json!(entries).to_string();
        let managers: Vec<Manager> = serde_json::from_str(&text).unwrap();
        for (manager, entry) in managers.iter().zip(&entries) {
            if manager.manager != FIELD_MANAGER {
                let expected = entry["fieldsV1"].pointer(RECORD_PATH).is_some();
                assert_eq!(manager.has_record(), expected, "seed {seed}");
            }
        }

        let appliers = Appliers::new(Some(managers));
        entries.retain(|entry| entry["manager"] != FIELD_MANAGER);
        let is_applied = entries.iter().any(|entry| entry["operation"] == "Apply");
        assert_eq!(appliers.is_empty(), !is_applied, "seed {seed}");
        if is_applied {
            let put_back = appliers.put_back(None)["metadata"]["managedFields"].take();
            assert!(put_back.as_array().unwrap().starts_with(&entries), "seed {seed}");
            let reread = Appliers::new(serde_json::from_value(put_back).unwrap());
            assert!(!reread.may_conflict(), "seed {seed}");
        }

        read_damaged(&damaged(&mut rng, &text), &record(&mut rng));
    }
}

/// It may be refused, but must not panic.
fn read_damaged(managed_fields: &str, record: &str) {
    let annotations = json!({ANNOTATION: record});
    let text = format!(
        r#"{{"metadata": {{"name": "app", "namespace": "ns", "annotations": {annotations},
            "managedFields": {managed_fields}}}}}"#
    );
    if let Ok(wire) = serde_json::from_str::<AccountWire>(&text) {
        let appliers = ServiceAccount::trim(wire).unwrap().appliers;
        appliers.may_conflict();
        appliers.put_back(Some(true));
    }
}

#[test]
fn deep_nesting_does_not_hide_who_wrote_the_record_and_is_not_written_back() {
    let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(500), "}".repeat(500));
    let fields =
        format!(r#"{{"f:a":{deep},"f:metadata":{{"f:annotations":{{"{RECORD_KEY}":{{}}}}}}}}"#);
    let manager: Manager = serde_json::from_str(&format!(r#"{{"fieldsV1":{fields}}}"#)).unwrap();
    assert!(manager.has_record());

    let applier = format!(r#"[{{"operation":"Apply","fieldsV1":{fields}}}]"#);
    assert!(Appliers::new(serde_json::from_str(&applier).unwrap()).is_empty());
}
