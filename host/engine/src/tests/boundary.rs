//! Seeded property tests of a team's policy: random boundaries, answers, faults and holds.
//!
//! The judge reads the objects' JSON and plain lists of names, and shares no code with `confine`.

use super::fixtures::{apply, lenient_grants, no_peers, policy_result};
use super::random::{self, KEYS, subset};
use crate::kinds::object::REPLACEABLE;
use crate::model::{Boundary, Trimmed, Wanted, WantedAccount, WantedCopy, WantedManifest};
use crate::objects::{Change, Snapshot, SourceConfigMap, SourceSecret, WatchedKind};
use crate::planning::Results;
use crate::testing::{ACCOUNT, BINDING, Objects, key, wire};
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// What a boundary allows, as plain names.
struct Allowed {
    has_the_namespace: bool,
    roles: Vec<String>,
    groups: Vec<String>,
    annotations: Vec<String>,
    secrets: Vec<String>,
    config_maps: Vec<String>,
    network_policies: Vec<String>,
}

impl Allowed {
    fn random(rng: &mut Rng) -> Self {
        Self {
            has_the_namespace: rng.u8(..5) > 0,
            roles: subset(rng, &["a", "b", "c", "usual", "other"]),
            groups: subset(rng, &["x", "y", "z"]),
            annotations: subset(rng, &KEYS),
            secrets: subset(rng, &KEYS),
            config_maps: subset(rng, &KEYS),
            network_policies: subset(rng, &KEYS),
        }
    }

    fn boundary(&self) -> Boundary {
        let each = |prefix: &str, names: &[String]| {
            Vec::from_iter(names.iter().map(|name| format!("{prefix}/{name}")))
        };
        let boundary = json!({
            "namespaces": {"names": [if self.has_the_namespace { "n*" } else { "other-*" }]},
            "roles": each("Role", &self.roles),
            "subjects": each("Group", &self.groups),
            "accountAnnotations": self.annotations,
            "secrets": each("infra", &self.secrets),
            "configMaps": each("infra", &self.config_maps),
            "resources": each("networkpolicies.networking.k8s.io", &self.network_policies),
        });
        serde_json::from_value(boundary).unwrap()
    }

    /// The boundary's fields that the namespace breaks, where it differs from the `original`.
    fn broken_by(
        &self,
        original: &Objects,
        now: &Objects,
        other_changes: &[Change],
    ) -> BTreeSet<&'static str> {
        let mut broken = BTreeSet::new();
        let mut check = |field, listed: &[String], name: &str| {
            if !self.has_the_namespace {
                broken.insert("namespaces");
            } else if !listed.iter().any(|entry| entry == name) {
                broken.insert(field);
            }
        };
        for (key, object) in &now.all {
            let before = original.all.get(key).unwrap_or(&Value::Null);
            let (kind, _, _) = *key;
            if kind == BINDING && object != before {
                check("roles", &self.roles, object["roleRef"]["name"].as_str().unwrap());
                let subjects = object["subjects"].as_array().unwrap().iter();
                for group in subjects.filter(|subject| subject["kind"] == "Group") {
                    check("subjects", &self.groups, group["name"].as_str().unwrap());
                }
            }
            for line in &lines_of(kind, object) - &lines_of(kind, before) {
                match line.strip_prefix("annotations ").and_then(|rest| rest.split_once('=')) {
                    Some((key, _)) => check("accountAnnotations", &self.annotations, key),
                    None if !self.has_the_namespace => check("namespaces", &[], &line),
                    None => {}
                }
            }
        }
        for change in other_changes {
            let name = &change.object.name;
            match change.object.kind {
                "Secret" => check("secrets", &self.secrets, name),
                "ConfigMap" => check("configMaps", &self.config_maps, name),
                "NetworkPolicy" => check("resources", &self.network_policies, name),
                _ => check("resources", &[], name),
            }
        }
        broken
    }
}

