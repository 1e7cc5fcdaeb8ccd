//! Which namespaces are served, and with which rights.

use crate::NO_WRITES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Plane, wait_until};

pub const READ_NAMESPACES: &str =
    "{apiGroups: [''], resources: [namespaces], verbs: [get, list, watch]}";
pub const KEEP_ACCOUNTS: &str = "{apiGroups: [''], resources: [serviceaccounts], verbs: [get, list, watch, create, patch, delete]}";

#[test]
fn labels_take_effect_at_once_and_a_recreated_namespace_is_served_again() {
    let plane = Plane::start();
    let controller =
        plane.files.start("--namespace-selector env=dev,!frozen --system-namespace ops");
    let writes = plane.writes_after(&controller, || {
        plane.create_namespace("app", "");
        plane.create_namespace("ops", "frozen: x");
    });
    assert_eq!(writes, ["create serviceaccounts ops/default 201"]);
    plane.label("app", "env: dev");
    let first = plane.wait_for_account("app", "default");

    plane.writes_after(&controller, || plane.label("app", "env: null"));
    assert_eq!(
        plane.writes_after(&controller, || plane.delete_account("app", "default")),
        NO_WRITES
    );

    plane.destroy_namespace("app");
    plane.create_namespace("app", "env: dev");
    assert_ne!(
        plane.wait_for_account("app", "default")["metadata"]["uid"],
        first["metadata"]["uid"]
    );
    assert_eq!(controller.stop(Signal::TERM), Some(0));
}

#[test]
fn listed_namespaces_need_rights_only_there_and_may_come_later() {
    let plane = Plane::start();
    plane.kubeconfig("limited");
    plane.create_namespace("a", "");
    plane.create_namespace("unlisted", "");
    plane.grant(
        "names",
        None,
        &format!("[{}]", READ_NAMESPACES.replace("verbs", "resourceNames: [a, b], verbs")),
    );
    plane.grant("in-a", Some("a"), &format!("[{KEEP_ACCOUNTS}]"));
    let flags = "--kubeconfig limited.kubeconfig --namespaces a,b";
    plane.files.run(&format!("run --once {flags}")).exits(0);
    let controller = plane.files.start(&format!("{flags} --watch-timeout 1s"));
    plane.delete_account("a", "default");
    plane.wait_for_account("a", "default");
    assert!(plane.audit().iter().all(|call| call["responseStatus"]["code"] != 403));

    for round in ["first", "second"] {
        plane.create_namespace("b", "");
        plane.grant(round, Some("b"), &format!("[{KEEP_ACCOUNTS}]"));
        plane.wait_for_account("b", "default");
        plane.destroy_namespace("b");
        controller.wait_for_metric(&["sakeeper_namespaces_in_scope"], 1.0);
        wait_until("it is ready without b", || controller.page("/readyz").0 == 200);
    }
    assert!(plane.account_names("unlisted").is_empty());
}
