//! Seeded property tests of several policies on one namespace.

use super::fixtures::{
    Contents, NO_CHANGES, apply, lenient_grants, no_peers, policy_result, shown,
};
use super::random;
use crate::model::Wanted;
use crate::model::ownership::{ANNOTATION, FIELD_MANAGER};
use crate::objects::Change;
use crate::planning::{Follows, Peers, Results};
use crate::testing::{ACCOUNT, BINDING, Objects, key};
use fastrand::Rng;
use serde_json::json;

/// In a list of these, the one that wins a conflict is first.
struct Policy {
    name: &'static str,
    /// `None` if it cannot answer.
    answer: Option<Wanted>,
}

/// Each wants its accounts created, since only the engine shows one policy another's.
fn random_answer(rng: &mut Rng) -> Wanted {
    let mut answer = random::decision(rng);
    for account in &mut answer.accounts {
        account.create = true;
    }
    crate::authorize(&mut answer, "ns", &lenient_grants());
    answer
}

fn random_policy(name: &'static str, rng: &mut Rng) -> Policy {
    Policy { name, answer: Some(random_answer(rng)) }
}

fn three_policies(rng: &mut Rng) -> Vec<Policy> {
    let mut policies =
        vec![random_policy("p", rng), random_policy("q", rng), random_policy("r", rng)];
    rng.shuffle(&mut policies);
    policies
}

fn plan_beside(peers: &Peers, policies: &[Policy], objects: &Objects) -> Vec<Change> {
    let all = policies.iter().map(|policy| policy_result(policy.name, policy.answer.as_ref()));
    let results = Results { all: all.collect(), peers };
    let decision = crate::compose(&results);
    crate::plan(&decision, &results, &lenient_grants(), &objects.snapshot("ns")).changes
}

fn plan(policies: &[Policy], objects: &Objects) -> Vec<Change> {
    plan_beside(&no_peers(), policies, objects)
}

#[track_caller]
fn converged(policies: &[Policy], objects: &Objects, seed: u64) -> Objects {
    let mut after = objects.clone();
    apply(&mut after, &plan(policies, objects));
    let remaining = plan(policies, &after);
    assert_eq!(shown(&remaining), NO_CHANGES, "seed {seed}: one write each is enough");
    after
}

/// What the objects grant: without records, the order of pull secrets, and a bare `default`.
fn effect(objects: &Objects) -> Contents {
    let mut contents = Contents::of(objects);
    for fields in contents.accounts.values_mut() {
        fields.pull_secrets.sort();
        fields.ownership = None;
    }
    contents.ignore_bare_default();
    for binding in &mut contents.bindings {
        binding.owners.clear();
    }
    for object in contents.objects.values_mut() {
        object.record.take();
    }
    contents
}

#[test]
fn withdrawing_one_policy_leaves_what_the_others_make_alone_and_withdrawing_all_the_original() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let original = random::foreign_objects(&mut rng);
        let mut policies = three_policies(&mut rng);
        let mut now = converged(&policies, &original, seed);
        let new_answer = random_answer(&mut rng);
        policies[rng.usize(..3)].answer = Some(new_answer);
        now = converged(&policies, &now, seed);
        while !policies.is_empty() {
            let from_scratch = converged(&policies, &original, seed);
            assert_eq!(effect(&now), effect(&from_scratch), "seed {seed}");

            let leaving = rng.usize(..policies.len());
            policies[leaving].answer = Some(Wanted::default());
            now = converged(&policies, &now, seed);
            let quoted_name = format!("{:?}", policies.remove(leaving).name);
            let everything = format!("{:?}", Contents::of(&now));
            assert!(!everything.contains(&quoted_name), "seed {seed}");
        }
        assert_eq!(effect(&now), effect(&original), "seed {seed}");
        let accounts = Contents::of(&now).accounts;
        assert!(accounts.values().all(|fields| fields.ownership.is_none()), "seed {seed}");
    }
}

