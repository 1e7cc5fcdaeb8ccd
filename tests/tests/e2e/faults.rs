//! Each fault ends converged, with nothing lost and no hot loop on the way.

use crate::WITH_EDIT;
use crate::fields::CI;
use crate::scope::{KEEP_ACCOUNTS, READ_NAMESPACES};
use reqwest::Method;
use sakeeper_tests::api::RBAC;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_until};
use serde_json::json;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const CALLS: &str = "sakeeper_api_requests_total";

/// A slow machine only makes this easier to meet; a hot loop makes thousands of calls a second.
fn without_a_hot_loop(controller: &Controller, fault: impl FnOnce()) {
    let (started, before) = (Instant::now(), controller.metric(&[CALLS]));
    fault();
    let calls = controller.metric(&[CALLS]) - before;
    assert!(calls < 150.0 + 25.0 * started.elapsed().as_secs_f64(), "{calls} calls");
}

/// `plan` lists the cluster afresh, so it is a second opinion on the controller's cache.
fn wait_until_converged(plane: &Plane) {
    let plan = format!("plan --kubeconfig {} {WITH_EDIT}", plane.kubeconfig("admin"));
    wait_until("there is nothing left to do", || plane.files.run(&plan).code == Some(0));
}

fn plane_with_teams(count: usize) -> Plane {
    let plane = Plane::start();
    plane.files.policy(&format!("prune: true, {CI}"));
    plane.create_namespaces("team", count, "ci: x");
    plane
}

#[test]
fn sigkill_in_mid_sweep() {
    let plane = plane_with_teams(100);
    let controller = plane.files.start(&format!("{WITH_EDIT} --kube-api-qps 5"));
    wait_until("the sweep is under way", || plane.count_accounts("ci") >= 5);
    controller.stop(Signal::KILL);
    assert!(plane.count_accounts("ci") < 100);
    plane.files.run(&format!("run --once {WITH_EDIT}")).exits(0);
    wait_until_converged(&plane);
    assert!(plane.writes().iter().all(|write| write.starts_with("create")));
}

#[test]
fn an_api_server_restart() {
    let mut plane = plane_with_teams(3);
    let controller = plane.files.start(WITH_EDIT);
    wait_until_converged(&plane);
    without_a_hot_loop(&controller, || {
        plane.kill_server();
        wait_until("it is not ready", || controller.page("/readyz").1.contains("unreachable"));
        assert_eq!(controller.page("/healthz").0, 200);
        plane.start_server();
        plane.create_namespace("new", "ci: x");
        plane.delete_account("team-0", "ci");
        wait_until_converged(&plane);
        controller.wait_until_ready();
    });
}

#[test]
fn an_expired_watch_with_deletions_in_the_gap() {
    let mut plane = plane_with_teams(3);
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start(WITH_EDIT);
    controller.wait_for_metric(&["sakeeper_namespaces_in_scope"], 7.0);
    without_a_hot_loop(&controller, || {
        proxy.cut();
        controller.wait_for_metric(&["sakeeper_stale_watches"], 3.0);
        plane.delete_account("team-0", "ci");
        plane.destroy_namespace("team-1");
        plane.destroy_namespace("team-2");
        plane.create_namespace("team-2", "ci: x");
        // A fresh server has no history to resume from, and answers 410.
        plane.kill_server();
        plane.start_server();
        proxy.heal();
        wait_until_converged(&plane);
    });
    controller.wait_for_metric(&["sakeeper_namespaces_in_scope"], 6.0);
    assert!(controller.metric(&[CALLS, "\"list\"", "\"serviceaccounts\"", "200"]) >= 2.0);
}

#[test]
fn a_connection_that_goes_silent() {
    let plane = plane_with_teams(3);
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start(WITH_EDIT);
    controller.settle(&plane);
    without_a_hot_loop(&controller, || {
        proxy.silence_connections();
        plane.create_namespace("new", "ci: x");
        plane.delete_account("team-0", "default");
        wait_until_converged(&plane);
    });
    let line = controller.wait_for_line(&["cannot watch", "was silent for"]);
    let seconds: u32 =
        line.split("silent for ").nth(1).unwrap().split('s').next().unwrap().parse().unwrap();
    assert!(seconds < 60, "{line}");
}

