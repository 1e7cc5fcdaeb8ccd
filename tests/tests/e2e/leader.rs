//! Leader election.

use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Controller, Plane, wait_for, wait_until};
use serde_json::{Value, json};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const LEADING: [&str; 1] = ["leader_election_master_status"];
const ELECT: &str = "--leader-elect --leader-elect-resource-namespace kube-system";
const QUICK: [&str; 3] = [
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
];

fn lease(plane: &Plane) -> Value {
    plane.get(&format!("{LEASES}/sakeeper")).unwrap_or_default()["spec"].clone()
}

fn replica(plane: &Plane, user: &str, flags: &str) -> Controller {
    plane.files.start(&format!("--kubeconfig {user}.kubeconfig {ELECT} {flags}"))
}

fn writes_by(plane: &Plane, user: &str) -> Vec<Value> {
    let mut calls = plane.audit();
    calls.retain(|call| {
        call["user"]["username"] == user
            && !["get", "list", "watch"].contains(&call["verb"].as_str().unwrap())
    });
    calls
}

#[test]
fn a_warm_standby_writes_nothing_and_takes_over_on_the_release_itself() {
    let plane = Plane::start();
    plane.kubeconfig("standby");
    // So slow that only the release, seen through the watch, can explain a takeover.
    let slow = "--leader-elect-lease-duration 9h --leader-elect-renew-deadline 8h --leader-elect-retry-period 1h";
    let leader = replica(&plane, "sakeeper", slow);
    leader.wait_for_metric(&LEADING, 1.0);
    let standby = replica(&plane, "standby", slow);
    standby.wait_for_line(&["standing by"]);
    plane.create_namespace("before", "");
    plane.wait_for_account("before", "default");
    assert_eq!(writes_by(&plane, "standby"), [] as [Value; 0]);

    let lists = standby.metric(&["sakeeper_api_requests_total", "\"list\""]);
    assert_eq!(leader.stop(Signal::TERM), Some(0));
    plane.create_namespace("after", "");
    plane.wait_for_account("after", "default");
    assert_eq!((standby.metric(&LEADING), &lease(&plane)["leaseTransitions"]), (1.0, &json!(1)));
    assert_eq!(standby.metric(&["sakeeper_api_requests_total", "\"list\""]), lists);
    assert_eq!(standby.metric(&["sakeeper_module_compilations_total"]), 1.0);
    plane
        .files
        .run("run --leader-elect --leader-elect-renew-deadline 20s")
        .refuses(&["must exceed"]);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_before_the_standby_starts() {
    let plane = Plane::start();
    plane.kubeconfig("standby");
    let proxy = plane.proxy("sakeeper");
    let leader = replica(&plane, "sakeeper", &QUICK.join(" "));
    leader.wait_for_metric(&LEADING, 1.0);
    let standby = replica(&plane, "standby", &QUICK.join(" "));
    // Only the Lease is cut off, so nothing but its own deadline stops the leader's writes.
    proxy.rule(
        |request| {
            if request.uri.path().contains("/leases") { Action::Hang } else { Action::Forward }
        },
    );
    let mut created = 0;
    wait_until("the standby leads", || {
        created += 1;
        plane.create_namespace(&format!("n{created}"), "");
        standby.metric(&LEADING) == 1.0
    });
    leader.wait_for_line(&["lost the Lease"]);
    wait_until("all are served", || plane.count_accounts("default") == created + 4);
    let received = |call: &Value| call["requestReceivedTimestamp"].as_str().unwrap().to_owned();
    let last_of_old = writes_by(&plane, "sakeeper").iter().map(received).max().unwrap();
    assert!(writes_by(&plane, "standby").iter().map(received).all(|time| time > last_of_old));

    // It is a standby now, and can lead again; then it is cut off altogether.
    proxy.heal();
    standby.stop(Signal::KILL);
    leader.wait_for_metric(&LEADING, 1.0);
    let _third = replica(&plane, "standby", &QUICK.join(" "));
    proxy.cut();
    plane.create_namespace("last", "");
    plane.wait_for_account("last", "default");
    assert_eq!((leader.metric(&LEADING), leader.page("/readyz").0), (0.0, 503));
}

#[test]
fn a_holders_clock_does_not_matter() {
    let plane = Plane::start();
    let spec = json!({"holderIdentity": "skewed", "leaseDurationSeconds": 5, "renewTime": "2001-01-01T00:00:00.000000Z"});
    plane.create(LEASES, json!({"metadata": {"name": "sakeeper"}, "spec": spec}));
    let controller = plane.files.spawn(&format!("{ELECT} {}", QUICK.join(" ")));
    controller.wait_for_line(&["standing by while skewed leads"]);
    plane.patch(
        &format!("{LEASES}/sakeeper"),
        json!({"spec": {"renewTime": "2099-01-01T00:00:00.000000Z"}}),
    );
    controller.wait_for_line(&["became the leader"]);
}

#[test]
fn it_shares_a_lease_with_kube_controller_manager() {
    let plane = Plane::start();
    let flags =
        [&QUICK[..], &["--leader-elect=true", "--leader-elect-resource-name=sakeeper"]].concat();
    let holder = || {
        lease(&plane)["holderIdentity"].as_str().map(str::to_owned).filter(|name| !name.is_empty())
    };
    // For longer than the Lease lasts, whoever holds it keeps it.
    let keeps_it = || {
        let first = wait_for("someone leads", holder);
        let mut renewals = std::collections::HashSet::new();
        wait_until("it is renewed 16 times", || {
            renewals.insert(lease(&plane)["renewTime"].to_string());
            renewals.len() > 16
        });
        assert_eq!(holder(), Some(first));
    };
    let peer = plane.controller_manager("serviceaccount-controller", &flags);
    wait_for("the peer leads", holder);
    let controller = replica(&plane, "sakeeper", &QUICK.join(" "));
    keeps_it();
    assert_eq!(writes_by(&plane, "sakeeper"), [] as [Value; 0]);

    peer.stop(Signal::KILL);
    controller.wait_for_metric(&LEADING, 1.0);
    let peer = plane.controller_manager("serviceaccount-controller", &flags);
    peer.wait_for_line(&["to acquire leader lease"]);
    keeps_it();
    assert_eq!(controller.stop(Signal::TERM), Some(0));
    plane.create_namespace("after", "");
    plane.wait_for_account("after", "default");
    assert_eq!(lease(&plane)["leaseTransitions"], 2);
}
