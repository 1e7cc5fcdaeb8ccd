//! What goes, what stays, and what is held.

use crate::fields::{CI, CI_BINDING, SECRET_EVERYWHERE};
use crate::revocation::once;
use crate::{NO_WRITES, OWNERSHIP, WITH_EDIT};
use reqwest::Method;
use sakeeper_tests::api::{accounts, bindings, pull_secrets};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Plane, guests, wait_until, yaml};
use serde_json::{Value, json};

fn without_bookkeeping(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| key != "resourceVersion" && key != "managedFields");
    object
}

#[test]
fn withdrawing_restores_what_was_there_and_deletes_only_what_we_created() {
    let plane = Plane::start();
    plane.create_namespace("adopted", "ci: x");
    plane.create_namespace("ours", "ci: x");
    let fields = "metadata: {labels: {team: old}}, automountServiceAccountToken: true, imagePullSecrets: [{name: own}]";
    let original = plane.create_account("adopted", "ci", fields);
    once(&plane, CI).exits(0);
    assert_eq!(plane.account("adopted", "ci").unwrap()["metadata"]["labels"]["team"], "a");

    once(&plane, "settings: {scope: {names: [none]}}")
        .exits(0)
        .says(&["ServiceAccount ci is no longer wanted", "namespace=ours"]);
    assert_eq!(
        without_bookkeeping(plane.account("adopted", "ci").unwrap()),
        without_bookkeeping(original)
    );
    let kept = plane.account("ours", "ci").unwrap();
    assert!(pull_secrets(&kept).is_empty() && plane.list(&bindings("ours")).is_empty());

    once(&plane, "prune: true, settings: {scope: {names: [none]}}").exits(0);
    assert_eq!(plane.account_names("ours"), ["default"]);
    assert_eq!(plane.account_names("adopted"), ["ci", "default"]);
    let audit = plane.audit();
    let deletes: Vec<&Value> = audit.iter().filter(|call| call["verb"] == "delete").collect();
    assert_eq!(deletes.len(), 3);
    assert!(deletes.iter().all(|call| call["requestObject"]["preconditions"]["uid"].is_string()));
}

#[test]
fn a_successor_of_the_same_name_and_a_foreign_binding_are_spared() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    let binding = yaml(&format!(
        "{{metadata: {{name: '{CI_BINDING}'}}, roleRef: {{kind: ClusterRole, name: edit}}, subjects: [{{kind: User, name: u}}]}}"
    ));
    let binding = plane.create(&bindings("a"), binding);
    once(&plane, CI).exits(1).says(&["was not created by sakeeper"]);

    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    proxy.rule(move |request| {
        if request.method == Method::DELETE {
            api.delete_account("a", "ci");
            api.create_account("a", "ci", "");
        }
        Action::Forward
    });
    once(&plane, "prune: true").exits(0);
    assert_eq!(plane.writes().last().unwrap(), "delete serviceaccounts a/ci 409");
    assert_eq!(plane.account_names("a"), ["ci", "default"]);
    assert_eq!(plane.get(&format!("{}/{CI_BINDING}", bindings("a"))), Some(binding));
}

