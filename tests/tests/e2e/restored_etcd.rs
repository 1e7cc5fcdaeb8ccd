//! etcd goes back to a snapshot while the controller is running.

use crate::WITH_EDIT;
use crate::fields::{CI, CI_BINDING};
use sakeeper_tests::api::{NAMESPACES, bindings, version_of};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Plane, wait_until};
use serde_json::json;

const LISTS: [&str; 3] = ["sakeeper_api_requests_total", "\"list\"", "\"serviceaccounts\""];

fn has_binding(plane: &Plane, namespace: &str) -> bool {
    plane.get(&format!("{}/{CI_BINDING}", bindings(namespace))).is_some()
}

fn revision(plane: &Plane) -> u64 {
    version_of(&plane.get(&format!("{NAMESPACES}?limit=1")).unwrap())
}

/// With writes that no watch of the controller's sees.
fn advance_to(plane: &Plane, wanted: u64) {
    while revision(plane) < wanted {
        let maps = format!("{NAMESPACES}/default/configmaps");
        plane.create(&maps, json!({"metadata": {"generateName": "filler-"}}));
    }
}

#[test]
fn a_leader_goes_on_from_the_restored_objects_policy_and_lease() {
    let mut plane = Plane::start();
    plane.install_crd();
    plane.set_policy(CI);
    plane.create_namespace("old", "ci: x");
    let flags = "--policy-name test --allow-role ClusterRole/edit --leader-elect";
    let controller = plane.files.start(flags);
    plane.wait_for_verdict("Accepted");
    plane.back_up_etcd();
    advance_to(&plane, revision(&plane) + 300);
    plane.set_policy("settings: {rules: [{accounts: [{name: later}]}]}");
    plane.create_namespace("lost", "");
    plane.wait_for_account("lost", "later");
    let lost_revision = revision(&plane);

    plane.restore_etcd();
    plane.create_namespace("new", "ci: x");
    plane.label("old", "ci: null");
    wait_until("both are served", || has_binding(&plane, "new") && !has_binding(&plane, "old"));
    plane.wait_for_status(|status| status["inScope"] == 6);
    plane.create_namespace("newer", "ci: x");
    wait_until("the watch brings it", || has_binding(&plane, "newer"));
    assert_eq!(plane.account_names("newer"), ["ci", "default"]);
    controller.wait_until_ready();
    assert!(revision(&plane) < lost_revision);
}

#[test]
fn it_lists_again_though_the_revision_has_passed_ours_and_a_version_is_used_twice() {
    let mut plane = Plane::start();
    plane.files.policy(CI);
    plane.create_namespace("a", "");
    plane.create_namespace("b", "ci: x");
    let controller = plane.files.start(WITH_EDIT);
    controller.settle(&plane);
    plane.back_up_etcd();
    let path = format!("{NAMESPACES}/a");
    let label = |plane: &Plane, key: &str| {
        version_of(&plane.patch(&path, json!({"metadata": {"labels": {key: "x"}}})))
    };
    advance_to(&plane, revision(&plane) + 50);
    let version = label(&plane, "other");
    controller.settle(&plane);
    let lost_revision = revision(&plane);

    controller.signal(Signal::STOP);
    // The API server's own writes may take the version first.
    wait_until("the namespace has the same version with another label", || {
        plane.restore_etcd();
        plane.delete_account("b", "ci");
        advance_to(&plane, version - 1);
        label(&plane, "ci") == version
    });
    advance_to(&plane, lost_revision + 1);
    controller.signal(Signal::CONT);
    plane.wait_for_account("a", "ci");
    plane.wait_for_account("b", "ci");
}

#[test]
fn it_goes_on_listing_while_an_api_server_that_was_not_restarted_brings_no_events() {
    let mut plane = Plane::start();
    let controller = plane.files.start("--watch-timeout 3s");
    plane.back_up_etcd();
    advance_to(&plane, revision(&plane) + 100);
    plane.create_namespace("lost", "");
    let lost_revision = version_of(&plane.wait_for_account("lost", "default"));

    plane.restore_only_etcd();
    controller.wait_for_line(&["namespaces", "has gone back"]);
    for namespace in ["first", "second"] {
        plane.create_namespace(namespace, "");
        plane.wait_for_account(namespace, "default");
    }
    wait_until("it says why", || controller.page("/readyz").1.contains("has gone back"));
    advance_to(&plane, lost_revision + 1);
    plane.create_namespace("third", "");
    plane.wait_for_account("third", "default");
    controller.wait_until_ready();
}

#[test]
fn a_server_that_is_behind_an_unbroken_watch_is_not_ready() {
    let plane = Plane::start();
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start("--watch-timeout 3s");
    wait_until("a watch was resumed", || controller.metric(&LISTS) > 1.0);
    // As a load balancer would, which sends the next call to a server that was restored.
    proxy.rule(|request| {
        let query = request.uri.query().unwrap_or_default();
        if query.split('&').any(|pair| pair == "limit=1") {
            let list = json!({"metadata": {"resourceVersion": "2"}, "items": []});
            Action::Answer(200, Vec::new(), list.to_string().into())
        } else if query.contains("limit=") {
            Action::Hang
        } else {
            Action::Forward
        }
    });
    wait_until("it says why", || controller.page("/readyz").1.contains("has gone back"));
    assert_eq!(controller.page("/readyz").0, 503);
    proxy.heal();
    proxy.close_connections();
    controller.wait_until_ready();
}
