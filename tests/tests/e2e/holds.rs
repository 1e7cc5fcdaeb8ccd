//! A big change waits whole, and what is urgent does not wait for it.

use crate::NO_WRITES;
use crate::revocation::{condition, count_named};
use crate::withdrawal::{GRANTS, TEAM, may_edit, plane_with};
use sakeeper_tests::api::{bindings, in_parallel};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

fn follow(plane: &Plane, more: &str) -> Controller {
    plane.files.start(&format!("--policy-name test {GRANTS} {more}"))
}

/// `team-0` and so on, all of the team `old`, and a controller that has set them up.
fn converged(teams: usize, spec: &str) -> (Plane, Controller) {
    let plane = plane_with(&[]);
    plane.create_namespaces("team", teams, "team: old");
    plane.set_policy(spec);
    let controller = follow(&plane, "");
    wait_until_active(&plane);
    (plane, controller)
}

#[track_caller]
fn wait_until_active(plane: &Plane) -> Value {
    plane.wait_for_status(|status| {
        status["conditions"][0]["status"] == "True" && status["heldRemovals"] == 0
    })
}

#[track_caller]
fn wait_until_held(plane: &Plane, objects: usize) -> Value {
    let status = plane.wait_for_status(|status| {
        status["conditions"][0]["reason"] == "Held" && status["heldRemovals"] == objects
    });
    assert_eq!(status["conditions"][0]["status"], "False");
    status
}

pub fn release_id(text: &str) -> &str {
    text.split("`releaseHold: ").nth(1).unwrap().split('`').next().unwrap()
}

fn with_note(spec: &str) -> String {
    spec.replace("name: team-edit,", "name: team-edit, annotations: {note: x},")
}

fn pulling(secret: &str) -> String {
    format!(
        "maxRemovals: 5, {}",
        TEAM.replace("imagePullSecrets: [registry]", &format!("imagePullSecrets: [{secret}]"))
    )
}

#[test]
fn under_a_hold_labels_repairs_and_dropped_grants_still_act_at_once_also_after_a_restart() {
    let (plane, controller) = converged(51, &with_note(TEAM));
    assert_eq!(plane.writes_after(&controller, || plane.set_policy(TEAM)), NO_WRITES);
    let status = wait_until_held(&plane, 51);
    assert_eq!(controller.metric(&["sakeeper_held_removals"]), 51.0);
    assert_mentions(
        &condition(&status, "Held").to_string(),
        &["51 objects", "sakeeper policy release test"],
    );
    wait_until("there is an Event", || {
        plane.kubectl("describe sapolicy test", "").stdout.contains("Warning  RemovalHeld")
    });
    controller.stop(Signal::KILL);
    let controller = follow(&plane, "");

    plane.label("team-0", "team: new");
    wait_until("only the new team has access", || {
        may_edit(&plane, "new", "team-0") && !may_edit(&plane, "old", "team-0")
    });
    let path = format!("{}/team-edit", bindings("team-1"));
    plane.patch(
        &path,
        yaml("subjects: [{kind: Group, name: 'oidc:old'}, {kind: Group, name: 'oidc:intruder'}]"),
    );
    wait_until("the added subject is taken out", || {
        plane.get(&path).unwrap()["subjects"].as_array().unwrap().len() == 1
            && !may_edit(&plane, "intruder", "team-1")
    });
    assert_eq!(plane.get(&path).unwrap()["metadata"]["annotations"]["note"], "x");
    assert_eq!(wait_until_held(&plane, 51)["removals"], status["removals"]);

    plane.label("team-0", "team: old");
    wait_until("all 51 are the old team's", || may_edit(&plane, "old", "team-0"));
    controller.stop(Signal::TERM);
    let _controller = plane.files.start(&format!(
        "--policy-name test {}",
        GRANTS.replace("--allow-subject Group/oidc:*", "")
    ));
    wait_until("all are revoked", || {
        count_named(&plane, "team-edit") == 0 && !may_edit(&plane, "old", "team-50")
    });
}

