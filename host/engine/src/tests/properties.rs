//! Seeded property tests: random foreign objects, then a random series of decisions.

use crate::Decision;
use crate::kinds::account::Fields;
use crate::kinds::{RoleBinding, ServiceAccount, binding};
use crate::model::{
    DEFAULT_ACCOUNT, Grants, Meta, Origin, Owner, Protected, Role, StringMap, Subject, Wanted,
    WantedAccount, WantedBinding,
};
use crate::objects::{Change, Managed};
use crate::planning::{PolicyResult, Results};
use crate::testing::{ACCOUNT, BINDING, Objects, key};
use fastrand::Rng;
use serde_json::json;
use std::collections::BTreeSet;

const NAMES: [&str; 4] = ["app", "ci", "default", "job"];
const KEYS: [&str; 3] = ["a", "b", "c"];

fn subset(rng: &mut Rng, of: &[&str]) -> Vec<String> {
    of.iter().filter(|_| rng.bool()).map(|item| item.to_string()).collect()
}

fn map(rng: &mut Rng) -> StringMap {
    let pairs = subset(rng, &KEYS).into_iter().map(|key| (key, rng.u8(..3).to_string()));
    pairs.collect::<Vec<_>>().into()
}

fn fields(rng: &mut Rng) -> Fields {
    let mut pull_secrets = subset(rng, &KEYS);
    rng.shuffle(&mut pull_secrets);
    let automount = rng.bool().then(|| rng.bool());
    Fields { labels: map(rng), annotations: map(rng), pull_secrets, automount, ownership: None }
}

pub fn foreign_objects(rng: &mut Rng) -> Objects {
    let mut objects = Objects::default();
    objects.label("ns", "");
    for name in subset(rng, &NAMES) {
        let account = ServiceAccount::named(&name, fields(rng));
        objects.put(
            &key(ACCOUNT, "ns", &name),
            &ServiceAccount::patch(None, &account, "ns"),
            "someone",
        );
    }
    for account in subset(rng, &NAMES) {
        let name = binding::name_for(&account, &Role::Role("a".into()));
        let subjects = [Subject::account("ns", "someone")];
        let binding = json!({"roleRef": {"kind": "Role", "name": "a"}, "subjects": subjects});
        objects.put(&key(BINDING, "ns", &name), &binding, "someone");
    }
    if rng.bool() {
        let binding = json!({"roleRef": {"kind": "Role", "name": "usual"}, "subjects": []});
        objects.put(&key(BINDING, "ns", "c"), &binding, "someone");
    }
    objects
}

pub fn decision(rng: &mut Rng) -> Wanted {
    let accounts = subset(rng, &NAMES).into_iter().map(|name| {
        let Fields { labels, annotations, pull_secrets, automount, .. } = fields(rng);
        let roles = subset(rng, &KEYS).into_iter().map(Role::Role).collect();
        let (create, reason) = (rng.bool(), String::new());
        WantedAccount { name, create, labels, annotations, pull_secrets, automount, roles, reason }
    });
    let accounts = accounts.collect();
    let bindings = subset(rng, &KEYS).into_iter().map(|name| {
        let role = Role::Role(if rng.u8(..5) == 0 { "other" } else { "usual" }.into());
        let mut groups = subset(rng, &["x", "y", "z", "x"]);
        rng.shuffle(&mut groups);
        let subjects =
            groups.into_iter().map(|name| Subject::new("Group", name, None, "ns")).collect();
        WantedBinding {
            name,
            role,
            subjects,
            labels: map(rng),
            annotations: map(rng),
            reason: String::new(),
        }
    });
    Wanted { accounts, bindings: bindings.collect(), ..Wanted::default() }
}

pub fn result<'a>(name: &str, answer: Option<&'a Wanted>) -> PolicyResult<'a> {
    let owner = Owner { name: name.into(), origin: Origin::Resource };
    PolicyResult {
        owner,
        priority: 0,
        prune: true,
        max_removals: 50,
        release_hold: None,
        answer,
        is_held: false,
        is_withdrawn: false,
    }
}

