//! An object stays as it is wanted, at no more writes than that takes.

use super::*;
use crate::packaging::assert_nothing_was_forbidden;
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::assert_mentions;

const OPEN: &str = "spec: {ingress: [{}]}";

#[test]
fn a_guardrail_that_someone_opens_is_shut_on_the_event_or_at_the_next_start() {
    let plane = plane_with(&["a", "b"]);
    let labelled = DENY.replace("name: deny", "name: deny, labels: {tier: base}");
    let controller = start(&plane, GRANTS, &for_teams(&[&labelled]));
    let first = NETWORK_POLICIES.wait_for(&plane, "a/deny", is_shut);

    let repairs = writes_after(&plane, &controller, || {
        let theirs = "metadata: {labels: {tier: null, mine: x}, annotations: {note: kept}}";
        NETWORK_POLICIES.patch(&plane, "a/deny", &format!("{OPEN}, {theirs}"));
    });
    assert_eq!(repairs, ["patch networkpolicies a/deny 200"]);
    let repaired = NETWORK_POLICIES.get(&plane, "a/deny").unwrap();
    assert!(is_shut(&repaired) && uid(&repaired) == uid(&first), "{repaired}");
    let labels = json!({"tier": "base", "mine": "x", "sakeeper.dev/created": "true"});
    assert_eq!(repaired["metadata"]["labels"], labels);
    assert_eq!(repaired["metadata"]["annotations"]["note"], "kept");
    wait_for_event(&plane, "a", "DriftRepaired", "NetworkPolicy deny");

    // A writer can give any name as its field manager.
    let in_our_name = format!("{}?fieldManager=sakeeper", NETWORK_POLICIES.path("a/deny"));
    plane.patch(&in_our_name, yaml("spec: {podSelector: {matchLabels: {only: these}}}"));
    NETWORK_POLICIES.wait_for(&plane, "a/deny", is_shut);

    // This drops the record too.
    let mut opened = yaml(DENY);
    opened["spec"]["ingress"] = json!([{}]);
    plane.kubectl("replace -n b -f -", &opened.to_string()).exits(0);
    let reclaimed = NETWORK_POLICIES.wait_for(&plane, "b/deny", is_shut);
    assert!(reclaimed["metadata"]["annotations"][OWNERSHIP].is_string(), "{reclaimed}");

    plane.delete(&NETWORK_POLICIES.path("a/deny"));
    NETWORK_POLICIES.wait_for(&plane, "a/deny", is_shut);

    stop(controller);
    NETWORK_POLICIES.patch(&plane, "a/deny", OPEN);
    let before = writes(&plane).len();
    let controller = run(&plane);
    assert_eq!(writes(&plane)[before..], ["patch networkpolicies a/deny 200"]);
    assert!(is_shut(&NETWORK_POLICIES.get(&plane, "a/deny").unwrap()));

    // A problem that a tenant causes keeps the object, but not their edits.
    plane.annotate("a", json!({"tier": "gold"}));
    plane.annotate("b", json!({"tier": "gold"}));
    settle(&plane, &controller);
    plane.set_policy(&for_teams(&[&labelled.replace("base", "'${namespace.annotations.tier}'")]));
    NETWORK_POLICIES
        .wait_for(&plane, "a/deny", |deny| deny["metadata"]["labels"]["tier"] == "gold");
    plane.annotate("a", json!({"tier": "not a label"}));
    wait_for_failure(&plane, "test", "a", "PolicyProblem");
    settle(&plane, &controller);
    let repairs = writes_after(&plane, &controller, || {
        NETWORK_POLICIES.patch(&plane, "a/deny", OPEN);
    });
    assert_eq!(repairs, ["patch networkpolicies a/deny 200"]);
    assert!(is_shut(&NETWORK_POLICIES.get(&plane, "a/deny").unwrap()));
    assert_nothing_was_forbidden(&plane);
}

