//! Compares the verdicts.

use super::cases::{
    ACCEPTED_BY_BOTH, COUNT_OF_ANNOTATIONS, DIFFERENT_VALUES, REFUSED_BY_BOTH,
    REFUSED_ONLY_BY_KUBERNETES, REFUSED_ONLY_BY_SAKEEPER,
};
use super::grammar;
use super::judges::Verdict::{self, Refused, Values};
use super::judges::{ask_kubernetes, ask_sakeeper, create_namespaces};
use fastrand::Rng;
use sakeeper_tests::Plane;
use std::collections::BTreeMap;
use std::ops::Range;

const EXPRESSIONS_PER_SEED: usize = 400;
/// The refusals of sakeeper's own that a generated expression can run into.
const STRICTER: [&str; 3] = ["this always fails", "dyn(…) does not change that", "not a valid key"];

struct Verdicts {
    kubernetes: Verdict,
    sakeeper: Verdict,
}

fn ask_both(plane: &Plane, expressions: Vec<String>) -> BTreeMap<String, Verdicts> {
    let (theirs, ours) = std::thread::scope(|scope| {
        let ours = scope.spawn(|| ask_sakeeper(plane, &expressions));
        (ask_kubernetes(plane, &expressions), ours.join().unwrap())
    });
    let verdicts = theirs
        .into_iter()
        .zip(ours)
        .map(|(kubernetes, sakeeper)| Verdicts { kubernetes, sakeeper });
    expressions.into_iter().zip(verdicts).collect()
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("CEL_SEEDS").unwrap_or("0..1".into());
    let (from, to) = seeds.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

fn difference(expression: &str, verdicts: &Verdicts) -> String {
    let Verdicts { kubernetes, sakeeper } = verdicts;
    format!("{expression}\n  Kubernetes: {kubernetes:?}\n  sakeeper: {sakeeper:?}")
}

/// The last namespace has no annotations. Reading them fails in Kubernetes, and here they are empty.
fn values_agree(expression: &str, theirs: &[Option<String>], ours: &[Option<String>]) -> bool {
    let compared = ours.len() - usize::from(expression.contains("annotations"));
    theirs[..compared] == ours[..compared]
}

/// The written cases that do not come out as their list says.
fn differences_in_written_cases(plane: &Plane) -> Vec<String> {
    let mut expressions = [REFUSED_BY_BOTH, ACCEPTED_BY_BOTH, REFUSED_ONLY_BY_KUBERNETES].concat();
    expressions.extend(REFUSED_ONLY_BY_SAKEEPER.iter().map(|(expression, _)| expression));
    expressions.extend(DIFFERENT_VALUES.iter().map(|case| case.expression));
    expressions.push(COUNT_OF_ANNOTATIONS);

    let mut differences = Vec::new();
    for (expression, verdicts) in ask_both(plane, expressions.into_iter().map(Into::into).collect())
    {
        if !is_as_listed(&expression, &verdicts) {
            differences.push(difference(&expression, &verdicts));
        }
    }
    differences
}

fn is_as_listed(expression: &str, verdicts: &Verdicts) -> bool {
    match (&verdicts.kubernetes, &verdicts.sakeeper) {
        (Refused(_), Refused(_)) => REFUSED_BY_BOTH.contains(&expression),
        (Refused(_), Values(_)) => REFUSED_ONLY_BY_KUBERNETES.contains(&expression),
        (Values(_), Refused(message)) => REFUSED_ONLY_BY_SAKEEPER
            .iter()
            .any(|(listed, reason)| *listed == expression && message.contains(reason)),
        (Values(theirs), Values(ours)) if expression == COUNT_OF_ANNOTATIONS => {
            theirs.last() == Some(&None) && ours.last() == Some(&Some("<0>".to_owned()))
        }
        (Values(theirs), Values(ours)) if theirs == ours => {
            ACCEPTED_BY_BOTH.contains(&expression) && ours[0].is_some()
        }
        (Values(theirs), Values(ours)) => DIFFERENT_VALUES.iter().any(|case| {
            case.expression == expression
                && theirs[0] == Some(format!("<{}>", case.kubernetes))
                && ours[0] == case.sakeeper.map(|value| format!("<{value}>"))
        }),
    }
}

fn differences_with_seed(plane: &Plane, seed: u64) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let expressions = (0..EXPRESSIONS_PER_SEED).map(|_| grammar::expression(&mut rng)).collect();
    let mut differences = Vec::new();
    let mut refused = 0;
    let mut with_value = 0;
    let mut stricter = 0;
    for (expression, verdicts) in ask_both(plane, expressions) {
        match (&verdicts.kubernetes, &verdicts.sakeeper) {
            (Refused(_), Refused(_)) => refused += 1,
            (Values(theirs), Values(ours)) if values_agree(&expression, theirs, ours) => {
                with_value += usize::from(ours.iter().any(Option::is_some));
            }
            (Values(_), Refused(message)) if STRICTER.iter().any(|why| message.contains(why)) => {
                stricter += 1;
            }
            _ => differences.push(format!("seed {seed}: {}", difference(&expression, &verdicts))),
        }
    }
    let counts =
        format!("seed {seed}: {refused} refused, {with_value} with a value, {stricter} stricter");
    println!("{counts}");
    assert!(refused > 50 && with_value > 150 && stricter < 40, "{counts}");
    differences
}

#[test]
fn the_api_server_and_sakeeper_refuse_the_same_expressions_and_give_the_same_values() {
    let plane = Plane::start();
    create_namespaces(&plane);
    let mut differences = differences_in_written_cases(&plane);
    for seed in seeds() {
        differences.extend(differences_with_seed(&plane, seed));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