#[test]
fn a_rollback_takes_a_mistaken_grant_back_at_once() {
    let (plane, _controller) = converged(60, TEAM);
    let everyone =
        "bindings: [{name: oops, clusterRole: edit, subjects: [{kind: Group, name: 'oidc:all'}]}, ";
    plane.set_policy(&TEAM.replace("bindings: [", everyone));
    wait_until_active(&plane);
    assert_eq!(count_named(&plane, "oops"), 60);
    plane.files.run("policy rollback").exits(0).says(&["60 to delete, 0 held", "is active"]);
    wait_until("it is gone", || {
        count_named(&plane, "oops") == 0 && !may_edit(&plane, "all", "team-59")
    });
}

#[test]
fn overwriting_the_tenants_values_is_held_until_push_releases_it_and_the_undo_is_not() {
    let (plane, controller) = converged(60, TEAM);
    let theirs = "metadata: {annotations: {role-arn: theirs}}";
    in_parallel(60, |n| drop(plane.create_account(&format!("team-{n}"), "app", theirs)));
    controller.settle(&plane);
    let role =
        || plane.account("team-59", "app").unwrap()["metadata"]["annotations"]["role-arn"].take();
    plane.files.policy(&TEAM.replace("name: '*',", "name: '*', annotations: {role-arn: ours},"));
    let push = || drop(plane.files.run("policy push").exits(1).says(&["is held", "60 objects"]));
    assert_eq!(plane.writes_after(&controller, push), NO_WRITES);
    plane.files.run_on_terminal("policy push", "y\nn\n").exits(1).says(&["for 60 objects? [y/N]"]);
    assert_eq!(role(), "theirs");

    plane.files.run("policy push --release").exits(0).says(&["is active"]);
    wait_until("it is overwritten", || role() == "ours");
    plane.files.run("policy rollback").exits(0);
    wait_until("it is put back", || role() == "theirs");
}

#[test]
fn a_hold_outlasts_a_failover_though_it_has_shrunk_below_the_limit_and_a_higher_limit_ends_it() {
    let (plane, controller) = converged(6, &format!("maxRemovals: 5, {}", with_note(TEAM)));
    plane.set_policy(&format!("maxRemovals: 5, {TEAM}"));
    wait_until_held(&plane, 6);
    plane.label("team-0", "team: null");
    wait_until("one is revoked", || count_named(&plane, "team-edit") == 5);
    controller.stop(Signal::KILL);
    let before = plane.writes();
    plane.files.run(&format!("run --once --policy-name test {GRANTS}")).exits(1).says(&["held"]);
    let leader = follow(&plane, "--leader-elect");
    wait_until_held(&plane, 5);
    let standby = follow(&plane, "--leader-elect");
    leader.stop(Signal::TERM);
    standby.wait_for_metric(&["sakeeper_held_removals"], 5.0);
    standby.settle(&plane);
    assert_eq!(plane.writes(), before);

    plane.files.run("plan --policy-name test").exits(1).says(&["5 held", "maxRemovals to 6"]);
    plane.set_policy(&format!("maxRemovals: 6, {TEAM}"));
    wait_until_active(&plane);
    assert_eq!(plane.writes().len(), before.len() + 5);
}

#[test]
fn release_lets_a_version_in_whole_and_leaves_the_spec_alone() {
    let (plane, controller) = converged(4, &pulling("first"));
    plane.set_policy(&pulling("second"));
    wait_until_held(&plane, 8);
    let before = plane.policy()["metadata"].take();
    let release = |flags: &str| plane.files.run(&format!("policy release test {flags}"));
    plane
        .files
        .run_on_terminal("policy release test", "n\n")
        .exits(1)
        .says(&["for 8 objects? [y/N]"]);

    controller.stop(Signal::TERM);
    release("--timeout 300ms").exits(2).says(&["no controller has answered"]);
    let controller = follow(&plane, "");
    controller.settle(&plane);
    plane.wait_for_pull_secrets("team-3", "deployer", &["first"]);
    release("")
        .exits(0)
        .says(&["~ ServiceAccount deployer (held)", "Released the hold on 8 objects"]);
    plane.wait_for_pull_secrets("team-3", "deployer", &["second"]);
    let after = plane.policy()["metadata"].take();
    assert_eq!(
        (&after["generation"], &after["annotations"]),
        (&before["generation"], &before["annotations"])
    );
    release("").exits(0).says(&["Nothing is held"]);

    wait_until_active(&plane);
    controller.stop(Signal::KILL);
    follow(&plane, "").settle(&plane);
    plane.wait_for_pull_secrets("team-3", "deployer", &["second"]);
    wait_until_active(&plane);
}

