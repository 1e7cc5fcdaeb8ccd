//! With no policy, sakeeper does what Kubernetes' own controller does.

use crate::NO_WRITES;
use reqwest::Method;
use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Plane, assert_mentions, wait_until};
use serde_json::{Value, json};
use std::sync::mpsc;

const BOTH: [&str; 2] = ["default", "other"];

/// Every state, each with none, one and both of the two wanted accounts.
fn namespaces_in_every_state(
    plane: &Plane,
    prefix: &str,
    labels: &str,
) -> Vec<(String, &'static str)> {
    let mut all = Vec::new();
    for state in ["active", "terminating", "unknown"] {
        for present in 0..=2 {
            let name = format!("{prefix}-{state}-{present}");
            plane.create_namespace(&name, labels);
            for account in &BOTH[..present] {
                plane.create_account(&name, account, "");
            }
            if state != "active" {
                plane.delete(&format!("{NAMESPACES}/{name}"));
            }
            // Its accounts outlive it, as orphans.
            if state == "unknown" {
                plane.finalize(&name);
            }
            all.push((name, state));
        }
    }
    all
}

fn creates(objects: &[&str]) -> Vec<String> {
    objects.iter().map(|object| format!("create serviceaccounts {object} 201")).collect()
}

#[test]
fn each_trigger_in_each_namespace_state_writes_exactly_what_is_missing() {
    let plane = Plane::start();
    plane
        .files
        .policy("settings: {scope: {selector: served}, rules: [{accounts: [{name: other}]}]}");
    namespaces_in_every_state(&plane, "add", "served: x");
    let updated = namespaces_in_every_state(&plane, "update", "");
    let controller = plane.files.start("--policy policy.yaml");
    controller.settle(&plane);
    let mut at_start = plane.writes();
    at_start.sort();
    assert_eq!(
        at_start,
        creates(&["add-active-0/default", "add-active-0/other", "add-active-1/other"])
    );

    let writes = plane.writes_after(&controller, || plane.create_namespace("live", "served: x"));
    assert_eq!(writes, creates(&["live/default", "live/other"]));

    let writes = plane.writes_after(&controller, || {
        let known = updated.iter().filter(|(_, state)| *state != "unknown");
        known.for_each(|(name, _)| plane.label(name, "served: x"));
    });
    assert_eq!(
        writes,
        creates(&["update-active-0/default", "update-active-0/other", "update-active-1/other"])
    );
    assert_eq!(plane.writes_after(&controller, || plane.label("live", "unrelated: x")), NO_WRITES);

    for (state, expected) in
        [("active", &["add-active-2/default"][..]), ("terminating", &[]), ("unknown", &[])]
    {
        let delete = || plane.delete_account(&format!("add-{state}-2"), "default");
        assert_eq!(plane.writes_after(&controller, delete), creates(expected), "{state}");
    }
    let writes = plane.writes_after(&controller, || {
        plane.create_account("live", "foreign", "");
        plane.delete_account("live", "foreign");
    });
    assert_eq!(writes, NO_WRITES);
}

/// Plays one history, and returns every account without what the server chooses for it.
fn history(plane: &Plane) -> Vec<Value> {
    let _namespaces = plane.controller_manager("namespace-controller", &[]);
    for name in ["plain", "deleted", "edited", "reborn", "gone"] {
        plane.create_namespace(name, "team: a");
        plane.wait_for_account(name, "default");
    }
    plane.create_account("plain", "app", "imagePullSecrets: [{name: theirs}]");
    plane.delete_account("deleted", "default");
    plane.patch_account(
        "edited",
        "default",
        "automountServiceAccountToken: false, metadata: {labels: {a: b}}",
    );
    plane.label("edited", "team: null");
    for name in ["reborn", "gone"] {
        plane.delete(&format!("{NAMESPACES}/{name}"));
    }
    for name in ["reborn", "gone"] {
        wait_until("the namespace is gone", || {
            plane.get(&format!("{NAMESPACES}/{name}")).is_none()
        });
    }
    plane.create_namespace("reborn", "");
    wait_until("every namespace has default", || plane.count_accounts("default") == 8);
    let mut accounts = plane.list("/api/v1/serviceaccounts");
    for account in &mut accounts {
        let metadata = account["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| {
            !["uid", "resourceVersion", "creationTimestamp"].contains(&key.as_str())
        });
        let managers = metadata.get_mut("managedFields").and_then(Value::as_array_mut);
        managers.into_iter().flatten().for_each(|entry| entry["time"] = Value::Null);
    }
    accounts
}

#[test]
fn one_history_ends_in_the_same_accounts_as_with_kube_controller_manager() {
    let (theirs, ours) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| {
            let plane = Plane::start();
            let _peer = plane.controller_manager("serviceaccount-controller", &[]);
            history(&plane)
        });
        let plane = Plane::start();
        let _controller = plane.files.start("");
        let ours = history(&plane);
        (theirs.join().unwrap(), ours)
    });
    assert_eq!(ours.len(), 9);
    assert_eq!(ours, theirs);
}