#[test]
fn what_the_server_fills_in_costs_no_write_and_what_a_controller_fills_in_is_a_fight() {
    let plane = plane_with(&["a", "b"]);
    let limits = "{apiVersion: v1, kind: LimitRange, metadata: {name: limits},
        spec: {limits: [{type: Container, max: {memory: 1024Mi}}]}}";
    let in_older_version = WIDGET.replace("/v1", "/v1beta1").replace("name: w", "name: old");
    let spec = for_teams(&[QUOTA, limits, WIDGET, &in_older_version]);
    let grants = GRANTS.replace('[', "[limitranges, ");
    let controller = start(&plane, &grants, &spec);

    let mut created = writes(&plane);
    created.retain(|write| write.contains(" a/"));
    created.sort();
    let expected = [
        "create limitranges a/limits 201",
        "create widgets a/old 201",
        "create widgets a/w 201",
        "patch resourcequotas a/tier 201",
    ];
    assert_eq!(created, expected);
    assert_eq!(QUOTAS.get(&plane, "a/tier").unwrap()["spec"]["hard"]["cpu"], "1");
    assert_eq!(WIDGETS.get(&plane, "a/old").unwrap()["spec"]["size"], 3);
    let stored = LIMIT_RANGES.get(&plane, "a/limits").unwrap();
    assert_eq!(stored["spec"]["limits"][0]["default"]["memory"], "1Gi");

    stop(controller);
    let controller = run(&plane);
    assert_eq!(writes(&plane).len(), 2 * expected.len());

    let for_statuses = writes_after(&plane, &controller, || {
        QUOTAS.patch(&plane, "a/tier/status", "status: {hard: {cpu: '1'}, used: {cpu: 500m}}");
        WIDGETS.patch(&plane, "a/w/status", "status: {phase: Ready}");
        WIDGETS.patch(&plane, "a/old", "metadata: {labels: {mine: x}}");
    });
    assert_eq!(for_statuses, NO_WRITES);

    // A field that has a default is ours too, in whichever version it is written.
    let repairs = writes_after(&plane, &controller, || {
        WIDGETS.patch(&plane, "a/old", "spec: {size: 9}");
    });
    assert_eq!(repairs, ["patch widgets a/old 200"]);
    assert_eq!(WIDGETS.get(&plane, "a/old").unwrap()["spec"]["size"], 3);

    wait_until("the fight is noticed", || {
        WIDGETS.patch(&plane, "a/w", "spec: {colour: red}");
        controller.metric(&["sakeeper_fights_total"]) > 0.0
    });
    wait_for_event(&plane, "a", "Fight", "Widget w");
    let repaired = WIDGETS.wait_for(&plane, "a/w", |widget| widget["spec"]["colour"].is_null());
    assert_eq!(repaired["status"]["phase"], "Ready");
    assert_mentions(&controller.log(), &["update Widget w: - spec.colour"]);
    assert_nothing_was_forbidden(&plane);
}

#[test]
fn a_renamed_guardrail_stays_until_the_new_one_exists() {
    let plane = plane_with(&["free", "invalid", "skipped", "taken"]);
    let controller = start(&plane, GRANTS, &for_teams(&[DENY]));
    for (namespace, app) in [("free", "web"), ("invalid", "not a label"), ("taken", "web")] {
        plane.annotate(namespace, json!({"app": app}));
    }
    NETWORK_POLICIES.create(&plane, "taken/renamed", "spec: {podSelector: {}}");
    settle(&plane, &controller);

    let selector = "podSelector: {matchLabels: {app: '${namespace.annotations.app}'}}";
    let renamed = DENY.replace("name: deny", "name: renamed").replace("podSelector: {}", selector);
    plane.set_policy(&for_teams(&[&renamed]));
    NETWORK_POLICIES.wait_until_gone(&plane, "free/deny");
    plane.wait_for_status(|status| status["leftovers"] == 3);
    settle(&plane, &controller);
    for namespace in ["invalid", "skipped", "taken"] {
        assert!(is_shut(&NETWORK_POLICIES.get(&plane, &format!("{namespace}/deny")).unwrap()));
    }

    plane.annotate("invalid", json!({"app": "web"}));
    plane.delete(&NETWORK_POLICIES.path("taken/renamed"));
    for namespace in ["invalid", "taken"] {
        NETWORK_POLICIES.wait_until_gone(&plane, &format!("{namespace}/deny"));
        assert!(NETWORK_POLICIES.get(&plane, &format!("{namespace}/renamed")).is_some());
    }
    // Nothing waits in a namespace that has left the rule.
    plane.label("skipped", "team: null");
    NETWORK_POLICIES.wait_until_gone(&plane, "skipped/deny");
}

#[test]
fn a_guardrail_also_waits_for_one_that_is_handed_to_the_tenant() {
    let plane = plane_with(&["invalid", "theirs"]);
    let controller = start(&plane, GRANTS, &for_teams(&[DENY]));
    plane.annotate("invalid", json!({"app": "not a label"}));
    plane.annotate("theirs", json!({"app": "web"}));
    NETWORK_POLICIES.create(&plane, "theirs/starter", "spec: {podSelector: {}}");
    settle(&plane, &controller);

    let starter = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: starter},
        ifNotPresent: true, spec: {podSelector: {matchLabels: {app: '${namespace.annotations.app}'}}}}";
    plane.set_policy(&for_teams(&[starter]));
    NETWORK_POLICIES.wait_until_gone(&plane, "theirs/deny");
    plane.wait_for_status(|status| status["leftovers"] == 1);
    settle(&plane, &controller);
    assert!(NETWORK_POLICIES.get(&plane, "invalid/deny").is_some());
}