#[test]
fn release_hold_takes_the_id_that_plan_and_status_print_and_releases_no_other_version() {
    let (plane, controller) = converged(4, &pulling("first"));
    plane.files.policy(&pulling("second"));
    let foreseen = plane.files.run(&format!("plan --policy policy.yaml {GRANTS}")).stdout;
    plane.create_namespace("later", "team: old");
    controller.settle(&plane);
    plane.set_policy(&pulling("second"));
    let status = wait_until_held(&plane, 10);
    let id = status["removals"]["holdId"].as_str().unwrap();
    assert_eq!(
        [release_id(&foreseen), release_id(&condition(&status, "Held").to_string())],
        [id, id]
    );
    assert_eq!(plane.files.run("plan --policy-name test -o json").json()["releaseHold"], id);

    plane.set_policy(&format!("releaseHold: h0, {}", pulling("second")));
    wait_until_held(&plane, 10);
    plane.set_policy(&format!("releaseHold: {id}, {}", pulling("second")));
    assert_mentions(&wait_until_active(&plane)["previous"].to_string(), &["first"]);
    plane.wait_for_pull_secrets("later", "deployer", &["second"]);
    plane.set_policy(&format!("releaseHold: {id}, {}", pulling("third")));
    wait_until_held(&plane, 10);

    // A deletion is held like any other change.
    plane.delete(&format!("{POLICIES}/test"));
    wait_until_held(&plane, 20);
    plane.label("later", "team: null");
    wait_until("the version before still revokes", || count_named(&plane, "team-edit") == 4);
    plane.files.run("policy release test").exits(0);
    wait_until("it is withdrawn", || plane.named_policy("test").is_none());
    assert_eq!(count_named(&plane, "team-edit"), 0);
}

#[test]
fn a_file_is_held_whole_while_it_runs_and_makes_its_additions_at_a_start() {
    let plane = plane_with(&[]);
    plane.create_namespaces("team", 4, "team: old");
    let flags = format!("--policy policy.yaml {GRANTS}");
    plane.files.policy(&pulling("first"));
    let controller = plane.files.start(&flags);
    controller.settle(&plane);
    let edit = || {
        plane.files.policy(&pulling("second"));
        controller.wait_for_line(&["WARN", "8 objects"]);
    };
    assert_eq!(plane.writes_after(&controller, edit), NO_WRITES);
    let line = controller.wait_for_line(&["WARN", "8 objects"]);
    controller.stop(Signal::TERM);

    let held = plane.files.run(&format!("run --once {flags}")).exits(1).stderr;
    assert_eq!(release_id(&held), release_id(&line));
    plane.wait_for_pull_secrets("team-3", "deployer", &["first", "second"]);
    let _controller = plane.files.start(&flags);
    plane.files.policy(&format!("releaseHold: {}, {}", release_id(&line), pulling("second")));
    plane.wait_for_pull_secrets("team-3", "deployer", &["second"]);
}

#[test]
fn a_new_policy_that_is_held_makes_its_additions_and_overwrites_nothing() {
    let plane = plane_with(&[]);
    plane.create_namespaces("team", 3, "team: old");
    (0..3).for_each(|n| {
        drop(plane.create_account(
            &format!("team-{n}"),
            "app",
            "automountServiceAccountToken: true",
        ))
    });
    let controller = follow_once_it_exists(&plane);
    wait_until_held(&plane, 3);
    let app = plane.wait_for_pull_secrets("team-2", "app", &["registry"]);
    assert_eq!(app["automountServiceAccountToken"], true);
    controller.stop(Signal::KILL);
    let controller = follow(&plane, "");
    assert_eq!(plane.writes_after(&controller, || ()), NO_WRITES);

    plane.files.run("policy release test").exits(0);
    wait_until_active(&plane);
    assert_eq!(
        plane.account("team-2", "app").unwrap()["automountServiceAccountToken"],
        json!(false)
    );
}

fn follow_once_it_exists(plane: &Plane) -> Controller {
    let controller = plane.files.spawn(&format!("--policy-name test {GRANTS}"));
    controller.wait_for_line(&["waiting for ServiceAccountPolicy"]);
    let spec = TEAM.replace("name: '*',", "name: '*', automountServiceAccountToken: false,");
    plane.set_policy(&format!("maxRemovals: 2, {spec}"));
    controller
}
