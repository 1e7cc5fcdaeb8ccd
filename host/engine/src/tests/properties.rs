//! Seeded property tests of one policy: random foreign objects, then a random series of decisions.

use super::fixtures::{
    Contents, NO_CHANGES, apply, lenient_grants, no_peers, policy_result, shown,
};
use super::objects::assert_objects;
use super::random::{self, KEYS};
use crate::Decision;
use crate::kinds::account::Fields;
use crate::kinds::{RoleBinding, ServiceAccount};
use crate::model::{DEFAULT_ACCOUNT, StringMap, Wanted, WantedAccount, WantedBinding};
use crate::objects::{Change, Snapshot};
use crate::planning::{PolicyResult, Results};
use crate::testing::{ACCOUNT, Objects};
use fastrand::Rng;
use std::collections::BTreeSet;

pub fn plan_with(
    decision: &Wanted,
    objects: &Objects,
    adjust: impl Fn(&mut PolicyResult),
) -> Vec<Change> {
    let grants = lenient_grants();
    let mut answer = decision.clone();
    crate::authorize(&mut answer, "ns", &grants);
    let mut policy = policy_result("test", Some(&answer));
    adjust(&mut policy);
    let results = Results { all: vec![policy], peers: &no_peers() };
    let composed = Decision { wanted: answer.clone().into(), notes: Vec::new() };
    crate::plan(&composed, &results, &grants, &objects.snapshot("ns")).changes
}

pub fn plan(decision: &Wanted, objects: &Objects, prune: bool) -> Vec<Change> {
    plan_with(decision, objects, |policy| policy.prune = prune)
}

/// The objects once the decision is carried out, with `prune`.
pub fn reconciled(decision: &Wanted, objects: &Objects) -> Objects {
    let mut after = objects.clone();
    apply(&mut after, &plan(decision, objects, true));
    after
}

/// The namespace is exactly what others put there, with what is wanted laid over it.
fn assert_overlay(original: &Objects, now: &Objects, decision: &Wanted, seed: u64) {
    assert_objects(original, now, decision, seed);
    let original = original.snapshot("ns");
    let now = now.snapshot("ns");
    assert_accounts(&original, &now, decision, seed);
    assert_bindings(&original, &now, decision, seed);
}

fn assert_accounts(original: &Snapshot, now: &Snapshot, decision: &Wanted, seed: u64) {
    for wanted in &decision.accounts {
        if wanted.create || original.get::<ServiceAccount>(&wanted.name).is_some() {
            assert!(now.get::<ServiceAccount>(&wanted.name).is_some(), "seed {seed}");
        }
    }
    for account in now.all::<ServiceAccount>() {
        let name = &account.meta.name;
        let foreign = match original.get::<ServiceAccount>(name) {
            Some(foreign) => foreign.fields.clone(),
            None => Fields::default(),
        };
        let wanted = decision.account(name).cloned().unwrap_or_default();
        assert_fields(&account.fields, foreign, wanted, seed);
    }
}

fn assert_fields(fields: &Fields, foreign: Fields, wanted: WantedAccount, seed: u64) {
    let labels = overlaid(&foreign.labels, &wanted.labels);
    assert_eq!(fields.labels, labels, "seed {seed}");
    let annotations = overlaid(&foreign.annotations, &wanted.annotations);
    assert_eq!(fields.annotations, annotations, "seed {seed}");
    assert_eq!(fields.automount, wanted.automount.or(foreign.automount), "seed {seed}");

    assert!(fields.pull_secrets.starts_with(&foreign.pull_secrets), "seed {seed}");
    let mut expected = [foreign.pull_secrets, wanted.pull_secrets].concat();
    expected.sort();
    expected.dedup();
    let mut found = fields.pull_secrets.clone();
    found.sort();
    assert_eq!(found, expected, "seed {seed}");
}

fn overlaid(below: &StringMap, above: &StringMap) -> StringMap {
    StringMap::from([below.pairs(), above.pairs()].concat())
}

fn assert_bindings(original: &Snapshot, now: &Snapshot, decision: &Wanted, seed: u64) {
    for name in KEYS {
        if original.get::<RoleBinding>(name).is_some() {
            continue;
        }
        let wanted = decision
            .bindings
            .iter()
            .find(|binding| binding.name == name && !binding.subjects.is_empty());
        let found = now.get::<RoleBinding>(name);
        assert_eq!(found.is_some(), wanted.is_some(), "seed {seed}");
        if let Some(found) = found
            && let Some(wanted) = wanted
        {
            assert_binding(found, wanted, seed);
        }
    }
    for foreign in original.all::<RoleBinding>() {
        assert!(now.all().contains(foreign), "seed {seed}");
    }
}

