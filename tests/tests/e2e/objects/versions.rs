//! New versions of a policy, and resources that come and go.

use super::*;
use crate::NO_WRITES;
use sakeeper_tests::assert_mentions;

#[test]
fn an_invalid_manifest_refuses_the_version_and_an_immutable_field_replaces_only_what_is_safe() {
    let plane = plane_with(&["a"]);
    let controller = start(&plane, GRANTS, &for_teams(&[DENY, QUOTA, WIDGET]));
    let with = |from: &str, to: &str| for_teams(&[DENY, QUOTA, WIDGET]).replace(from, to);

    let for_refused = writes_after(&plane, &controller, || {
        for (from, to, named) in [
            ("policyTypes", "policyTipes", "spec.policyTipes"),
            ("[Ingress]", "[Inwards]", "spec.policyTypes"),
            ("hard:", "hart:", "spec.hart"),
            ("1000m", "'-1'", "spec.hard[cpu]"),
            ("shape:", "shap:", "spec.shap"),
            ("example.com/v1", "example.com/v9", "widgets"),
        ] {
            plane.set_policy(&with(from, to));
            let status = plane.wait_for_verdict("TrialFailed");
            assert_mentions(status["conditions"][0]["message"].as_str().unwrap(), &[named]);
        }
    });
    assert_eq!(for_refused, NO_WRITES);
    plane.create_namespace("b", "team: x");
    NETWORK_POLICIES.wait_for(&plane, "b/deny", is_shut);

    // What one tenant's value makes invalid fails only their namespace.
    plane.annotate("a", json!({"cpu": "lots"}));
    plane.annotate("b", json!({"cpu": "2"}));
    settle(&plane, &controller);
    plane.set_policy(&with("1000m", "'${namespace.annotations.cpu}'"));
    QUOTAS.wait_for(&plane, "b/tier", |quota| quota["spec"]["hard"]["cpu"] == "2");
    wait_for_failure(&plane, "test", "a", "WriteFailed");

    // Nor does a key that a tenant chooses, though no other namespace has those fields.
    plane.annotate("a", json!({"counted": "no such thing"}));
    plane.annotate("b", json!({"counted": "pods"}));
    settle(&plane, &controller);
    let computed = with("{cpu: 1000m}", r#""${{namespace.annotations.counted: '3'}}""#);
    plane.set_policy(&computed);
    QUOTAS.wait_for(&plane, "b/tier", |quota| quota["spec"]["hard"] == json!({"pods": "3"}));

    // Nor does that quota when a version changes nothing but in their namespace.
    plane.label("a", "tier: gold");
    plane.label("b", "tier: bronze");
    settle(&plane, &controller);
    let more = DENY.replace("name: deny", "name: more");
    let gold_rule = format!("rules: [{{match: {{selector: tier=gold}}, objects: [{more}]}}, ");
    plane.set_policy(&computed.replace("rules: [", &gold_rule));
    NETWORK_POLICIES.wait_until_present(&plane, "a/more");

    // One rule's valid quota does not vouch for another's.
    let tiers = |gold: &str, bronze: &str| {
        let rule = |tier: &str, cpu: &str| {
            let quota = QUOTA.replace("1000m", cpu);
            format!("{{match: {{selector: tier={tier}}}, objects: [{quota}]}}")
        };
        let rules = format!("rules: [{}, {}, ", rule("gold", gold), rule("bronze", bronze));
        for_teams(&[DENY, WIDGET]).replace("rules: [", &rules)
    };
    plane.set_policy(&tiers("'64'", "'4'"));
    QUOTAS.wait_for(&plane, "a/tier", |quota| quota["spec"]["hard"]["cpu"] == "64");
    plane.set_policy(&tiers("64x", "'5'"));
    let status = plane.wait_for_verdict("TrialFailed");
    assert_mentions(status["conditions"][0]["message"].as_str().unwrap(), &["quantities must"]);

    let quota = QUOTAS.get(&plane, "a/tier").unwrap();
    let widget = WIDGETS.get(&plane, "a/w").unwrap();
    plane.set_policy(&with("hard:", "scopes: [Terminating], hard:").replace("round", "square"));
    let replaced = QUOTAS.wait_for(&plane, "a/tier", |quota| quota["spec"]["scopes"].is_array());
    assert_ne!(uid(&replaced), uid(&quota));
    wait_for_event(&plane, "a", "WriteFailed", "it is immutable; use ifNotPresent");
    assert_eq!(WIDGETS.get(&plane, "a/w"), Some(widget));
    plane.delete(&WIDGETS.path("a/w"));
    WIDGETS.wait_for(&plane, "a/w", |widget| widget["spec"]["shape"] == "square");
}

#[test]
fn a_crd_may_come_and_go_and_a_cluster_scoped_one_is_refused() {
    const MICE: Resource = Resource { plural: "mice", kind: "Mouse", ..WIDGETS };
    const PLANETS: Resource = Resource { plural: "planets", kind: "Planet", ..WIDGETS };
    let plane = Plane::start();
    PLANETS.install_crd(&plane, "Cluster");
    plane.create_namespace("a", "team: x");
    let grants = "allowedResources: [networkpolicies.networking.k8s.io, mice.example.com, planets.example.com]";
    let mouse = WIDGET.replace("Widget", "Mouse");
    let controller = start(&plane, grants, &for_teams(&[DENY, &mouse]));
    assert!(NETWORK_POLICIES.get(&plane, "a/deny").is_some());
    let message = wait_for_failure(&plane, "test", "a", "ResourceUnavailable");
    assert_mentions(&message, &["Mouse w", "no resource mice.example.com"]);

    MICE.install_crd(&plane, "Namespaced");
    MICE.wait_until_present(&plane, "a/w");
    plane.wait_for_status(|status| {
        status["failing"] == 0 && status["resources"]["mice.example.com"] == 1
    });

    plane.delete(&format!("{CRDS}/mice.example.com"));
    wait_for_failure(&plane, "test", "a", "ResourceUnavailable");
    plane.create_namespace("b", "team: x");
    NETWORK_POLICIES.wait_until_present(&plane, "b/deny");
    plane.wait_for_account("b", "default");
    assert_eq!((controller.page("/readyz").0, controller.page("/healthz").0), (200, 200));

    plane.set_policy(&for_teams(&[DENY, &WIDGET.replace("Widget", "Planet")]));
    wait_for_event(&plane, "a", "ResourceUnavailable", "because it is cluster-scoped");
    assert_eq!(plane.writes_to(&["planets"]), NO_WRITES);
}
