//! The cache leaves out other people's long annotations, and no result shows it.

use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::{Plane, wait_for, wait_until};
use serde_json::Value;

const READS: &str = r#"settings: {rules: [{accounts: [{name: 'app*', labels: {seen: 'yes'},
    when: "account.annotations.notes.endsWith('!')"}]}]}"#;
const SETS: &str = "settings: {rules: [{accounts: [{name: 'app*', annotations: {notes: ours}}]}]}";
const NEITHER: &str = "settings: {rules: [{accounts: [{name: 'app*', labels: {a: b}}]}]}";

fn long(last: char) -> String {
    format!("{}{last}", "x".repeat(4000))
}

/// The account `app`, in the new namespace `a`.
fn create_app(plane: &Plane) {
    plane.create_namespace("a", "");
    let notes = long('!');
    plane.create_account("a", "app", &format!("metadata: {{annotations: {{notes: {notes}}}}}"));
}

#[track_caller]
fn wait_for_app(plane: &Plane, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for("app is as expected", || {
        Some(plane.account("a", "app")?["metadata"].take()).filter(&condition)
    })
}

fn reads_of_app(plane: &Plane) -> usize {
    let is_a_read = |call: &&Value| call["verb"] == "get" && call["objectRef"]["name"] == "app";
    plane.audit().iter().filter(is_a_read).count()
}

#[test]
fn one_is_read_only_for_a_policy_that_reads_or_sets_it_and_is_put_back_whole() {
    let plane = Plane::start();
    create_app(&plane);
    plane.files.policy(NEITHER);
    let controller = plane.files.start("--policy policy.yaml");
    wait_for_app(&plane, |app| app["labels"]["a"] == "b");
    controller.settle(&plane);
    assert_eq!(reads_of_app(&plane), 0);

    plane.files.policy(READS);
    wait_for_app(&plane, |app| app["labels"]["seen"] == "yes");
    assert!(reads_of_app(&plane) > 0);
    plane.patch_account(
        "a",
        "app",
        &format!("metadata: {{annotations: {{notes: {}}}}}", long('.')),
    );
    wait_for_app(&plane, |app| app["labels"]["seen"].is_null());

    // A new process has none of it cached.
    drop(controller);
    plane.files.policy(SETS);
    let _controller = plane.files.start("--policy policy.yaml");
    wait_for_app(&plane, |app| app["annotations"]["notes"] == "ours");
    plane.files.policy(NEITHER);
    let app = wait_for_app(&plane, |app| app["labels"]["a"] == "b");
    assert_eq!(app["annotations"]["notes"], long('.'));
}

/// Until it is healed, it fails each read of `app`.
fn failing_proxy(plane: &Plane) -> Proxy {
    let proxy = plane.proxy("sakeeper");
    proxy.rule(|request| match request.method.as_str() {
        "GET" if request.uri.path().ends_with("/serviceaccounts/app") => Action::status(500),
        _ => Action::Forward,
    });
    proxy
}

fn notes(plane: &Plane) -> Value {
    plane.account("a", "app").unwrap()["metadata"]["annotations"]["notes"].take()
}

#[test]
fn overwriting_one_counts_towards_max_removals_even_if_it_cannot_be_read_at_first() {
    let plane = Plane::start();
    create_app(&plane);
    let proxy = failing_proxy(&plane);
    plane.files.policy("maxRemovals: 0");
    let controller = plane.files.start("--policy policy.yaml");
    plane.files.policy(&format!("maxRemovals: 0, {SETS}"));
    wait_until("it says why it waits", || controller.log().contains("long annotation"));
    proxy.heal();
    controller.wait_for_metric(&["sakeeper_held_removals"], 1.0);
    assert_eq!(notes(&plane), long('!'));
}

#[test]
fn while_one_cannot_be_read_it_is_not_overwritten() {
    let plane = Plane::start();
    let proxy = failing_proxy(&plane);
    plane.files.policy(SETS);
    let controller = plane.files.start("--policy policy.yaml");
    controller.settle(&plane);
    create_app(&plane);
    wait_until("it says why", || controller.log().contains("long annotation"));
    assert_eq!(notes(&plane), long('!'));

    proxy.heal();
    let app = wait_for_app(&plane, |app| app["annotations"]["notes"] == "ours");
    assert!(app["annotations"][crate::OWNERSHIP].as_str().unwrap().contains(&long('!')));
}