fn assert_binding(found: &RoleBinding, wanted: &WantedBinding, seed: u64) {
    assert_eq!(found.content.role, wanted.role, "seed {seed}");
    let subjects = BTreeSet::from_iter(&found.content.subjects);
    assert_eq!(subjects, BTreeSet::from_iter(&wanted.subjects), "seed {seed}");
    let fields = found.content.fields.as_ref().unwrap();
    assert_eq!(fields.labels, wanted.labels, "seed {seed}");
    assert_eq!(fields.annotations, wanted.annotations, "seed {seed}");
}

#[test]
fn plans_converge_in_one_step_spare_foreign_data_and_withdraw_to_the_original() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let original = random::foreign_objects(&mut rng);
        let mut now = original.clone();
        for _ in 0..4 {
            let decision = random::decision(&mut rng);
            let prune = rng.bool();
            let changes = plan(&decision, &now, prune);
            apply(&mut now, &changes);
            assert_eq!(shown(&plan(&decision, &now, prune)), NO_CHANGES, "seed {seed}");
            assert_overlay(&original, &now, &decision, seed);
        }

        let out_of_scope = Wanted::out_of_scope(String::new());
        let changes = plan(&out_of_scope, &now, false);
        apply(&mut now, &changes);
        assert_overlay(&original, &now, &out_of_scope, seed);
        assert_eq!(Contents::of(&now).bindings, Contents::of(&original).bindings, "seed {seed}");
        assert!(!changes.iter().any(|change| change.deletion.is_some()), "seed {seed}");

        let mut pruned = Contents::of(&reconciled(&out_of_scope, &now));
        if original.count(ACCOUNT, DEFAULT_ACCOUNT) == 0 {
            pruned.ignore_bare_default();
        }
        assert_eq!(pruned, Contents::of(&original), "seed {seed}");
    }
}

/// A line for each account, each key and pull secret on one, each subject of a binding, and each object.
fn inventory(objects: &Objects) -> BTreeSet<String> {
    let contents = Contents::of(objects);
    let mut lines = BTreeSet::new();
    for (name, fields) in contents.accounts {
        for key in fields.labels.keys() {
            lines.insert(format!("{name} label {key}"));
        }
        for key in fields.annotations.keys() {
            lines.insert(format!("{name} annotation {key}"));
        }
        for secret in &fields.pull_secrets {
            lines.insert(format!("{name} pulls with {secret}"));
        }
        if fields.automount.is_some() {
            lines.insert(format!("{name} automount"));
        }
        lines.insert(name);
    }
    for binding in contents.bindings {
        for subject in &binding.content.subjects {
            lines.insert(format!("{} {} {subject}", binding.meta.name, binding.content.role));
        }
    }
    for (kind, _, name) in contents.objects.keys() {
        lines.insert(format!("{kind} {name}"));
    }
    lines
}

/// A first decision's objects, and a second decision.
pub fn about_to_change(seed: u64) -> (Objects, Wanted) {
    let mut rng = Rng::with_seed(seed);
    let original = random::foreign_objects(&mut rng);
    let first = random::decision(&mut rng);
    let second = random::decision(&mut rng);
    (reconciled(&first, &original), second)
}

#[test]
fn under_a_hold_nothing_is_lost_and_a_release_ends_as_if_there_had_been_none() {
    for seed in 0..500 {
        let (before, next) = about_to_change(seed);
        let never_held = reconciled(&next, &before);

        let additions = plan_with(&next, &before, |policy| policy.is_held = true);
        assert!(additions.iter().all(|change| change.counts_for.is_empty()), "seed {seed}");
        let mut held = before.clone();
        apply(&mut held, &additions);
        assert!(inventory(&held).is_superset(&inventory(&before)), "seed {seed}");
        // Only a binding that needs another role has to wait for the old one to go.
        let missing = &inventory(&never_held) - &inventory(&held);
        assert!(missing.iter().all(|line| line.contains(" Role/")), "seed {seed}: {missing:?}");

        let released = reconciled(&next, &held);
        assert_eq!(Contents::of(&released), Contents::of(&never_held), "seed {seed}");
    }
}

#[test]
fn a_problem_that_keeps_everything_stops_removals_and_no_addition() {
    for seed in 0..500 {
        let (before, mut next) = about_to_change(seed);
        let without_problem = reconciled(&next, &before);
        next.protected.everything = true;
        let changes = plan(&next, &before, true);
        let mut now = before.clone();
        apply(&mut now, &changes);
        assert!(inventory(&now).is_superset(&inventory(&without_problem)), "seed {seed}");

        // A binding that is wanted gets the wanted role, whatever else is kept.
        let mut lost = &inventory(&before) - &inventory(&now);
        for replacement in changes.iter().filter(|change| change.then.is_some()) {
            let prefix = format!("{} Role/", replacement.object.name);
            lost.retain(|line| !line.starts_with(&prefix));
        }
        assert_eq!(lost, BTreeSet::new(), "seed {seed}");
    }
}