#[test]
fn a_pod_is_refused_until_sakeeper_has_run() {
    let plane = Plane::start();
    plane.create_namespace("app", "");
    let (code, refusal) = plane.create_pod("app", "");
    assert_eq!(code, 403);
    assert_mentions(&refusal.to_string(), &["serviceaccount", "default", "not found"]);
    plane
        .files
        .run("run --once")
        .exits(0)
        .says(&["create ServiceAccount default", "namespace=app"]);
    assert_eq!(plane.create_pod("app", "").0, 201);
}

fn admission_code(api: &sakeeper_tests::Api, namespace: &str) -> u16 {
    let path = format!("{NAMESPACES}/{namespace}/configmaps?dryRun=All");
    api.call(Method::POST, &path, Some(&json!({"metadata": {"name": "probe"}}))).0
}

#[test]
fn already_exists_and_a_terminating_or_vanished_namespace_count_as_success() {
    let plane = Plane::start();
    plane.create_namespace("raced", "");
    plane.create_namespace("leaving", "");
    plane.create_namespace("vanished", "");
    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    proxy.rule(move |request| {
        if request.method == Method::POST && request.uri.path().contains("/raced/") {
            api.create_account("raced", "default", "");
        } else if request.method == Method::POST && request.uri.path().contains("/vanished/") {
            api.destroy_namespace("vanished");
            wait_until("admission knows", || admission_code(&api, "vanished") == 404);
        } else if request.method == Method::POST && request.uri.path().contains("/leaving/") {
            api.delete(&format!("{NAMESPACES}/leaving"));
            wait_until("admission knows", || admission_code(&api, "leaving") == 403);
        }
        Action::Forward
    });
    plane.files.run("run --once").exits(0);
    let mut writes = plane.writes();
    writes.sort();
    assert_eq!(
        writes,
        [
            "create serviceaccounts leaving/default 403",
            "create serviceaccounts raced/default 409",
            "create serviceaccounts vanished/default 404"
        ]
    );
}

#[test]
fn a_failing_namespace_or_account_blocks_no_other_and_is_retried() {
    let plane = Plane::start();
    plane.files.policy("settings: {rules: [{accounts: [{name: a}, {name: z}]}]}");
    plane.create_namespace("bad", "");
    plane.create_namespace("good", "");
    // The server itself refuses the first account of the first namespace.
    let admission = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["serviceaccounts"]});
    let check = json!({"expression": "request.namespace != 'bad' || request.name != 'a'", "message": "not here"});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
    plane.create(
        &format!("{admission}/validatingadmissionpolicies"),
        json!({"metadata": {"name": "no"}, "spec": spec}),
    );
    let spec = json!({"policyName": "no", "validationActions": ["Deny"]});
    let binding = format!("{admission}/validatingadmissionpolicybindings");
    plane.create(&binding, json!({"metadata": {"name": "no"}, "spec": spec}));
    let (path, probe) = (
        format!("{NAMESPACES}/bad/serviceaccounts?dryRun=All"),
        json!({"metadata": {"name": "a"}}),
    );
    wait_until("the rule is in force", || plane.call(Method::POST, &path, Some(&probe)).0 == 422);

    plane
        .files
        .run("run --once --workers 1 --policy policy.yaml")
        .exits(1)
        .says(&["not here", "1 failing"]);
    assert_eq!(plane.account_names("bad"), ["default", "z"]);
    assert_eq!(plane.account_names("good"), ["a", "default", "z"]);

    let controller = plane.files.start("--policy policy.yaml");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 1.0);
    plane.delete(&format!("{binding}/no"));
    plane.wait_for_account("bad", "a");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 0.0);
}

#[test]
fn nothing_is_written_before_the_caches_sync_and_sigterm_lets_a_write_finish() {
    let plane = Plane::start();
    plane.create_namespaces("full", 600, "");
    plane.files.run("run --once").exits(0);
    plane.create_namespace("last", "");
    let before = plane.writes().len();
    let proxy = plane.proxy("sakeeper");
    let ((arrived, arrivals), (release, released)) = (mpsc::channel(), mpsc::channel());
    proxy.rule(move |request| {
        let uri = request.uri.to_string();
        if request.method == Method::POST
            || (uri.contains("serviceaccounts?") && uri.contains("continue="))
        {
            arrived.send(request.method.clone()).unwrap();
            released.recv().unwrap()
        }
        Action::Forward
    });
    let controller = plane.files.spawn("");
    // The second page of accounts is held back.
    assert_eq!(arrivals.recv().unwrap(), Method::GET);
    assert_eq!((controller.page("/readyz").0, controller.page("/healthz").0), (503, 200));
    release.send(()).unwrap();
    assert_eq!(arrivals.recv().unwrap(), Method::POST);
    controller.signal(Signal::TERM);
    controller.wait_for_line(&["stopping"]);
    release.send(()).unwrap();
    assert_eq!(sakeeper_tests::wait_for("it exits", || controller.exited()).code(), Some(0));
    controller.wait_for_line(&["create ServiceAccount default", "namespace=last"]);
    assert_eq!(plane.writes()[before..], creates(&["last/default"]));
}
