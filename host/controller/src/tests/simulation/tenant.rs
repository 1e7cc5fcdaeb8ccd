//! What a tenant does in a namespace: to their own accounts, and to what we wrote.

use super::judge::Judge;
use super::objects::{is_the_tenants, object_keys};
use super::variant::BINDING_NAME;
use fastrand::Rng;
use sakeeper_engine::model::ownership::{ANNOTATION, FIELD_MANAGER};
use sakeeper_engine::testing::{ACCOUNT, BINDING, Key, Objects, QUOTA, ROLE, key};
use serde_json::{Value, json};

pub fn write(namespace: &str, objects: &mut Objects, judge: &mut Judge, rng: &mut Rng) {
    let name = ["ci", "ci", "app", "default", BINDING_NAME, BINDING_NAME][rng.usize(..6)];
    let key = key(if name == BINDING_NAME { BINDING } else { ACCOUNT }, namespace, name);
    let patch = match objects.all.get(&key) {
        None if key.0 == BINDING => return,
        None => {
            judge.had_cloud.insert(key.clone());
            json!({"metadata": {"annotations": {"cloud": "theirs"}}})
        }
        Some(_) if rng.u8(..5) == 0 => {
            judge.log(format_args!("the tenant deletes {key:?}"));
            objects.delete(&key);
            return judge.deleted(&key);
        }
        Some(binding) if key.0 == BINDING => binding_patch(binding, rng),
        Some(account) => account_patch(&key, account, judge, rng),
    };
    judge.log(format_args!("the tenant writes {key:?}: {patch}"));
    objects.put(&key, &patch, "tenant");
}

pub fn write_object(namespace: &str, objects: &mut Objects, judge: &mut Judge, rng: &mut Rng) {
    let key = rng.choice(object_keys(namespace)).unwrap();
    let (kind, _, _) = key;
    let Some(object) = objects.all.get(&key) else {
        judge.log(format_args!("the tenant creates {key:?}"));
        return objects.put(&key, &json!({"data": {"own": "x"}}), "tenant");
    };
    let mut manager = "tenant";
    let patch = match rng.u8(..6) {
        0 => {
            judge.log(format_args!("the tenant deletes {key:?}"));
            objects.delete(&key);
            return judge.deleted(&key);
        }
        1 if kind == ROLE => json!({"metadata": {"finalizers": null}}),
        2 | 3 if kind == ROLE => json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        _ if kind == ROLE => json!({"rules": with(&object["rules"], json!({"verbs": ["*"]}))}),
        1 | 2 if kind == QUOTA && !is_the_tenants(object) => {
            // As after `kubectl replace`, we are still among its managers.
            manager = FIELD_MANAGER;
            json!({"metadata": {"annotations": {ANNOTATION: null}}, "spec": {"hard": {"cpu": "9"}}})
        }
        3 => json!({"status": {"used": rng.u8(..)}}),
        _ => json!({"data": {"own": "x"}, "spec": {"more": [{}]}}),
    };
    judge.log(format_args!("the tenant writes {key:?}: {patch}"));
    objects.put(&key, &patch, manager);
}

fn with(list: &Value, more: Value) -> Vec<Value> {
    list.as_array().into_iter().flatten().cloned().chain([more]).collect()
}

fn binding_patch(binding: &Value, rng: &mut Rng) -> Value {
    match rng.u8(..6) {
        0 | 1 => {
            json!({"subjects": with(&binding["subjects"], json!({"kind": "User", "name": "tenant"}))})
        }
        2 => json!({"subjects": null}),
        3 => json!({"metadata": {"finalizers": null}}),
        _ => json!({"metadata": {"finalizers": ["example.com/stay"]}}),
    }
}

fn account_patch(key: &Key, account: &Value, judge: &mut Judge, rng: &mut Rng) -> Value {
    match rng.u8(..4) {
        0 => {
            judge.had_cloud.remove(key);
            json!({"metadata": {"annotations": {"cloud": "tampered"}}})
        }
        1 => {
            judge.amended.remove(key);
            json!({"imagePullSecrets": null})
        }
        _ => {
            judge.amended.insert(key.clone());
            let secrets = with(&account["imagePullSecrets"], json!({"name": "own"}));
            json!({"metadata": {"labels": {"own": "x"}}, "imagePullSecrets": secrets})
        }
    }
}
