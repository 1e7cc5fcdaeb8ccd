//! `maxRemovals` cannot be walked around, and does not block what is urgent.

use crate::WITH_EDIT;
use crate::fields::CI;
use crate::revocation::{condition, count_bindings, once};
use sakeeper_tests::api::{NAMESPACES, pull_secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_until};
use serde_json::{Value, json};

const FOLLOW: &str = "--policy-name test --allow-role ClusterRole/edit";

/// `team-0` and so on, each with `ci` and its binding, and a controller that follows the resource.
fn converged(teams: usize, spec: &str) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("team", teams, "team: x, ci: x");
    plane.set_policy(spec);
    let controller = plane.files.start(FOLLOW);
    wait_until("all are bound", || count_bindings(&plane) == teams);
    (plane, controller)
}

fn label_all(plane: &Plane, teams: std::ops::Range<usize>, labels: &str) {
    teams.for_each(|n| plane.label(&format!("team-{n}"), labels));
}

#[track_caller]
fn wait_until_held(plane: &Plane, controller: &Controller, held: usize) -> Value {
    plane.wait_for_status(|status| status["heldRemovals"] == held);
    controller.settle(plane);
    assert_eq!(controller.metric(&["sakeeper_held_removals"]), held as f64);
    plane.wait_for_status(|status| status["heldRemovals"] == held)
}

fn release_id(text: &str) -> &str {
    text.split("`releaseHold: ").nth(1).unwrap().split('`').next().unwrap()
}

#[test]
fn a_label_taken_off_many_namespaces_revokes_at_once_but_deletes_only_so_many_accounts() {
    let (plane, controller) = converged(120, &format!("prune: true, {CI}"));
    label_all(&plane, 0..120, "ci: null");
    let status = wait_until_held(&plane, &controller, 70);
    assert_eq!((plane.count_accounts("ci"), count_bindings(&plane)), (70, 0));
    assert!(plane.list("/api/v1/serviceaccounts").iter().all(|it| pull_secrets(it).is_empty()));
    let held = condition(&status, "Held");
    assert_eq!(held["status"], "True");
    assert_mentions(&held.to_string(), &["70 objects", "sakeeper policy release test"]);
    wait_until("there is an Event", || {
        plane.kubectl("describe sapolicy test", "").stdout.contains("Warning  RemovalHeld")
    });

    // Wanted again, they are the same accounts, so their tokens still work.
    let uids = || {
        plane
            .list("/api/v1/serviceaccounts?fieldSelector=metadata.name=ci")
            .into_iter()
            .map(|mut it| it["metadata"]["uid"].take())
            .collect::<Vec<_>>()
    };
    let spared = uids();
    label_all(&plane, 0..120, "ci: x");
    assert_eq!(condition(&wait_until_held(&plane, &controller, 0), "Held")["status"], "False");
    let now = uids();
    assert!(now.len() == 120 && spared.iter().all(|uid| now.contains(uid)));
}

#[test]
fn small_edits_one_after_another_and_a_crash_between_them_delete_no_more_accounts() {
    let spec = |batches: usize| {
        let kept: Vec<String> = (batches * 24..120).map(|n| format!("team-{n}")).collect();
        let chosen = format!("names: [{}, none]", kept.join(", ")).replace("[,", "[");
        format!("prune: true, {}", CI.replace("selector: ci", &chosen))
    };
    let (plane, mut controller) = converged(120, &spec(0));
    for batches in 1..=5 {
        plane.set_policy(&spec(batches));
        wait_until("their bindings are gone", || count_bindings(&plane) == 120 - batches * 24);
        if batches == 2 {
            controller.stop(Signal::KILL);
            controller = plane.files.start(FOLLOW);
        }
    }
    wait_until_held(&plane, &controller, 70);
    assert_eq!(plane.count_accounts("ci"), 70);
}

