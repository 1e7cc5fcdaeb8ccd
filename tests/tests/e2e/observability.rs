//! Metrics, Events and logs.

use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Plane, assert_mentions, wait_until};
use serde_json::Value;

const NAMED_BY_LABEL: &str = r#"settings: {rules: [{match: {selector: who}, accounts: [{name: "${namespace.labels['who']}"}]}]}"#;

#[test]
fn metrics_are_documented_and_name_no_namespace_and_each_change_is_one_json_line() {
    let plane = Plane::start();
    plane.create_namespace("tenant-a", "who: me");
    plane.create_namespace("tenant-b", "who: ''");
    plane.files.policy(NAMED_BY_LABEL);
    let controller = plane.files.start("--policy policy.yaml --log-format json --leader-elect");
    controller.settle(&plane);
    let page = controller.page("/metrics").1;
    let manual = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    for family in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_mentions(&manual, &[&format!("`{family}")]);
    }
    assert!(!page.contains("tenant-"));
    assert_mentions(
        &page,
        &[
            r#"sakeeper_api_requests_total{verb="create",resource="serviceaccounts",code="201"} 7"#,
            r#"sakeeper_changes_total{kind="ServiceAccount",action="create"} 7"#,
            r#"leader_election_master_status{name="sakeeper"} 1"#,
            r#"workqueue_depth{name="serviceaccount"} 0"#,
            "sakeeper_namespaces_failing 1",
            &sakeeper_engine::model::text::digest(sakeeper_sandbox::BUILTIN),
        ],
    );
    assert!(controller.metric(&["sakeeper_evaluation_duration_seconds_count"]) >= 6.0);

    let lines: Vec<Value> =
        controller.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let changes =
        lines.iter().filter(|line| line["level"] == "INFO" && line["namespace"] == "tenant-a");
    let mut changes: Vec<&str> = changes.map(|line| line["message"].as_str().unwrap()).collect();
    changes.sort();
    assert_eq!(changes, ["create ServiceAccount default", "create ServiceAccount me"]);
}

#[test]
fn a_tenant_learns_why_from_events_that_are_neither_repeated_nor_unbounded() {
    let plane = Plane::start();
    plane.files.policy(NAMED_BY_LABEL);
    plane.create_namespace("noisy", "");
    plane.create_namespace("quiet", "who: ''");
    let events = |namespace: &str| plane.list(&format!("{NAMESPACES}/{namespace}/events")).len();
    // The queue is in order, so a later namespace's Event shows that earlier ones are through.
    let flush = |name: &str| {
        plane.create_namespace(name, "who: ''");
        wait_until("the Event arrives", || events(name) > 0);
    };
    let half_hour = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 1800;
    let started = half_hour();
    let controller = plane.files.start("--policy policy.yaml");
    for edit in 0..25 {
        plane.label("quiet", &format!("other: v{edit}"));
        plane.label("noisy", &format!("who: BAD-{edit}"));
        controller.wait_for_line(&[&format!("BAD-{edit}")]);
    }
    flush("first");
    controller.stop(Signal::TERM);
    let controller = plane.files.start("--policy policy.yaml");
    controller.settle(&plane);
    flush("second");
    let periods = (1 + half_hour() - started) as usize;
    assert!((1..=periods).contains(&events("quiet")));
    assert!((5..=10 * periods + 1).contains(&events("noisy")), "{}", events("noisy"));
    plane.kubectl("get events -n quiet", "").says(&[
        "Warning",
        "PolicyProblem",
        "label \"who\" is empty",
    ]);
}