/// A line for each value on an account, and for each subject of a binding.
fn lines_of(kind: &str, object: &Value) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    if kind == BINDING {
        for subject in object["subjects"].as_array().into_iter().flatten() {
            lines.insert(format!("{} for {}", object["roleRef"]["name"], subject["name"]));
        }
    } else if kind == ACCOUNT {
        for map in ["labels", "annotations"] {
            let entries = object["metadata"][map].as_object().into_iter().flatten();
            for (key, value) in entries.filter(|(key, _)| !key.starts_with("sakeeper.dev/")) {
                lines.insert(format!("{map} {key}={value}"));
            }
        }
        for secret in object["imagePullSecrets"].as_array().into_iter().flatten() {
            lines.insert(format!("pulls with {}", secret["name"]));
        }
        if let Some(automount) = object["automountServiceAccountToken"].as_bool() {
            lines.insert(format!("automount {automount}"));
        }
    }
    lines
}

/// The team's policy at one moment.
struct Team {
    boundary: Option<Boundary>,
    /// `None` if its module fails.
    answer: Option<Wanted>,
    is_held: bool,
    prune: bool,
}

impl Team {
    fn random(rng: &mut Rng, allowed: &Allowed) -> Self {
        let mut answer = random::decision(rng);
        answer.protected.everything = rng.u8(..4) == 0;
        let copy = |name: String| WantedCopy {
            source: format!("infra/{name}"),
            name,
            ..WantedCopy::default()
        };
        answer.secrets = subset(rng, &KEYS).into_iter().map(copy).collect();
        answer.config_maps = subset(rng, &KEYS).into_iter().map(copy).collect();
        for (api_version, kind) in [("networking.k8s.io/v1", "NetworkPolicy"), ("v1", "LimitRange")]
        {
            answer.objects.extend(subset(rng, &KEYS).into_iter().map(|name| WantedManifest {
                api_version: api_version.into(),
                kind: kind.into(),
                name,
                ..WantedManifest::default()
            }));
        }
        Self {
            boundary: Some(allowed.boundary()),
            answer: if rng.u8(..5) == 0 { None } else { Some(answer) },
            is_held: rng.u8(..3) == 0,
            prune: rng.bool(),
        }
    }

    /// One round, beside the operator's policy. Of its changes, those to accounts and bindings are
    /// made, and the others are returned.
    fn reconcile(&self, operators: &Wanted, objects: &mut Objects) -> Vec<Change> {
        let grants = lenient_grants();
        let snapshot = with_sources_and_kinds(objects.snapshot("ns"));
        let boundary = self.boundary.as_ref();
        let is_outside = boundary.is_some_and(|boundary| !boundary.covers(&snapshot.namespace));
        let mut answer = if is_outside {
            Some(Wanted::out_of_scope(String::new()))
        } else {
            self.answer.clone()
        };
        if let Some(answer) = &mut answer {
            if let Some(boundary) = boundary {
                crate::confine(answer, "ns", boundary, &grants);
            }
            crate::authorize(answer, "ns", &grants);
        }
        let mut operators = operators.clone();
        crate::authorize(&mut operators, "ns", &grants);

        let mut team = policy_result("shop", answer.as_ref());
        team.boundary = boundary;
        team.is_outside = is_outside;
        team.is_held = self.is_held;
        team.prune = self.prune;
        let all = vec![policy_result("platform", Some(&operators)), team];
        let results = Results { all, peers: &no_peers() };
        let plan = crate::plan(&crate::compose(&results), &results, &grants, &snapshot);
        let (made, others): (Vec<_>, Vec<_>) = (plan.changes.into_iter())
            .partition(|change| [ACCOUNT, BINDING].contains(&change.object.kind));
        apply(objects, &made);
        others
    }
}

fn with_sources_and_kinds(mut snapshot: Snapshot) -> Snapshot {
    for name in KEYS {
        let source =
            json!({"metadata": {"name": name, "namespace": "infra"}, "data": {"key": "eA=="}});
        let secret = SourceSecret::trim(wire::<SourceSecret>(&source)).map(Arc::new);
        snapshot.sources.push((format!("infra/{name}"), secret));
        let config_map = SourceConfigMap::trim(wire::<SourceConfigMap>(&source)).map(Arc::new);
        snapshot.config_map_sources.push((format!("infra/{name}"), config_map));
    }
    for kind in &REPLACEABLE {
        let is_taken = Arc::new(|_: &str, _: &str| false);
        snapshot.kinds.push(WatchedKind { kind, is_taken, stored_forms: Arc::default() });
    }
    snapshot
}

