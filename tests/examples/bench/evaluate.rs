//! One evaluation of the built-in policy with 20 rules, on a fresh instance.

use crate::report::percentile;
use sakeeper::model::{Meta, Namespace};
use sakeeper::sandbox::{AllowedRoles, BUILTIN, Evaluator, Limits, Runtime};
use serde_json::{Value, json};
use std::time::Instant;

const RELEASE_1: &[u8] = include_bytes!("../../frozen/release-1/builtin.wasm");
/// Each is true of the namespace.
const CONDITIONS: [&str; 5] = [
    "!namespace.name.endsWith('-old')",
    "namespace.labels[?'tier'].orValue('free') in ['free', 'paid']",
    "namespace.name.split('-').exists(part, part == namespace.labels.team)",
    "has(namespace.labels.env) && namespace.labels.env.upperAscii() != 'TEST'",
    "namespace.name.matches('^team-[a-z]+$')",
];

fn templates(n: usize) -> Value {
    json!({
        "name": format!("rule-{n}"),
        "match": {"names": ["team-*"], "selector": format!("group=g{},!frozen", n % 7)},
        "accounts": [{
            "name": format!("account-{n}"),
            "labels": {"team": "${namespace.labels['team']}"},
            "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/${namespace.name}"},
            "imagePullSecrets": ["registry"],
            "roleBindings": [{"clusterRole": "edit"}],
        }],
    })
}

fn expression(n: usize) -> Value {
    let account = json!({"name": format!("account-{n}"), "imagePullSecrets": ["registry"]});
    json!({"name": format!("rule-{n}"), "when": CONDITIONS[n % 5], "accounts": [account]})
}

fn evaluator(module: &[u8], rule: fn(usize) -> Value) -> Evaluator {
    let rules = Vec::from_iter((0..20).map(rule));
    let settings = json!({"scope": {"selector": "env in (dev,prod)"}, "rules": rules});
    let module = Runtime::new(Limits::DEFAULT, None).unwrap().compile(module).unwrap();
    module.configure(&settings, AllowedRoles::Any).unwrap()
}

/// The medians for templates, for the same in release 1's module, and for expressions: from the
/// namespace going in to the checked decision coming out. They take turns, so that each meets the
/// same machine.
pub fn microseconds() -> [f64; 3] {
    let cases = [
        (evaluator(BUILTIN, templates), 4),
        (evaluator(RELEASE_1, templates), 4),
        (evaluator(BUILTIN, expression), 21),
    ];
    let labels =
        serde_json::from_value(json!({"env": "dev", "team": "web", "group": "g1"})).unwrap();
    let namespace = Namespace::new(Meta::named("team-web"), labels, Default::default());
    let mut times = [const { Vec::new() }; 3];
    for round in 0..30_000 {
        let case = round / 100 % 3;
        let (started, (evaluator, accounts)) = (Instant::now(), &cases[case]);
        let decision = evaluator.evaluate(&namespace, &[]).result.unwrap();
        times[case].push(started.elapsed().as_secs_f64() * 1e6);
        assert_eq!(decision.accounts().len(), *accounts);
    }
    times.map(|times| percentile(&times, 50))
}

pub fn run() {
    let [now, then, expressions] = microseconds();
    println!("| 20 rules | µs an evaluation |\n|---|---|");
    println!("| With templates | {now:.1}, or {:.2}× release 1's {then:.1} |", now / then);
    println!("| With an expression each | {expressions:.1} |");
}
