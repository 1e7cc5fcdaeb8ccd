//! Seeded property tests of several policies on one namespace.

use super::properties::{apply, content, decision, foreign_objects, result, shown};
use crate::kinds::RoleBinding;
use crate::kinds::account::Fields;
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::model::{DEFAULT_ACCOUNT, Grants, PolicyName, Wanted};
use crate::objects::Change;
use crate::planning::{Follows, Peers, Results};
use crate::testing::{BINDING, Objects, key};
use fastrand::Rng;
use serde_json::json;

/// By rank. One with no decision cannot answer.
type Set = Vec<(PolicyName, Option<Wanted>)>;

fn grants() -> Grants {
    Grants { lenient: true, ..Grants::default() }
}

/// Each wants its accounts created, since only the engine shows one policy another's.
fn answer(rng: &mut Rng) -> Option<Wanted> {
    let mut wanted = decision(rng);
    wanted.accounts.iter_mut().for_each(|account| account.create = true);
    crate::authorize(&mut wanted, "ns", &grants());
    Some(wanted)
}

fn set(rng: &mut Rng) -> Set {
    let mut set = Vec::from_iter(["p", "q", "r"].map(|name| (name.into(), answer(rng))));
    rng.shuffle(&mut set);
    set
}

fn plan_beside(peers: &Peers, set: &Set, objects: &Objects) -> Vec<Change> {
    let all = set.iter().map(|(name, answer)| result(name, answer.as_ref())).collect();
    let results = Results { all, peers };
    let decision = crate::compose(&results);
    crate::plan(&decision, &results, &grants(), &objects.snapshot("ns")).changes
}

fn plan(set: &Set, objects: &Objects) -> Vec<Change> {
    plan_beside(&super::alone(), set, objects)
}

#[track_caller]
fn converged(set: &Set, objects: &Objects, seed: u64) -> Objects {
    let mut objects = objects.clone();
    let changes = plan(set, &objects);
    apply(&mut objects, &changes);
    assert_eq!(shown(&plan(set, &objects)), [""; 0], "seed {seed}: one write each is enough");
    objects
}

/// What the objects grant: without records, the order of pull secrets, and a bare `default`.
fn effect(objects: &Objects) -> (Vec<(String, Fields)>, Vec<RoleBinding>) {
    let (mut accounts, mut bindings) = content(objects);
    for (_, fields) in &mut accounts {
        fields.pull_secrets.sort();
        fields.ownership = None;
    }
    accounts.retain(|(name, fields)| name != DEFAULT_ACCOUNT || *fields != Fields::default());
    bindings.iter_mut().for_each(|binding| binding.owners.clear());
    (accounts, bindings)
}

#[test]
fn withdrawing_one_policy_leaves_what_the_others_make_alone_and_withdrawing_all_the_original() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let (original, mut set) = (foreign_objects(&mut rng), set(&mut rng));
        let mut now = converged(&set, &original, seed);
        set[rng.usize(..3)].1 = answer(&mut rng);
        now = converged(&set, &now, seed);
        while !set.is_empty() {
            assert_eq!(effect(&now), effect(&converged(&set, &original, seed)), "seed {seed}");
            let leaving = rng.usize(..set.len());
            set[leaving].1 = Some(Wanted::default());
            now = converged(&set, &now, seed);
            let (name, _) = set.remove(leaving);
            assert!(!format!("{:?}", content(&now)).contains(&format!("{name:?}")), "seed {seed}");
        }
        assert_eq!(effect(&now), effect(&original), "seed {seed}");
        assert!(
            content(&now).0.iter().all(|(_, fields)| fields.ownership.is_none()),
            "seed {seed}"
        );
    }
}

#[test]
fn a_policy_that_cannot_answer_keeps_what_it_had_and_nothing_is_undone_when_it_can() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let mut set = set(&mut rng);
        let before = converged(&set, &foreign_objects(&mut rng), seed);
        let silent = rng.usize(..3);
        let its_answer = set[silent].1.take();
        assert_eq!(shown(&plan(&set, &before)), [""; 0], "seed {seed}");

        // What another policy drops goes meanwhile, unless the silent one had it too.
        set[(silent + 1) % 3].1 = Some(Wanted::default());
        let meanwhile = converged(&set, &before, seed);
        set[silent].1 = its_answer;
        let after = converged(&set, &meanwhile, seed);
        assert_eq!(effect(&after), effect(&converged(&set, &before, seed)), "seed {seed}");
        let removals = plan(&set, &meanwhile)
            .into_iter()
            .filter(|change| change.removes && change.then.is_none());
        let from_accounts =
            Vec::from_iter(removals.filter(|change| change.object.kind == "ServiceAccount"));
        assert_eq!(shown(&from_accounts), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_second_install_takes_nothing_from_the_first_and_both_come_to_rest() {
    let plan_of = |set: &Set, objects: &Objects| {
        let follows = Follows::Names(vec![set[0].0.to_string()]);
        plan_beside(&Peers { follows, others: None }, set, objects)
    };
    let rest = |installs: &[Set; 2], objects: &mut Objects, seed: u64| {
        // Each may have to make way for the other once.
        for set in installs.iter().cycle().take(6) {
            let changes = plan_of(set, objects);
            apply(objects, &changes);
        }
        for set in installs {
            assert_eq!(shown(&plan_of(set, objects)), [""; 0], "seed {seed}");
        }
    };
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let original = foreign_objects(&mut rng);
        let mut installs = ["p", "q"].map(|name| vec![(name.into(), answer(&mut rng))]);
        let alone = converged(&installs[0], &original, seed);
        let changes = plan_of(&installs[1], &alone);
        assert!(!changes.iter().any(|change| change.removes), "seed {seed}: {:?}", shown(&changes));

        let mut now = alone.clone();
        rest(&installs, &mut now, seed);
        installs[1][0].1 = Some(Wanted::default());
        rest(&installs, &mut now, seed);
        assert_eq!(effect(&now), effect(&alone), "seed {seed}");
    }
}

#[test]
fn what_a_record_of_version_1_claims_waits_for_every_policy_and_counts_for_each() {
    let (mut objects, name) = (Objects::default(), "sakeeper:ci:role:a");
    objects.label("ns", "");
    let record = json!({"v": 1, "object": format!("ns/{name}"), "created": true}).to_string();
    let binding = json!({"metadata": {"annotations": {ANNOTATION: record}},
        "roleRef": {"kind": "Role", "name": "a"}, "subjects": [{"kind": "ServiceAccount", "name": "ci"}]});
    objects.put(&key(BINDING, "ns", name), &binding, FIELD_MANAGER);
    let with = |second| vec![("p".into(), Some(Wanted::default())), ("q".into(), second)];
    assert!(plan(&with(None), &objects).iter().all(|change| !change.removes));

    // So a policy that loads late is counted for what it lets go.
    let changes = plan(&with(Some(Wanted::default())), &objects);
    assert_eq!(shown(&changes), [format!("delete RoleBinding {name}")]);
    assert_eq!(changes[0].counts_for.join(","), "p,q");
}