fn plan_with(
    decision: &Wanted,
    objects: &Objects,
    adjust: impl Fn(&mut PolicyResult),
) -> Vec<Change> {
    let (mut decision, grants) = (decision.clone(), Grants { lenient: true, ..Grants::default() });
    crate::authorize(&mut decision, "ns", &grants);
    let mut policy = result("test", Some(&decision));
    adjust(&mut policy);
    let results = Results { all: vec![policy], peers: &super::alone() };
    let together = Decision { wanted: decision.clone().into(), notes: Vec::new() };
    crate::plan(&together, &results, &grants, &objects.snapshot("ns")).changes
}

fn plan(decision: &Wanted, objects: &Objects, prune: bool) -> Vec<Change> {
    plan_with(decision, objects, |policy| policy.prune = prune)
}

pub fn apply(objects: &mut Objects, changes: &[Change]) {
    let sequels = changes.iter().filter_map(|change| change.then.as_deref());
    assert!(changes.iter().chain(sequels).all(|change| objects.apply("ns", change)));
}

pub fn shown(changes: &[Change]) -> Vec<String> {
    changes.iter().map(Change::to_string).collect()
}

/// The accounts and bindings, without their versions.
pub fn content(objects: &Objects) -> (Vec<(String, Fields)>, Vec<RoleBinding>) {
    let snapshot = objects.snapshot("ns");
    let accounts =
        snapshot.all::<ServiceAccount>().iter().map(|a| (a.meta.name.clone(), a.fields.clone()));
    let bindings = snapshot.all::<RoleBinding>().iter();
    let bindings =
        bindings.map(|b| RoleBinding { meta: Meta::named(&b.meta.name), ..RoleBinding::clone(b) });
    (accounts.collect(), bindings.collect())
}

/// Every account is exactly its foreign fields with the wanted ones laid over them.
fn assert_overlay(original: &Objects, now: &Objects, decision: &Wanted, seed: u64) {
    let (original, now) = (original.snapshot("ns"), now.snapshot("ns"));
    for wanted in &decision.accounts {
        let expected = wanted.create || original.get::<ServiceAccount>(&wanted.name).is_some();
        assert!(!expected || now.get::<ServiceAccount>(&wanted.name).is_some(), "seed {seed}");
    }
    for account in now.all::<ServiceAccount>() {
        let name = &account.meta.name;
        let foreign =
            original.get::<ServiceAccount>(name).map(|a| a.fields.clone()).unwrap_or_default();
        let wanted = decision.account(name).cloned().unwrap_or_default();
        let over = |a: &StringMap, b: &StringMap| StringMap::from([a.pairs(), b.pairs()].concat());
        let fields = &account.fields;
        assert_eq!(fields.labels, over(&foreign.labels, &wanted.labels), "seed {seed}");
        assert_eq!(
            fields.annotations,
            over(&foreign.annotations, &wanted.annotations),
            "seed {seed}"
        );
        assert_eq!(fields.automount, wanted.automount.or(foreign.automount), "seed {seed}");
        assert!(fields.pull_secrets.starts_with(&foreign.pull_secrets), "seed {seed}");
        let mut expected = [foreign.pull_secrets, wanted.pull_secrets].concat();
        expected.sort();
        expected.dedup();
        let mut found = fields.pull_secrets.clone();
        found.sort();
        assert_eq!(found, expected, "seed {seed}");
    }
    for name in KEYS.into_iter().filter(|name| original.get::<RoleBinding>(name).is_none()) {
        let wanted = decision.bindings.iter().find(|it| it.name == name && !it.subjects.is_empty());
        let shown =
            |role: &Role, subjects: &[Subject], labels: &StringMap, annotations: &StringMap| {
                format!("{role} {:?} {labels:?} {annotations:?}", BTreeSet::from_iter(subjects))
            };
        let found = now
            .get::<RoleBinding>(name)
            .map(|it| (&it.content, it.content.fields.as_ref().unwrap()));
        assert_eq!(
            found.map(|(it, fields)| shown(
                &it.role,
                &it.subjects,
                &fields.labels,
                &fields.annotations
            )),
            wanted.map(|it| shown(&it.role, &it.subjects, &it.labels, &it.annotations)),
            "seed {seed}"
        );
    }
    assert!(
        original.all::<RoleBinding>().iter().all(|binding| now.all().contains(binding)),
        "seed {seed}"
    );
}