#[test]
fn a_hold_outlasts_a_restart_and_a_failover_though_it_has_shrunk_below_the_limit() {
    let unbound = CI.replace(", roleBindings: [{clusterRole: edit}]", "");
    let (plane, controller) = converged(51, CI);
    plane.set_policy(&unbound);
    wait_until_held(&plane, &controller, 51);
    controller.stop(Signal::KILL);
    plane.delete(&sakeeper_tests::api::bindings("team-0"));
    plane.files.run(&format!("run --once {FOLLOW}")).exits(1).says(&["50 removals held"]);
    let elected = format!("{FOLLOW} --leader-elect");
    let leader = plane.files.start(&elected);
    wait_until_held(&plane, &leader, 50);
    let standby = plane.files.start(&elected);
    leader.stop(Signal::TERM);
    standby.wait_for_metric(&["sakeeper_held_removals"], 50.0);
    assert_eq!(count_bindings(&plane), 50);

    plane.files.run(&format!("plan {FOLLOW}")).exits(1).says(&["50 held", "Set maxRemovals to 51"]);
    plane.set_policy(&format!("maxRemovals: 51, {unbound}"));
    wait_until("they are released", || count_bindings(&plane) == 0);
}

#[test]
fn removals_count_when_they_come_due_whatever_delayed_them() {
    let spec = |rules: &str| {
        format!("maxRemovals: 5, {}", rules.replace("{rules", "{scope: {selector: team}, rules"))
    };
    let unbound = CI.replace(", roleBindings: [{clusterRole: edit}]", "");
    let (plane, controller) = converged(30, &spec(CI));
    plane.set_policy(&spec(&unbound));
    wait_until_held(&plane, &controller, 30);
    label_all(&plane, 0..30, "team: null");
    wait_until_held(&plane, &controller, 0);
    label_all(&plane, 0..15, "team: x");
    wait_until_held(&plane, &controller, 15);
    controller.stop(Signal::KILL);
    let controller = plane.files.start(FOLLOW);
    label_all(&plane, 15..30, "team: x");
    wait_until_held(&plane, &controller, 30);
    assert_eq!(count_bindings(&plane), 30);

    // The same edit while they are all out of scope.
    plane.set_policy(&spec(CI));
    wait_until_held(&plane, &controller, 0);
    label_all(&plane, 0..30, "team: null");
    controller.settle(&plane);
    plane.set_policy(&spec(&unbound));
    plane.wait_for_verdict("Accepted");
    label_all(&plane, 0..30, "team: x");
    wait_until_held(&plane, &controller, 25);
    assert_eq!(count_bindings(&plane), 25);
}

#[test]
fn release_lets_a_part_go_once_and_push_and_rollback_say_what_is_held() {
    let spec = |rules: &str| format!("maxRemovals: 5, {rules}");
    let (plane, controller) = converged(8, &spec(CI));
    let rotated = CI.replace("[registry]", "[rotated]");
    let push = |rules: &str| {
        plane.files.policy(&spec(rules));
        plane.files.run("policy push").exits(0).stdout
    };
    let pushed = push(&rotated);
    assert_mentions(pushed.lines().last().unwrap(), &["8 objects", "sakeeper policy release test"]);
    label_all(&plane, 7..8, "ci: null");
    wait_until("a lost label still revokes", || count_bindings(&plane) == 7);
    push(&rotated.replace(", roleBindings: [{clusterRole: edit}]", ""));
    wait_until_held(&plane, &controller, 15);

    let before = plane.policy()["metadata"].take();
    let release = |flags: &str| plane.files.run(&format!("policy release test {flags}"));
    plane
        .files
        .run_on_terminal("policy release test", "n\n")
        .exits(1)
        .says(&["from 15 objects? [y/N]"]);
    release("--kind configmaps").exits(2).says(&["the kinds are"]);
    release("-n default").exits(0).says(&["None of that is held"]);
    let one = release("--kind rolebindings -n team-3").exits(0);
    assert!(
        !one.says(&["- RoleBinding", "in team-3", "from 1 object.", "from 14 objects"])
            .stdout
            .contains("ServiceAccount")
    );
    wait_until("that one is gone", || count_bindings(&plane) == 6);
    release("--kind RoleBinding --yes").exits(0);
    wait_until_held(&plane, &controller, 8);
    assert_eq!(pull_secrets(&plane.account("team-0", "ci").unwrap()), ["registry", "rotated"]);
    let after = plane.policy()["metadata"].take();
    assert_eq!(
        (count_bindings(&plane), &after["generation"], &after["annotations"]),
        (0, &before["generation"], &before["annotations"])
    );

    // The same removals a second time are held again.
    let rolled_back = plane.files.run("policy rollback").exits(0).stdout;
    assert_mentions(rolled_back.lines().last().unwrap(), &["8 objects", "releaseHold"]);
    wait_until("they are bound again", || count_bindings(&plane) == 7);
    plane.files.run("policy rollback --force").exits(0);
    wait_until_held(&plane, &controller, 15);

    controller.stop(Signal::TERM);
    release("--timeout 300ms").exits(2).says(&["no controller has answered"]);
    let controller = plane.files.start(FOLLOW);
    wait_until_held(&plane, &controller, 15);
    release("").exits(0);
    wait_until_held(&plane, &controller, 0);
    release("").exits(0).says(&["Nothing is held"]);
}

