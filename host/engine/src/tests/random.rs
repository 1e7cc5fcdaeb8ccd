//! Random objects and answers. They have few names and keys, so that they often collide.

use crate::kinds::account::Fields;
use crate::kinds::{ServiceAccount, binding};
use crate::model::{
    OwnMetadata, Role, StringMap, Subject, Wanted, WantedAccount, WantedBinding, WantedCopy,
    WantedManifest,
};
use crate::objects::{Kind, Managed};
use crate::testing::{
    ACCOUNT, BINDING, CONFIG_MAP, OBJECT_KINDS, Objects, QUOTA, ROLE, SOURCE, body_of, key,
    source_key,
};
use fastrand::Rng;
use serde_json::{Map, Value, json};

const ACCOUNT_NAMES: [&str; 4] = ["app", "ci", "default", "job"];
/// The keys of labels and annotations, and the names of pull secrets, roles and bindings.
pub const KEYS: [&str; 3] = ["a", "b", "c"];
/// Objects of every kind have it.
const OBJECT_NAME: &str = "a";

pub fn subset(rng: &mut Rng, of: &[&str]) -> Vec<String> {
    of.iter().filter(|_| rng.bool()).map(|item| item.to_string()).collect()
}

fn string_map(rng: &mut Rng) -> StringMap {
    let mut pairs = Vec::new();
    for key in subset(rng, &KEYS) {
        pairs.push((key, rng.u8(..3).to_string()));
    }
    pairs.into()
}

fn fields(rng: &mut Rng) -> Fields {
    let mut pull_secrets = subset(rng, &KEYS);
    rng.shuffle(&mut pull_secrets);
    let automount = if rng.bool() { Some(rng.bool()) } else { None };
    let labels = string_map(rng);
    let annotations = string_map(rng);
    Fields { labels, annotations, pull_secrets, automount, ..Fields::default() }
}

/// The namespace `ns`, with accounts, bindings and objects that someone else made, and the source.
pub fn foreign_objects(rng: &mut Rng) -> Objects {
    let mut objects = Objects::default();
    objects.label("ns", "");
    for name in subset(rng, &ACCOUNT_NAMES) {
        let account = ServiceAccount::named(&name, fields(rng));
        let body = ServiceAccount::patch(None, &account, "ns");
        objects.put(&key(ACCOUNT, "ns", &name), &body, "someone");
    }
    for account in subset(rng, &ACCOUNT_NAMES) {
        let name = binding::name_for(&account, &Role::Role("a".into()));
        let subjects = [Subject::account("ns", "someone")];
        let binding = json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": subjects});
        objects.put(&key(BINDING, "ns", &name), &binding, "someone");
    }
    if rng.bool() {
        let binding = json!({"roleRef": {"kind": "Role", "name": "usual"}, "subjects": []});
        objects.put(&key(BINDING, "ns", "c"), &binding, "someone");
    }
    for kind in &OBJECT_KINDS {
        if rng.u8(..8) == 0 {
            objects.put(&key(kind.name, "ns", OBJECT_NAME), &body(rng, kind.name), "someone");
        }
    }
    objects.put(&source_key(), &json!({"data": {"a": "A", "b": "B", "c": "C"}}), "someone");
    objects
}

/// The server stores a quota's `1000m`, and every claim, otherwise than it was sent.
pub fn body(rng: &mut Rng, kind: &str) -> Value {
    let mut values = Map::new();
    for key in subset(rng, &["cpu", "pods"]) {
        values.insert(key, ["1000m", "1", "2"][rng.usize(..3)].into());
    }
    match kind {
        CONFIG_MAP => json!({"data": values}),
        ROLE => json!({"rules": [{"resources": ["pods"], "verbs": subset(rng, &["get", "list"])}]}),
        QUOTA => json!({"spec": {"hard": values}}),
        _ => json!({"spec": {"resources": {"requests": values}}}),
    }
}

/// One policy's answer, which is not yet authorized.
pub fn decision(rng: &mut Rng) -> Wanted {
    let mut wanted = Wanted::default();
    for name in subset(rng, &ACCOUNT_NAMES) {
        wanted.accounts.push(wanted_account(rng, name));
    }
    for name in subset(rng, &KEYS) {
        wanted.bindings.push(wanted_binding(rng, name));
    }
    for kind in &OBJECT_KINDS {
        if rng.u8(..3) == 0 {
            add_object(rng, kind, &mut wanted);
        }
    }
    wanted
}

fn add_object(rng: &mut Rng, kind: &Kind, wanted: &mut Wanted) {
    let name = OBJECT_NAME.to_owned();
    let metadata = OwnMetadata { labels: string_map(rng), ..OwnMetadata::default() };
    if kind.name == CONFIG_MAP && rng.bool() {
        return wanted.config_maps.push(wanted_copy(rng, name, metadata));
    }
    wanted.objects.push(WantedManifest {
        api_version: kind.api_version(),
        kind: kind.name.to_owned(),
        name,
        metadata,
        body: body_of(&body(rng, kind.name)),
        ..WantedManifest::default()
    });
}

fn wanted_copy(rng: &mut Rng, name: String, metadata: OwnMetadata) -> WantedCopy {
    let some_keys = subset(rng, &KEYS);
    let keys = if some_keys.is_empty() { None } else { Some(some_keys) };
    WantedCopy { name, source: SOURCE.to_owned(), keys, metadata, ..WantedCopy::default() }
}

fn wanted_account(rng: &mut Rng, name: String) -> WantedAccount {
    let Fields { labels, annotations, pull_secrets, automount, .. } = fields(rng);
    let roles = subset(rng, &KEYS).into_iter().map(Role::Role).collect();
    let create = rng.bool();
    let reason = String::new();
    WantedAccount { name, create, labels, annotations, pull_secrets, automount, roles, reason }
}

fn wanted_binding(rng: &mut Rng, name: String) -> WantedBinding {
    let role_name = if rng.u8(..5) == 0 { "other" } else { "usual" };
    let mut groups = subset(rng, &["x", "y", "z", "x"]);
    rng.shuffle(&mut groups);
    let subjects = groups.into_iter().map(|group| Subject::new("Group", group, None, "ns"));
    WantedBinding {
        expires_at: None,
        name,
        role: Role::Role(role_name.into()),
        subjects: subjects.collect(),
        labels: string_map(rng),
        annotations: string_map(rng),
        reason: String::new(),
    }
}
