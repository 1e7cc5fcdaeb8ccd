//! Seeded fuzzing of expressions. `FUZZ_SEEDS=FROM..TO` runs other seeds.

use super::helpers::{DECLARED, run};
use crate::{Expression, closing_brace};
use fastrand::Rng;
use serde_json::{Value as Json, json};
use std::ops::Range;

const FRAGMENTS: [&str; 26] = [
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "\\",
    ".",
    ".?",
    "?",
    ":",
    ",",
    "-",
    "!",
    "é",
    "\n",
    "${",
    "$${",
    "namespace",
    "namespace.labels",
    "9223372036854775807",
    ".map(x, x)",
    "1e999",
    "//",
];

fn seeds() -> Range<u64> {
    let seeds = std::env::var("FUZZ_SEEDS").unwrap_or("0..3000".into());
    let (from, to) = seeds.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Replaces a few short pieces with fragments of the grammar, or with another expression.
fn damaged(rng: &mut Rng, source: &str, other: &str) -> String {
    let mut chars: Vec<char> = source.chars().collect();
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..4));
        let digit = rng.u8(..10).to_string();
        let fragment = pick(rng, &FRAGMENTS);
        chars.splice(start..end, pick(rng, &["", &digit, fragment, fragment, other]).chars());
    }
    chars.into_iter().collect()
}

#[test]
fn a_damaged_expression_never_panics_and_gives_the_same_once_it_is_stored() {
    let mut examples = Vec::new();
    for line in include_str!("../../cel-spec/examples.jsonl").lines() {
        let (_, source, _): (String, String, Json) = serde_json::from_str(line).unwrap();
        examples.push(source);
    }
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let example = &examples[rng.usize(..examples.len())];
        let other = &examples[rng.usize(..examples.len())];
        let source = damaged(rng, example, other);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let expression = Expression::parse(&source);
            let _ = expression.check(DECLARED);
            expression.reads();
            closing_brace(&source);
            let stored =
                postcard::from_bytes(&postcard::to_allocvec(&expression).unwrap()).unwrap();
            assert_eq!(run(&stored), run(&expression));
            let _ = run(&Expression::parse(&format!("'a'.matches({source:?})")));
        }));
        assert!(outcome.is_ok(), "seed {seed}: {source:?}");
    }
}

/// An expression, and its value as Rust works it out. `None` is an error, such as an overflow.
struct Known<T> {
    source: String,
    value: Option<T>,
}

fn integer(rng: &mut Rng, depth: u8) -> Known<i64> {
    if depth == 0 {
        let value = pick(rng, &[0, 1, -1, 2, 3, 7, -10, 1 << 32, i64::MAX, i64::MIN + 1]);
        return Known { source: format!("({value})"), value: Some(value) };
    }
    let left = integer(rng, depth - 1);
    let right_depth = rng.u8(..depth);
    let right = integer(rng, right_depth);
    let operator = pick(rng, &["+", "-", "*", "/", "%", "?"]);
    if operator == "?" {
        let condition = boolean(rng, depth - 1);
        let value = condition.value.and_then(|holds| if holds { left.value } else { right.value });
        return Known {
            source: format!("({} ? {} : {})", condition.source, left.source, right.source),
            value,
        };
    }
    let value = left.value.zip(right.value).and_then(|(left, right)| match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        _ => left.checked_rem(right),
    });
    Known { source: format!("({} {operator} {})", left.source, right.source), value }
}

fn boolean(rng: &mut Rng, depth: u8) -> Known<bool> {
    if depth == 0 || rng.bool() {
        let left = integer(rng, depth);
        let right = integer(rng, 0);
        let value = left.value.zip(right.value).map(|(left, right)| left < right);
        return Known { source: format!("({} < {})", left.source, right.source), value };
    }
    let left = boolean(rng, depth - 1);
    let right = boolean(rng, depth - 1);
    // In CEL, a side that decides the result hides an error on the other.
    let deciding = rng.bool();
    let value = if left.value == Some(deciding) || right.value == Some(deciding) {
        Some(deciding)
    } else {
        left.value.and(right.value)
    };
    let a = &left.source;
    let b = &right.source;
    let source = match (deciding, rng.bool()) {
        (true, true) => format!("({a} || {b})"),
        (true, false) => format!("[0, 1].exists(side, side == 0 ? {a} : {b})"),
        (false, true) => format!("({a} && {b})"),
        (false, false) => format!("[0, 1].all(side, side == 0 ? {a} : {b})"),
    };
    Known { source, value }
}

#[test]
fn arithmetic_and_logic_agree_with_rust() {
    for seed in seeds() {
        let Known { source, value } = integer(&mut Rng::with_seed(seed), 3);
        let expected = value.map(|value| json!({"int": value.to_string()}));
        assert_eq!(run(&Expression::parse(&source)).ok(), expected, "seed {seed}: {source}");
    }
}