#[test]
fn release_hold_takes_the_id_that_plan_and_status_print_and_releases_no_other_hold() {
    let (plane, controller) = converged(8, &format!("maxRemovals: 5, {CI}"));
    let rotated = |secret: &str| {
        format!("maxRemovals: 5, {}", CI.replace("[registry]", &format!("[{secret}]")))
    };
    plane.files.policy(&rotated("second"));
    let foreseen = plane.files.run(&format!("plan {WITH_EDIT}")).stdout;
    plane.set_policy(&rotated("second"));
    let status = wait_until_held(&plane, &controller, 8);
    let id = status["removals"]["holdId"].as_str().unwrap();
    assert_eq!(
        [release_id(&foreseen), release_id(&condition(&status, "Held").to_string())],
        [id, id]
    );
    assert_eq!(plane.files.run(&format!("plan {FOLLOW} -o json")).json()["releaseHold"], id);

    plane.set_policy(&format!("releaseHold: h0, {}", rotated("second")));
    controller.wait_for_line(&["WARN", "is not the ID of the hold"]);
    plane.set_policy(&format!("releaseHold: {id}, {}", rotated("second")));
    plane.wait_for_pull_secrets("team-7", "ci", &["second"]);
    let status = wait_until_held(&plane, &controller, 0);
    assert_mentions(&status["previous"].to_string(), &["registry"]);
    plane.set_policy(&format!("releaseHold: {id}, {}", rotated("third")));
    wait_until_held(&plane, &controller, 8);
    controller.stop(Signal::TERM);

    // A file, in one pass and while running.
    let held = once(&plane, &rotated("third")).exits(1).stderr;
    once(&plane, &format!("releaseHold: {}, {}", release_id(&held), rotated("third"))).exits(0);
    let controller = plane.files.start(WITH_EDIT);
    plane.files.policy(&rotated("fourth"));
    let line = controller.wait_for_line(&["WARN", "8 objects"]);
    plane.files.policy(&format!("releaseHold: {}, {}", release_id(&line), rotated("fourth")));
    plane.wait_for_pull_secrets("team-7", "ci", &["fourth"]);
}

#[test]
fn under_release_1s_crd_a_hold_still_survives_and_a_status_that_cannot_be_written_blocks_nothing() {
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
    plane.files.run("policy release test").refuses(&["sakeeper crd | kubectl apply"]);
    controller.stop(Signal::KILL);
    let controller = plane.files.start(FOLLOW);
    wait_until_held(&plane, &controller, 1);

    proxy.rule(|request| {
        if request.uri.path().ends_with("/status") { Action::status(500) } else { Action::Forward }
    });
    plane.create(NAMESPACES, json!({"metadata": {"name": "late", "labels": {"ci": "x"}}}));
    plane.wait_for_account("late", "ci");
    plane.label("late", "ci: null");
    wait_until("it is deleted", || plane.account("late", "ci").is_none());
}
