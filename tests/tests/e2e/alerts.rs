//! The chart's alerts and dashboard, with real promtool, and its other optional values.

use crate::packaging::{helm, install};
use sakeeper_tests::tools::{repository, tool};
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn rendered(kind: &str) -> Value {
    let mut helm = tool("helm");
    helm.args(["template", "prod"]).arg(repository().join("host/deploy/chart"));
    helm.args(["--set", "prometheusRule.enabled=true,grafanaDashboard.enabled=true"]);
    let manifests = Outcome::of(&mut helm, b"").exits(0).stdout;
    manifests.split("\n---\n").map(yaml).find(|object| object["kind"] == kind).unwrap()
}

fn alerts() -> Vec<Value> {
    rendered("PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap().clone()
}

fn dashboard_queries() -> Vec<String> {
    let text = rendered("ConfigMap")["data"]["sakeeper.json"].take();
    let dashboard: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    panels.map(|panel| panel["targets"][0]["expr"].as_str().unwrap().to_owned()).collect()
}

/// A healthy leader's series. A standby has 0 for all but the first three.
const HEALTHY: [(&str, &str); 12] = [
    ("sakeeper_policies_loaded", "1"),
    ("sakeeper_policy_ready", "1"),
    ("sakeeper_policy_info", "1"),
    ("leader_election_master_status", "1"),
    ("sakeeper_policy_in_scope", "80"),
    ("sakeeper_stale_watches", "0"),
    ("sakeeper_webhook_unreachable", "0"),
    ("sakeeper_policy_failing", "0"),
    ("sakeeper_fights_total", "7"),
    ("sakeeper_missing_secret_sources", "0"),
    ("sakeeper_policy_held", "0"),
    ("sakeeper_leftovers", "0"),
];

#[test]
fn each_alert_fires_for_its_own_cause_after_its_time_and_for_no_other() {
    let (no_info, unready) = (("sakeeper_policy_info", "_"), ("sakeeper_policy_ready", "0"));
    let nobody = ("sakeeper_policy_in_scope", "0");
    let cases: [(&str, &[(&str, &str)]); 13] = [
        ("", &[]),
        ("SakeeperHasNoLeader", &[("leader_election_master_status", "0"), nobody]),
        (
            "SakeeperHasNoPolicy",
            &[("sakeeper_policies_loaded", "0"), ("sakeeper_policy_ready", "_"), no_info, nobody],
        ),
        ("SakeeperPolicyNotLoaded", &[unready, no_info, nobody]),
        ("SakeeperPolicyRefused", &[unready]),
        ("SakeeperScopeIsEmpty", &[nobody]),
        ("SakeeperWatchIsDown", &[("sakeeper_stale_watches", "1")]),
        ("SakeeperWebhookIsUnreachable", &[("sakeeper_webhook_unreachable", "1")]),
        ("SakeeperNamespacesFailing", &[("sakeeper_policy_failing", "3")]),
        ("SakeeperIsInAFight", &[("sakeeper_fights_total", "0+1")]),
        ("SakeeperSourceSecretMissing", &[("sakeeper_missing_secret_sources", "1")]),
        ("SakeeperRemovalsHeld", &[("sakeeper_policy_held", "60")]),
        ("SakeeperHasLeftovers", &[("sakeeper_leftovers", "2")]),
    ];
    let (files, alerts) = (Workspace::new(), alerts());
    let names = Vec::from_iter(alerts.iter().map(|alert| alert["alert"].as_str().unwrap()));
    assert_eq!(names, Vec::from_iter(cases[1..].iter().map(|(name, _)| *name)));
    assert_mentions(
        &std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap(),
        &names,
    );
    let test = |(name, changed): &(&str, &[(&str, &str)])| {
        // Kubernetes' own controllers have a metric of this name too.
        let mut input = vec![
            json!({"series": "leader_election_master_status{job=\"kcm\"}", "values": "1+0x400"}),
        ];
        for (index, (metric, healthy)) in HEALTHY.into_iter().enumerate() {
            let value =
                changed.iter().find(|(it, _)| *it == metric).map_or(healthy, |(_, value)| value);
            let policy = if metric.starts_with("sakeeper_policy_") { ",policy=\"p\"" } else { "" };
            for (instance, value) in [("a", value), ("b", if index < 3 { value } else { "0" })] {
                let step = if value.contains(['+', '_']) { "" } else { "+0" };
                let series =
                    format!("{metric}{{job=\"prod-sakeeper\",instance=\"{instance}\"{policy}}}");
                input.push(json!({"series": series, "values": format!("{value}{step}x400")}));
            }
        }
        let firing = Vec::from_iter(
            (!name.is_empty())
                .then(|| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1})),
        );
        let at = |time, samples| json!({"expr": "count by (alertname) (ALERTS{alertstate=\"firing\"})", "eval_time": time, "exp_samples": samples});
        json!({"interval": "4m", "input_series": input, "promql_expr_test": [at("1m", Vec::new()), at("25h", firing)]})
    };
    let queries = (0..)
        .zip(dashboard_queries())
        .map(|(n, query)| json!({"record": format!("panel{n}"), "expr": query}));
    let groups =
        |rules: Vec<Value>| json!({"groups": [{"name": "all", "rules": rules}]}).to_string();
    files.write("panels.yaml", groups(queries.collect()));
    files.write("alerts.yaml", groups(alerts.clone()));
    let tests = Vec::from_iter(cases.iter().map(test));
    files.write(
        "tests.yaml",
        json!({"rule_files": ["alerts.yaml"], "evaluation_interval": "4m", "tests": tests})
            .to_string(),
    );
    for arguments in [["test", "rules", "tests.yaml"], ["check", "rules", "panels.yaml"]] {
        Outcome::of(tool("promtool").args(arguments).current_dir(files.dir()), b"")
            .exits(0)
            .says(&["SUCCESS"]);
    }
}

