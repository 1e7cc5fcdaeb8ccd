//! Seeded fuzzing of label selectors. `FUZZ_SEEDS=FROM..TO` runs other seeds.

#![allow(clippy::unwrap_used, reason = "only tests use it")]

use fastrand::Rng;
use sakeeper_guest::{Selector, StringMap};
use serde_json::{Value, json};

const KEYS: [&str; 5] = ["a", "env", "example.com/tier", "in", "notin"];
const VALUES: [&str; 6] = ["dev", "prod", "1", "20", "in", "a-b.c_d"];
const FRAGMENTS: [&str; 16] = [
    "!",
    "=",
    "!=",
    "(",
    ")",
    ",",
    ",,",
    ">",
    "<",
    " ",
    " in ",
    "/",
    "-",
    "é",
    "\0",
    "9999999999999999999",
];

/// One requirement, as the test knows it.
struct Term {
    key: &'static str,
    operator: &'static str,
    values: Vec<&'static str>,
}

impl Term {
    fn random(rng: &mut Rng) -> Self {
        let operator = pick(rng, &["In", "NotIn", "Exists", "DoesNotExist"]);
        let count = if matches!(operator, "In" | "NotIn") { rng.usize(1..4) } else { 0 };
        let values = (0..count).map(|_| pick(rng, &VALUES)).collect();
        Self { key: pick(rng, &KEYS), operator, values }
    }

    fn to_text(&self, rng: &mut Rng) -> String {
        let key = self.key;
        let space = pick(rng, &["", " ", "\t"]);
        let list = self.values.join(&format!("{space},{space}"));
        let is_short_form = self.values.len() == 1 && rng.bool();
        match self.operator {
            "In" if is_short_form => {
                format!("{key}{space}{}{space}{list}", pick(rng, &["=", "=="]))
            }
            "NotIn" if is_short_form => format!("{key}{space}!={space}{list}"),
            "In" => format!("{key} in{space}({list})"),
            "NotIn" => format!("{key} notin{space}({list})"),
            "Exists" => format!("{space}{key}"),
            _ => format!("!{space}{key}"),
        }
    }

    fn to_expression(&self) -> Value {
        json!({"key": self.key, "operator": self.operator, "values": self.values})
    }

    fn matches(&self, labels: &StringMap) -> bool {
        let is_listed = labels.get(self.key).is_some_and(|value| self.values.contains(&&**value));
        match self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => labels.contains_key(self.key),
            _ => !labels.contains_key(self.key),
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn labels(rng: &mut Rng) -> StringMap {
    let label = |rng: &mut Rng| (pick(rng, &KEYS).to_owned(), pick(rng, &VALUES).to_owned());
    (0..rng.usize(..6)).map(|_| label(rng)).collect()
}

/// Replaces a few short pieces with fragments of the grammar, or with nothing.
fn damaged(rng: &mut Rng, text: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..4));
        let fragment = if rng.bool() { pick(rng, &FRAGMENTS) } else { "" };
        chars.splice(start..end, fragment.chars());
    }
    chars.into_iter().collect()
}

#[test]
fn both_forms_match_as_their_terms_do_and_whatever_parses_round_trips() {
    let seeds = std::env::var("FUZZ_SEEDS").unwrap_or("0..5000".into());
    let (from, to) = seeds.split_once("..").unwrap();
    for seed in from.parse::<u64>().unwrap()..to.parse().unwrap() {
        let rng = &mut Rng::with_seed(seed);
        let terms: Vec<Term> = (0..rng.usize(..4)).map(|_| Term::random(rng)).collect();
        let text = terms.iter().map(|term| term.to_text(rng)).collect::<Vec<_>>().join(",");
        let selector: Selector = text.parse().unwrap();
        let labels = labels(rng);
        let expected = terms.iter().all(|term| term.matches(&labels));
        assert_eq!(selector.matches(&labels), expected, "seed {seed}: {text}");

        let expressions: Value = terms.iter().map(Term::to_expression).collect();
        let structured = json!({"matchExpressions": expressions}).to_string();
        assert_eq!(serde_json::from_str::<Selector>(&structured).unwrap(), selector, "seed {seed}");

        let from_text = damaged(rng, &text).parse::<Selector>().ok();
        let from_json = serde_json::from_str::<Selector>(&damaged(rng, &structured)).ok();
        for selector in from_text.into_iter().chain(from_json) {
            let written = json!(selector);
            let again: Result<Selector, _> = serde_json::from_value(written.clone());
            assert!(again.is_ok(), "seed {seed}: {written}");
            let again = again.unwrap();
            for labels in [labels.clone(), with_empty_values(&labels)] {
                assert_eq!(
                    again.matches(&labels),
                    selector.matches(&labels),
                    "seed {seed}: {written}"
                );
            }
        }
    }
}

fn with_empty_values(labels: &StringMap) -> StringMap {
    labels.keys().map(|key| (key.clone(), String::new())).collect()
}