#[test]
fn too_many_requests_server_errors_and_dropped_replies() {
    let plane = plane_with_teams(0);
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start(WITH_EDIT);
    controller.settle(&plane);
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let noted = attempts.clone();
    proxy.rule(move |request| {
        if request.method != Method::POST || !request.uri.path().ends_with("serviceaccounts") {
            return Action::Forward;
        }
        let mut noted = noted.lock().unwrap();
        noted.push(Instant::now());
        if noted.len() > 1 {
            Action::Forward
        } else {
            Action::Answer(429, vec![("retry-after", "2".into())], vec![])
        }
    });
    plane.create_namespace("throttled", "");
    plane.wait_for_account("throttled", "default");
    let attempts = attempts.lock().unwrap().clone();
    assert!(attempts[1] - attempts[0] >= Duration::from_secs(2));

    without_a_hot_loop(&controller, || {
        proxy.rule(|request| {
            if request.method == Method::GET { Action::Forward } else { Action::status(500) }
        });
        plane.create_namespace("broken", "ci: x");
        wait_until("it has backed off", || {
            controller.metric(&["workqueue_retries_total", "\"serviceaccount\""]) >= 8.0
        });
    });
    let mut rng = fastrand::Rng::with_seed(6);
    proxy.rule(move |_| match rng.u8(..6) {
        0 => Action::DropReply,
        1 => Action::status(500),
        _ => Action::Forward,
    });
    plane.create_namespaces("team", 20, "ci: x");
    wait_until_converged(&plane);
    (0..10).for_each(|n| plane.label(&format!("team-{n}"), "ci: null"));
    wait_until_converged(&plane);
    assert_eq!(plane.count_accounts("ci"), 11);
    assert!(controller.metric(&[CALLS, "\"none\""]) > 0.0);
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 0.0);
}

#[test]
fn rights_revoked_and_restored() {
    let plane = Plane::start();
    plane.kubeconfig("limited");
    let rules = format!("[{KEEP_ACCOUNTS}]");
    plane.grant("namespaces", None, &format!("[{READ_NAMESPACES}]"));
    plane.grant("accounts", None, &rules);
    let controller = plane.files.start("--kubeconfig limited.kubeconfig --watch-timeout 1s");
    controller.settle(&plane);
    without_a_hot_loop(&controller, || {
        plane.delete(&format!("{RBAC}/clusterrolebindings/accounts"));
        wait_until("it is not ready", || {
            controller.page("/readyz").1.contains("cannot watch serviceaccounts")
        });
        plane.create_namespaces("n", 5, "");
        controller.wait_for_metric(&["sakeeper_namespaces_failing"], 5.0);
        assert_mentions(&controller.log(), &["cannot create serviceaccounts"]);
        plane.grant("again", None, &rules);
        wait_until("all are served", || plane.count_accounts("default") == 9);
        controller.wait_until_ready();
    });
}

#[test]
fn a_rotated_token_file() {
    let plane = Plane::start();
    let proxy = plane.proxy("sakeeper");
    let token = plane.files.write("token", "sakeeper");
    plane.kubeconfig_through(&proxy, "sakeeper", json!({"tokenFile": token}));
    let controller = plane.files.start("");
    without_a_hot_loop(&controller, || {
        proxy.rule(|request| match request.headers["authorization"] == "Bearer sakeeper" {
            true => Action::status(401),
            false => Action::Forward,
        });
        proxy.close_connections();
        controller.wait_for_line(&["rejected the credentials"]);
        plane.files.write("token", "standby");
        plane.create_namespace("new", "");
        plane.wait_for_account("new", "default");
        controller.wait_until_ready();
    });
}