#[test]
fn the_binary_has_each_metric_that_they_use_and_tells_no_policy_from_a_refused_one() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_policy("settings: {rulez: []}");
    let controller = plane.files.spawn("--policy-name test --leader-elect");
    plane.wait_for_verdict("SettingsRefused");
    let signals = || {
        ["policies_loaded", "policy_refused", "policy_info"]
            .map(|name| controller.metric(&[&format!("sakeeper_{name}")]))
    };
    assert_eq!(signals(), [0.0, 1.0, 0.0]);
    plane.set_policy("");
    plane.wait_for_verdict("Accepted");
    plane.set_policy("settings: {rulez: []}");
    plane.wait_for_verdict("SettingsRefused");
    assert_eq!((signals(), controller.metric(&["sakeeper_policy_ready"])), ([1.0; 3], 0.0));

    let queries = alerts().into_iter().map(|alert| alert["expr"].as_str().unwrap().to_owned());
    let queries = Vec::from_iter(queries.chain(dashboard_queries()));
    let selectors = queries.iter().flat_map(|query| query.split([' ', '(', '\n']));
    let used = BTreeSet::from_iter(selectors.filter_map(|word| Some(word.split_once("{job=")?.0)));
    assert!(used.len() > 15, "{used:?}");
    for metric in used {
        let has_series = |line: &str| line.split([' ', '{']).next() == Some(metric);
        wait_until(&format!("there is {metric}"), || {
            controller.page("/metrics").1.lines().any(has_series)
        });
    }
}

#[test]
fn the_chart_passes_values_on_says_what_to_do_next_and_refuses_a_typo_in_a_policy() {
    let plane = Plane::start();
    let affinity = "{podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}";
    let values = format!(
        "podLabels: {{cost: 12, app.kubernetes.io/name: other}}, affinity: {affinity}, extraEnv: [{{name: A, value: b}}],
         webhook: {{enabled: true, annotations: {{admissions.enforcer/disabled: true}}}}, grafanaDashboard: {{enabled: true}}"
    );
    let pod = install(&plane, &values);
    assert_eq!(
        (&pod["affinity"], &pod["containers"][0]["env"][1]),
        (&yaml(affinity), &yaml("{name: A, value: b}"))
    );
    let shown = |what: &str| {
        plane.kubectl(&format!("get {what} -n sakeeper-system -o json"), "").exits(0).json()
    };
    let labels = &shown("deployment sakeeper")["spec"]["template"]["metadata"]["labels"];
    assert_eq!([&labels["cost"], &labels["app.kubernetes.io/name"]], ["12", "sakeeper"]);
    for kind in ["mutating", "validating"] {
        let metadata = &shown(&format!("{kind}webhookconfiguration sakeeper"))["metadata"];
        assert_eq!(metadata["annotations"]["admissions.enforcer/disabled"], "true");
    }
    assert_eq!(shown("configmap -l grafana_dashboard=1")["items"].as_array().unwrap().len(), 1);
    helm(&plane, "upgrade", "")
        .exits(0)
        .says(&["sakeeper explain NAMESPACE --policy-name default"]);
    helm(&plane, "upgrade", "allPolicies: true").exits(0).says(&["sakeeper plan --all-policies"]);

    for (typo, values) in [
        ("purne", "policy: {spec: {purne: true}}"),
        ("selecter", "policy: {spec: {settings: {scope: {selecter: a}}}}"),
        (
            "imagePullSecret",
            "policies: {b: {settings: {rules: [{accounts: [{name: a, imagePullSecret: [b]}]}]}}}",
        ),
    ] {
        helm(&plane, "template", values).exits(1).says(&[typo]);
    }
    helm(&plane, "template", "policy: {spec: {module: 'oci://r/m:1', settings: {any: thing}}}")
        .exits(0);
    for recipe in crate::manual::blocks("docs/recipes.md", "yaml") {
        helm(&plane, "template", &format!("policy: {{spec: {}}}", yaml(&recipe)["spec"])).exits(0);
    }
}