#[test]
fn a_policy_that_cannot_answer_keeps_what_it_had_and_nothing_is_undone_when_it_can() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut policies = three_policies(&mut rng);
        let before = converged(&policies, &random::foreign_objects(&mut rng), seed);
        let silent = rng.usize(..3);
        let its_answer = policies[silent].answer.take();
        assert_eq!(shown(&plan(&policies, &before)), NO_CHANGES, "seed {seed}");

        // What another policy drops goes meanwhile, unless the silent one had it too.
        policies[(silent + 1) % 3].answer = Some(Wanted::default());
        let meanwhile = converged(&policies, &before, seed);
        policies[silent].answer = its_answer;
        let after = converged(&policies, &meanwhile, seed);
        let never_silent = converged(&policies, &before, seed);
        assert_eq!(effect(&after), effect(&never_silent), "seed {seed}");

        let mut removals = plan(&policies, &meanwhile);
        removals.retain(|change| {
            change.object.kind == ACCOUNT && change.removes && change.then.is_none()
        });
        assert_eq!(shown(&removals), NO_CHANGES, "seed {seed}");
    }
}

/// The plan of an install that follows only this policy, and may not list the others.
fn plan_of_install(policy: &Policy, objects: &Objects) -> Vec<Change> {
    let peers = Peers { follows: Follows::Names(vec![policy.name.to_owned()]), others: None };
    plan_beside(&peers, std::slice::from_ref(policy), objects)
}

/// Lets two installs take turns, after which neither may have anything left to do.
fn run_until_at_rest(first: &Policy, second: &Policy, objects: &mut Objects, seed: u64) {
    // Each may have to make way for the other once.
    for _ in 0..3 {
        for policy in [first, second] {
            let changes = plan_of_install(policy, objects);
            apply(objects, &changes);
        }
    }
    for policy in [first, second] {
        assert_eq!(shown(&plan_of_install(policy, objects)), NO_CHANGES, "seed {seed}");
    }
}

#[test]
fn a_second_install_takes_nothing_from_the_first_and_both_come_to_rest() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let original = random::foreign_objects(&mut rng);
        let first = random_policy("p", &mut rng);
        let mut second = random_policy("q", &mut rng);
        let first_alone = converged(std::slice::from_ref(&first), &original, seed);
        let changes = plan_of_install(&second, &first_alone);
        assert!(!changes.iter().any(|change| change.removes), "seed {seed}: {:?}", shown(&changes));

        let mut now = first_alone.clone();
        run_until_at_rest(&first, &second, &mut now, seed);
        second.answer = Some(Wanted::default());
        run_until_at_rest(&first, &second, &mut now, seed);
        assert_eq!(effect(&now), effect(&first_alone), "seed {seed}");
    }
}

#[test]
fn what_a_record_of_version_1_claims_waits_for_every_policy_and_counts_for_each() {
    let name = "sakeeper:ci:role:a";
    let record = json!({"v": 1, "object": format!("ns/{name}"), "created": true}).to_string();
    let binding = json!({
        "metadata": {"annotations": {ANNOTATION: record}},
        "roleRef": {"kind": "Role", "name": "a"},
        "subjects": [{"kind": "ServiceAccount", "name": "ci"}],
    });
    let mut objects = Objects::default();
    objects.label("ns", "");
    objects.put(&key(BINDING, "ns", name), &binding, FIELD_MANAGER);
    let mut policies =
        [Policy { name: "p", answer: Some(Wanted::default()) }, Policy { name: "q", answer: None }];
    assert!(plan(&policies, &objects).iter().all(|change| !change.removes));

    // So a policy that loads late is counted for what it lets go.
    policies[1].answer = Some(Wanted::default());
    let changes = plan(&policies, &objects);
    let lost = r#"- roleRef: "Role/a", - subjects: "ServiceAccount/ci""#;
    assert_eq!(shown(&changes), [format!("delete RoleBinding {name}: {lost}")]);
    assert_eq!(changes[0].counts_for.join(","), "p,q");
}
