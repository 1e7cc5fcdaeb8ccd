//! Objects that more than one party has a say in: two policies, a tenant, or the operator.

use super::*;
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::assert_mentions;
use sakeeper_tests::chart::HOME;
use sakeeper_tests::policy_resource::POLICIES;

fn owners(object: &Value) -> Vec<String> {
    let record = yaml(object["metadata"]["annotations"][OWNERSHIP].as_str().unwrap());
    record["policies"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn of_two_policies_that_want_one_object_the_higher_priority_has_all_of_it() {
    let plane = plane_with(&["a"]);
    let values = format!("{GRANTS}, allPolicies: true");
    let controller = start(&plane, &values, &for_teams(&[DENY, QUOTA]));
    let quota = QUOTAS.get(&plane, "a/tier").unwrap();
    let other = for_teams(&[DENY, &QUOTA.replace("cpu: 1000m", "pods: '5'")]);

    plane.set_named_policy("zoo", &other);
    let message = wait_for_failure(&plane, "zoo", "a", "Conflict");
    assert_mentions(&message, &["loses ResourceQuota tier to policy test"]);
    settle(&plane, &controller);
    assert_eq!(QUOTAS.get(&plane, "a/tier").as_ref(), Some(&quota));
    let shared = NETWORK_POLICIES.get(&plane, "a/deny").unwrap();
    assert_eq!(owners(&shared), ["test", "zoo"]);

    plane.set_named_policy("zoo", &format!("priority: 1, {other}"));
    let won = QUOTAS.wait_for(&plane, "a/tier", |quota| owners(quota) == ["zoo"]);
    assert_eq!(won["spec"]["hard"], json!({"pods": "5"}));
    settle(&plane, &controller);
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 0.0);

    plane.delete(&format!("{POLICIES}/zoo"));
    wait_until("it is gone", || plane.named_policy("zoo").is_none());
    let back = QUOTAS.wait_for(&plane, "a/tier", |quota| owners(quota) == ["test"]);
    assert_eq!((uid(&back), &back["spec"]), (uid(&quota), &quota["spec"]));
    let kept = NETWORK_POLICIES.wait_for(&plane, "a/deny", |policy| owners(policy) == ["test"]);
    assert_eq!(uid(&kept), uid(&shared));
}

#[test]
fn if_not_present_leaves_an_object_to_the_tenant_and_protected_namespaces_get_none() {
    let plane = plane_with(&["a", "has-one"]);
    let theirs = CONFIG_MAPS.create(&plane, "has-one/start", "data: {from: tenant}");
    // As `policy push` makes it. It has no record, and is no leftover.
    let module = "metadata: {name: module, labels: {sakeeper.dev/module: 'true'}}";
    plane.create(&format!("{}?fieldManager=sakeeper", CONFIG_MAPS.collection("a")), yaml(module));
    let starter = "{apiVersion: v1, kind: ConfigMap, metadata: {name: start}, data: {from: policy},
        ifNotPresent: true}";
    let grants = GRANTS.replace('[', "[configmaps, ");
    install_chart(&plane, &grants, &for_teams(&[DENY, QUOTA, starter]));
    for namespace in ["kube-system", "kube-public", HOME] {
        plane.label(namespace, "team: x");
    }
    let controller = run(&plane);

    assert_eq!(NETWORK_POLICIES.count_ours(&plane), 2);
    assert_eq!(CONFIG_MAPS.get(&plane, "kube-system/start"), None);
    let counts = json!({
        "configmaps": 0, "networkpolicies.networking.k8s.io": 2, "resourcequotas/tier": 2, "widgets.example.com": 0,
    });
    let status = plane.wait_for_status(|status| {
        status["resources"] == counts && status["leftovers"].as_u64().unwrap_or(0) == 0
    });
    assert_eq!(status["failing"], 0);
    assert_mentions(&status["allowedResources"].to_string(), &["resourcequotas/tier"]);
    assert_mentions(&status["protectedNamespaces"].to_string(), &["kube-node-lease", HOME]);
    assert_eq!(controller.metric(&["sakeeper_changes_total", "NetworkPolicy", "create"]), 2.0);

    assert_eq!(CONFIG_MAPS.get(&plane, "has-one/start"), Some(theirs));
    assert_eq!(CONFIG_MAPS.get(&plane, "a/start").unwrap()["data"]["from"], "policy");
    plane.delete(&CONFIG_MAPS.path("a/start"));
    CONFIG_MAPS.wait_until_present(&plane, "a/start");
    settle(&plane, &controller);

    // An object that was ours is handed over as it is.
    let handed_over = QUOTA.replace("spec:", "ifNotPresent: true, spec:").replace("1000m", "'7'");
    let written = writes_after(&plane, &controller, || {
        plane.set_policy(&for_teams(&[&handed_over, DENY, &starter.replace("policy", "next")]));
    });
    assert_eq!(
        written,
        ["patch resourcequotas a/tier 200", "patch resourcequotas has-one/tier 200"]
    );
    assert_eq!(QUOTAS.get(&plane, "a/tier").unwrap()["spec"]["hard"]["cpu"], "1");

    let written = writes_after(&plane, &controller, || {
        CONFIG_MAPS.patch(&plane, "a/start", "data: {from: tenant}");
        QUOTAS.patch(&plane, "a/tier", "spec: {hard: {cpu: '9'}}");
        settle(&plane, &controller);
        plane.set_policy(&format!("prune: true, {}", for_teams(&[DENY])));
    });
    assert_eq!(written, NO_WRITES);
    controller.wait_for_metric(&["sakeeper_leftovers"], 0.0);
}
