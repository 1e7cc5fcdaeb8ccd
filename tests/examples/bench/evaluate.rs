//! One evaluation of the built-in policy with 20 rules, on a fresh instance.

use crate::report::percentile;
use sakeeper::model::{Meta, Namespace};
use sakeeper::sandbox::{AllowedRoles, BUILTIN, Limits, Runtime};
use serde_json::json;
use std::time::Instant;

/// The median, from the namespace going in to the checked decision coming out.
pub fn microseconds() -> f64 {
    let rules = (0..20).map(|n| {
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
    });
    let settings =
        json!({"scope": {"selector": "env in (dev,prod)"}, "rules": rules.collect::<Vec<_>>()});
    let module = Runtime::new(Limits::DEFAULT, None).unwrap().compile(BUILTIN).unwrap();
    let evaluator = module.configure(&settings, AllowedRoles::Any).unwrap();
    let labels =
        serde_json::from_value(json!({"env": "dev", "team": "web", "group": "g1"})).unwrap();
    let namespace = Namespace::new(Meta::named("team-web"), labels, Default::default());
    let times = (0..10_000).map(|_| {
        let started = Instant::now();
        let decision = evaluator.evaluate(&namespace, &[]).result.unwrap();
        let took = started.elapsed().as_secs_f64() * 1e6;
        assert_eq!(decision.accounts().len(), 4);
        took
    });
    percentile(&times.collect::<Vec<_>>(), 50)
}
