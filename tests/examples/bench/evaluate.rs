//! One evaluation of the built-in policy with 20 rules, on a fresh instance.

use crate::report::percentile;
use sakeeper_engine::model::{Meta, Namespace};
use sakeeper_sandbox::{BUILTIN, Guest, Limits, Runtime};
use serde_json::{Value, json};
use std::time::Instant;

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

fn builtin_with(rule: fn(usize) -> Value) -> Guest {
    let rules = Vec::from_iter((0..20).map(rule));
    let settings = json!({"scope": {"selector": "env in (dev,prod)"}, "rules": rules});
    let module = Runtime::new(Limits::DEFAULT, None).unwrap().compile(BUILTIN).unwrap();
    module.with_settings(&settings).unwrap()
}

/// The medians for templates and for expressions: from the namespace going in to the decision coming
/// out. They take turns, so that each meets the same machine.
pub fn microseconds() -> [f64; 2] {
    let cases = [(builtin_with(templates), 4), (builtin_with(expression), 21)];
    let labels =
        serde_json::from_value(json!({"env": "dev", "team": "web", "group": "g1"})).unwrap();
    let namespace = Namespace::new(Meta::named("team-web"), labels, Default::default());
    let mut times = [const { Vec::new() }; 2];
    for round in 0..20_000 {
        let case = round / 100 % 2;
        let (started, (guest, accounts)) = (Instant::now(), &cases[case]);
        let decision = guest.evaluate(None, &namespace, &[]).0.unwrap();
        times[case].push(started.elapsed().as_secs_f64() * 1e6);
        assert_eq!(decision.accounts.len(), *accounts);
    }
    times.map(|times| percentile(&times, 50))
}

pub fn run() {
    let [templates, expressions] = microseconds();
    println!("| 20 rules | µs an evaluation |\n|---|---|");
    println!("| With templates | {templates:.1} |");
    println!("| With an expression each | {expressions:.1} |");
}