#[test]
fn plans_converge_in_one_step_spare_foreign_data_and_withdraw_to_the_original() {
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let original = foreign_objects(&mut rng);
        let mut now = original.clone();
        for _ in 0..4 {
            let (decision, prune) = (decision(&mut rng), rng.bool());
            let changes = plan(&decision, &now, prune);
            apply(&mut now, &changes);
            assert_eq!(shown(&plan(&decision, &now, prune)), [""; 0], "seed {seed}");
            assert_overlay(&original, &now, &decision, seed);
        }
        let out = Wanted::out_of_scope(String::new());
        let changes = plan(&out, &now, false);
        apply(&mut now, &changes);
        assert_overlay(&original, &now, &out, seed);
        assert_eq!(content(&now).1, content(&original).1, "seed {seed}");
        assert!(!changes.iter().any(|change| change.deletion.is_some()), "seed {seed}");
        let changes = plan(&out, &now, true);
        apply(&mut now, &changes);
        let mut now = content(&now);
        if original.count(ACCOUNT, DEFAULT_ACCOUNT) == 0 {
            now.0.retain(|(name, fields)| name != DEFAULT_ACCOUNT || *fields != Fields::default());
        }
        assert_eq!(now, content(&original), "seed {seed}");
    }
}

/// Each value, subject and object that is there.
fn things(objects: &Objects) -> BTreeSet<String> {
    let (mut things, (accounts, bindings)) = (BTreeSet::new(), content(objects));
    for (name, fields) in accounts {
        things.extend(fields.labels.pairs().iter().map(|(key, _)| format!("{name} label {key}")));
        things.extend(
            fields.annotations.pairs().iter().map(|(key, _)| format!("{name} annotation {key}")),
        );
        things
            .extend(fields.pull_secrets.iter().map(|secret| format!("{name} pulls with {secret}")));
        things.extend(fields.automount.map(|_| format!("{name} automount")));
        things.insert(name);
    }
    for RoleBinding { meta, content: binding::Binding { role, subjects, .. }, .. } in bindings {
        things.extend(subjects.iter().map(|subject| format!("{} {role} {subject}", meta.name)));
    }
    things
}

/// A first decision's objects, and a second decision.
fn about_to_change(seed: u64) -> (Objects, Wanted) {
    let mut rng = Rng::with_seed(seed);
    let mut objects = foreign_objects(&mut rng);
    let changes = plan(&decision(&mut rng), &objects, true);
    apply(&mut objects, &changes);
    (objects, decision(&mut rng))
}

#[test]
fn under_a_hold_nothing_is_lost_and_a_release_ends_as_if_there_had_been_none() {
    for seed in 0..1000 {
        let (before, next) = about_to_change(seed);
        let (mut at_once, mut held) = (before.clone(), before.clone());
        apply(&mut at_once, &plan(&next, &before, true));

        let additions = plan_with(&next, &before, |policy| policy.is_held = true);
        assert!(additions.iter().all(|change| change.counts_for.is_empty()), "seed {seed}");
        apply(&mut held, &additions);
        assert!(things(&held).is_superset(&things(&before)), "seed {seed}");
        // Only a binding that needs another role has to wait for the old one to go.
        let missing = &things(&at_once) - &things(&held);
        assert!(missing.iter().all(|thing| thing.contains(" Role/")), "seed {seed}: {missing:?}");

        let released = plan(&next, &held, true);
        apply(&mut held, &released);
        assert_eq!(content(&held), content(&at_once), "seed {seed}");
    }
}

#[test]
fn a_problem_that_keeps_everything_stops_removals_and_no_addition() {
    for seed in 0..1000 {
        let (before, next) = about_to_change(seed);
        let (mut complete, mut now) = (before.clone(), before.clone());
        apply(&mut complete, &plan(&next, &before, true));
        let mut protected = Protected::default();
        protected.everything = true;
        let changes = plan(&Wanted { protected, ..next }, &before, true);
        apply(&mut now, &changes);
        assert!(things(&now).is_superset(&things(&complete)), "seed {seed}");

        // A binding that is wanted gets the wanted role, whatever else is kept.
        let replaced = changes.iter().filter(|change| change.then.is_some());
        let replaced =
            Vec::from_iter(replaced.map(|change| format!("{} Role/", change.object.name)));
        let mut lost = &things(&before) - &things(&now);
        lost.retain(|thing| !replaced.iter().any(|binding| thing.starts_with(binding)));
        assert_eq!(lost, BTreeSet::new(), "seed {seed}");
    }
}