/// The fields that are broken at any step of a random history, in which the boundary moves too.
fn fields_broken(seed: u64, is_enforced: bool) -> BTreeSet<&'static str> {
    let mut rng = Rng::with_seed(seed);
    let original = random::foreign_objects(&mut rng);
    let mut now = original.clone();
    let mut broken = BTreeSet::new();
    for _ in 0..4 {
        let allowed = Allowed::random(&mut rng);
        let mut team = Team::random(&mut rng, &allowed);
        if !is_enforced {
            team.boundary = None;
        }
        let other_changes = team.reconcile(&Wanted::default(), &mut now);
        broken.extend(allowed.broken_by(&original, &now, &other_changes));
    }
    broken
}

#[test]
fn after_one_plan_nothing_lies_outside_the_boundary_whatever_the_policy_does() {
    for seed in 0..250 {
        assert_eq!(fields_broken(seed, true), BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn the_judge_finds_every_field_broken_when_the_boundary_is_not_enforced() {
    let broken = BTreeSet::from_iter((0..50).flat_map(|seed| fields_broken(seed, false)));
    let fields = "accountAnnotations configMaps namespaces resources roles secrets subjects";
    assert_eq!(broken, fields.split(' ').collect());
}

#[test]
fn the_operators_values_and_bindings_are_as_it_wants_whatever_the_team_does() {
    for seed in 0..250 {
        let mut rng = Rng::with_seed(seed);
        let original = random::foreign_objects(&mut rng);
        let mut now = original.clone();
        for _ in 0..4 {
            let allowed = Allowed::random(&mut rng);
            let operators = random::decision(&mut rng);
            Team::random(&mut rng, &allowed).reconcile(&operators, &mut now);

            let mut alone = Objects::default();
            alone.label("ns", "");
            let alone = super::properties::reconciled(&operators, &alone);
            for (key, object) in &alone.all {
                let (kind, _, name) = key;
                if ![ACCOUNT, BINDING].contains(kind) {
                    continue;
                }
                let wanted = lines_of(kind, object);
                let found = lines_of(kind, &now.all[key]);
                if *kind == ACCOUNT {
                    assert!(found.is_superset(&wanted), "seed {seed}: {name} has {found:?}");
                } else if !original.all.contains_key(key) {
                    assert_eq!(found, wanted, "seed {seed}: {name}");
                }
            }
        }
    }
}

#[test]
fn a_team_cannot_fill_an_account_at_once_or_by_keeping_what_it_set() {
    let app = |labels: Vec<(String, String)>, automount| Wanted {
        accounts: vec![WantedAccount {
            name: "app".into(),
            create: true,
            labels: labels.into(),
            automount,
            ..WantedAccount::default()
        }],
        ..Wanted::default()
    };
    let boundary: Boundary =
        serde_json::from_value(json!({"namespaces": {"names": ["*"]}})).unwrap();
    let mut objects = Objects::default();
    objects.label("ns", "");
    for (version, count) in [3000].into_iter().chain([200; 16]).enumerate() {
        let labels = (0..count).map(|index| (format!("v{version}-{index}"), String::new()));
        let mut answer = app(labels.collect(), None);
        answer.protected.everything = true;
        let boundary = Some(boundary.clone());
        let team = Team { boundary, answer: Some(answer), is_held: false, prune: false };
        let automount = version % 2 == 0;
        team.reconcile(&app(Vec::new(), Some(automount)), &mut objects);

        let account = &objects.all[&key(ACCOUNT, "ns", "app")];
        assert_eq!(account["automountServiceAccountToken"], automount, "version {version}");
        let has_its_labels = account["metadata"]["labels"][format!("v{version}-0")].is_string();
        assert_eq!(has_its_labels, count == 200, "version {version}");
    }
}