#[test]
fn a_damaged_or_copied_record_never_causes_a_deletion() {
    let plane = Plane::start();
    for name in ["source", "damaged", "restored", "annotated"] {
        plane.create_namespace(name, "ci: x");
    }
    plane.create_namespace("elsewhere", "");
    once(&plane, CI).exits(0);
    let copy = |from: &str, collection: fn(&str) -> String, name: &str, to: &str, as_name: &str| {
        let path = format!("{}/{name}", collection(from));
        let mut object = plane.get(&path).unwrap();
        object["metadata"] =
            json!({"name": as_name, "annotations": object["metadata"]["annotations"]});
        if (from, name) == (to, as_name) {
            plane.delete(&path);
        }
        plane.create(&collection(to), object);
    };
    copy("source", accounts, "ci", "source", "twin");
    copy("source", accounts, "ci", "elsewhere", "ci");
    copy("source", bindings, CI_BINDING, "elsewhere", CI_BINDING);
    copy("restored", accounts, "ci", "restored", "ci");
    copy("restored", bindings, CI_BINDING, "restored", CI_BINDING);
    // The server does not note who writes to an account that was created bare.
    let annotations = plane.account("annotated", "ci").unwrap()["metadata"]["annotations"].take();
    plane.delete_account("annotated", "ci");
    plane.delete(&bindings("annotated"));
    plane.create_account("annotated", "ci", "");
    plane.patch(
        &format!("{}/ci", accounts("annotated")),
        json!({"metadata": {"annotations": annotations}}),
    );
    let damage =
        json!({"metadata": {"annotations": {OWNERSHIP: "{\"v\":1,\"created\":true,\"obj"}}});
    plane.patch(&format!("{}/ci", accounts("damaged")), damage.clone());
    plane.patch(&format!("{}/{CI_BINDING}", bindings("damaged")), damage);

    let before = plane.writes().len();
    once(&plane, "prune: true").exits(0);
    let mut writes = plane.writes().split_off(before);
    writes.sort();
    // A record that names its own object is good for revoking, and for no more.
    let expected = [
        format!("delete rolebindings restored/{CI_BINDING} 200"),
        format!("delete rolebindings source/{CI_BINDING} 200"),
        "delete serviceaccounts source/ci 200".to_owned(),
        "patch serviceaccounts annotated/ci 200".to_owned(),
        "patch serviceaccounts restored/ci 200".to_owned(),
    ];
    assert_eq!(writes, expected);
    plane.files.run(&format!("plan {WITH_EDIT}")).exits(0).says(&["7 left over"]);
}

#[test]
fn nothing_is_removed_where_the_policy_fails_or_reports_a_problem() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x, trick: panic");
    once(&plane, CI).exits(0);
    let before = plane.writes();
    let puppet = guests::puppet();
    once(&plane, &format!("prune: true, module: {puppet}, settings: {{tricks: [panic]}}"))
        .exits(1)
        .says(&["no luck in a"]);
    assert_eq!(plane.writes(), before);
    once(
        &plane,
        &format!(
            "prune: true, module: {puppet}, settings: {{say: unsure, accounts: [{{name: new}}]}}"
        ),
    )
    .exits(1);
    assert_eq!(plane.writes()[before.len()..], ["create serviceaccounts a/new 201"]);
}

#[test]
fn stripping_sixty_namespaces_is_held_across_restarts_until_max_removals_is_raised() {
    let plane = Plane::start();
    plane.create_namespaces("team", 60, "");
    let teams = "scope: {exclude: [default, 'kube-*']}";
    once(&plane, &SECRET_EVERYWHERE.replace("rules", &format!("{teams}, rules"))).exits(0);
    let stripping = |max: u32| format!("maxRemovals: {max}, settings: {{{teams}}}");
    plane.files.policy(&stripping(59));
    let before = plane.writes().len();
    for newcomer in ["first", "second"] {
        let controller = plane.files.start(WITH_EDIT);
        controller.wait_for_line(&["WARN", "60 objects", "maxRemovals (59)"]);
        plane.create_namespace(newcomer, "");
        plane.wait_for_account(newcomer, "default");
        assert_eq!(
            plane.writes_after(&controller, || plane.label("team-7", &format!("{newcomer}: x"))),
            NO_WRITES
        );
        assert_eq!(controller.metric(&["sakeeper_held_removals"]), 60.0);
        assert_eq!(controller.stop(Signal::TERM), Some(0));
    }
    assert_eq!(plane.writes().len(), before + 2);
    let plan = plane.files.run("plan --policy policy.yaml").exits(1);
    plan.says(&["~ ServiceAccount default (held) in 60 namespaces", "Set maxRemovals to 60"]);

    plane.files.policy(&stripping(60));
    let _controller = plane.files.start(WITH_EDIT);
    wait_until("all are stripped", || {
        plane.list("/api/v1/serviceaccounts").iter().all(|a| pull_secrets(a).is_empty())
    });
}

#[test]
fn our_fields_are_still_ours_after_someones_first_server_side_apply() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    plane.create_account("a", "default", "");
    once(&plane, SECRET_EVERYWHERE).exits(0);
    let theirs = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: a, labels: {l: x}}}";
    plane.kubectl("apply --server-side -f -", theirs).exits(0);
    once(&plane, "").exits(0);
    let account = plane.account("a", "default").unwrap();
    assert_eq!((pull_secrets(&account), &account["metadata"]["labels"]), (vec![], &yaml("l: x")));
}
