//! Copies go when they are no longer wanted or granted.

use crate::packaging::{helm, may, pod_spec, run_pod};
use crate::revocation::condition;
use crate::secrets::{GRANT, RULES, path, plane, start, values};
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Controller, assert_mentions, wait_until};

#[test]
fn unwanted_copies_are_deleted_under_max_removals_and_those_whose_grant_is_gone_are_remembered() {
    let plane = plane();
    plane.create_namespaces("n", 3, "pull: x");
    let count = || plane.list("/api/v1/secrets?fieldSelector=metadata.name=registry").len() - 1;
    let first = start(&plane, GRANT);
    plane.wait_for_status(|status| status["secrets"]["registry"] == 4);
    let spec = |rules: &str| values(GRANT, &format!("maxRemovals: 3, {rules}"));
    helm(&plane, "upgrade", &spec(&RULES.replace("{from: infra/registry}", ""))).exits(0);
    plane.wait_for_status(|status| status["heldRemovals"] == 4);
    assert_eq!(count(), 4);

    // A condition that cannot be computed keeps no copy.
    let failing = RULES.replace(
        "from: infra/registry",
        "from: infra/registry, when: \"namespace.labels.pull != ''\"",
    );
    helm(&plane, "upgrade", &spec(&failing)).exits(0);
    plane.wait_for_status(|status| status["heldRemovals"] == 0);
    plane.label("a", "pull: null");
    plane.wait_for_status(|status| status["secrets"]["registry"] == 3);
    assert_eq!(count(), 3);
    let upgrade = |old: Controller, grants: &str, may_list: bool| {
        // Without it the chart cannot see that a grant is being dropped, and takes the rights away.
        plane.kubectl("delete deployment sakeeper --namespace sakeeper-system", "").exits(0);
        helm(&plane, "upgrade", &values(grants, &failing)).exits(0);
        wait_until("the rights have changed", || {
            may(&plane, "resource: secrets, name: registry, verb: list") == may_list
        });
        old.stop(Signal::TERM);
        run_pod(&plane, &pod_spec(&plane), "")
    };
    let second = upgrade(first, "allowedSecrets: [infra/other]", false);
    let status = plane.wait_for_status(|status| status["leftovers"] == 3);
    assert_mentions(
        &condition(&status, "Leftovers").to_string(),
        &["SecretsRemain", "3 Secrets named registry", "revokeSecrets"],
    );
    second.wait_for_metric(&["sakeeper_leftovers"], 3.0);
    plane.files.run("plan --policy-name test").says(&["- Secret registry in 3 namespaces"]);
    let _third = upgrade(second, "revokeSecrets: [registry]", true);
    plane.wait_for_status(|status| {
        condition(status, "Leftovers")["status"] == "False" && status["secrets"].is_null()
    });
    assert_eq!(count(), 0);
    assert!(!may(&plane, "namespace: a, resource: secrets, name: registry, verb: patch"));
}

#[test]
fn a_dropped_grant_deletes_its_copies_where_the_rights_remain_also_after_a_restore() {
    let plane = plane();
    plane.install_crd();
    plane.set_policy(RULES);
    let first = plane.files.start("--policy-name test --allow-secret infra/registry");
    plane.wait_for_status(|status| status["secrets"]["registry"] == 1);
    first.stop(Signal::TERM);
    let exported = plane.kubectl("get secret registry -n a -o json", "").stdout;
    plane.delete(&path("a"));
    plane.kubectl("create -f -", &exported).exits(0);
    plane.files.run("plan --policy-name test --allow-secret infra/registry").exits(0);
    let once = plane.files.run("run --once --policy-name test --allow-secret infra/other").exits(1);
    once.says(&["start sakeeper with --allow-secret infra/registry to permit it"]);
    assert_eq!(plane.secret("a", "registry"), None);
    assert!(plane.secret("infra", "registry").is_some());
}
