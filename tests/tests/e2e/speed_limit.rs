//! Accounts are deleted only so fast, and those that wait have lost their access.

use crate::WITH_EDIT;
use crate::fields::CI;
use crate::holds::release_id;
use crate::revocation::{condition, count_bindings, once};
use sakeeper_tests::api::pull_secrets;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_until};
use serde_json::Value;
use std::ops::Range;

const FOLLOW: &str = "--policy-name test --allow-role ClusterRole/edit";

/// `team-0` and so on, each with `ci` and its binding, and a controller that follows the resource.
fn converged(teams: usize, spec: &str) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("team", teams, "ci: x");
    plane.set_policy(spec);
    let controller = plane.files.start(FOLLOW);
    wait_until("all are bound", || count_bindings(&plane) == teams);
    (plane, controller)
}

fn label_all(plane: &Plane, teams: Range<usize>, labels: &str) {
    teams.for_each(|n| plane.label(&format!("team-{n}"), labels));
}

#[track_caller]
fn wait_until_held(plane: &Plane, controller: &Controller, held: usize) -> Value {
    plane.wait_for_status(|status| status["heldRemovals"] == held);
    controller.settle(plane);
    assert_eq!(controller.metric(&["sakeeper_held_removals"]), held as f64);
    plane.wait_for_status(|status| status["heldRemovals"] == held)
}

#[test]
fn a_label_taken_off_many_namespaces_revokes_at_once_but_deletes_only_so_many_accounts() {
    let (plane, controller) = converged(120, &format!("prune: true, {CI}"));
    label_all(&plane, 0..120, "ci: null");
    let status = wait_until_held(&plane, &controller, 70);
    assert_eq!((plane.count_accounts("ci"), count_bindings(&plane)), (70, 0));
    assert!(
        plane
            .list("/api/v1/serviceaccounts")
            .iter()
            .all(|account| pull_secrets(account).is_empty())
    );
    let held = condition(&status, "Held");
    assert_eq!(held["status"], "True");
    assert_mentions(&held.to_string(), &["70 objects", "sakeeper policy release test"]);
    wait_until("there is an Event", || {
        plane.kubectl("describe sapolicy test", "").stdout.contains("Warning  RemovalHeld")
    });

    // Wanted again, they are the same accounts, so their tokens still work.
    let uids = || {
        let accounts = plane.list("/api/v1/serviceaccounts?fieldSelector=metadata.name=ci");
        Vec::from_iter(accounts.iter().map(|account| account["metadata"]["uid"].clone()))
    };
    let spared = uids();
    label_all(&plane, 0..120, "ci: x");
    assert_eq!(condition(&wait_until_held(&plane, &controller, 0), "Held")["status"], "False");
    let now = uids();
    assert!(now.len() == 120 && spared.iter().all(|uid| now.contains(uid)));
}

#[test]
fn small_edits_one_after_another_delete_no_more_accounts_and_a_release_deletes_the_rest() {
    let spec = |dropped: usize| {
        let kept = Vec::from_iter((dropped..12).map(|n| format!("team-{n}, "))).concat();
        let rules = CI.replace("selector: ci", &format!("names: [{kept}none]"));
        format!("prune: true, maxRemovals: 5, {rules}")
    };
    let (plane, controller) = converged(12, &spec(0));
    for dropped in (2..=12).step_by(2) {
        plane.set_policy(&spec(dropped));
        wait_until("their bindings are gone", || count_bindings(&plane) == 12 - dropped);
    }
    wait_until_held(&plane, &controller, 7);
    controller.stop(Signal::KILL);
    let controller = plane.files.start(FOLLOW);
    wait_until_held(&plane, &controller, 7);
    assert_eq!(plane.count_accounts("ci"), 7);

    let released = plane.files.run("policy release test").exits(0);
    released
        .says(&["- ServiceAccount ci (held) in 7 namespaces", "Released the hold on 7 objects"]);
    wait_until("they are deleted", || plane.count_accounts("ci") == 0);
}

#[test]
fn what_a_file_policy_holds_is_still_held_after_a_restart() {
    let (plane, spec) = (Plane::start(), format!("prune: true, {CI}"));
    plane.create_namespaces("team", 90, "ci: x");
    once(&plane, &spec).exits(0);
    let mut controller = plane.files.start(WITH_EDIT);
    controller.settle(&plane);
    label_all(&plane, 0..90, "ci: null");
    for _ in 0..2 {
        controller.settle(&plane);
        controller.wait_for_metric(&["sakeeper_held_removals"], 40.0);
        assert_eq!((plane.count_accounts("ci"), count_bindings(&plane)), (40, 0));
        controller.stop(Signal::KILL);
        controller = plane.files.start(WITH_EDIT);
    }
    let plan = plane.files.run(&format!("plan {WITH_EDIT}")).exits(1).says(&["40 held"]);
    plane.files.policy(&format!("releaseHold: {}, {spec}", release_id(&plan.stdout)));
    wait_until("they are deleted", || plane.count_accounts("ci") == 0);
}

#[test]
fn under_the_oldest_crd_a_hold_still_survives_and_a_status_that_cannot_be_written_blocks_nothing() {
    let plane = Plane::start();
    let crd = sakeeper_tests::tools::repository().join("tests/frozen/release-1/crd.yaml");
    plane.kubectl(&format!("apply -f {}", crd.display()), "").exits(0);
    wait_until("the CRD is served", || plane.answers(POLICIES));
    plane.create_namespaces("team", 3, "ci: x");
    plane.set_policy(&format!("maxRemovals: 2, prune: true, {CI}"));
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start(FOLLOW);
    wait_until("all are bound", || count_bindings(&plane) == 3);
    label_all(&plane, 0..3, "ci: null");
    wait_until_held(&plane, &controller, 1);
    assert_eq!(controller.lines_with(&["the CRD is too old"]).len(), 1);
    plane.files.run("policy release test").exits(2).says(&["sakeeper crd | kubectl apply"]);
    controller.stop(Signal::KILL);
    let controller = plane.files.start(FOLLOW);
    wait_until_held(&plane, &controller, 1);

    proxy.rule(|request| {
        if request.uri.path().ends_with("/status") { Action::status(500) } else { Action::Forward }
    });
    plane.create_namespace("late", "ci: x");
    plane.wait_for_account("late", "ci");
    plane.label("late", "ci: null");
    wait_until("it is deleted", || plane.account("late", "ci").is_none());
}
