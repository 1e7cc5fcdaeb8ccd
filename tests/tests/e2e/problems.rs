//! A problem keeps what it names, and nothing else.

use crate::WITH_EDIT;
use crate::bindings::{plane_with_roles, wait_for_access};
use crate::fields::CI_BINDING;
use crate::revocation::once;
use sakeeper_tests::api::{bindings, in_parallel, name_of, pull_secrets};
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Plane, assert_mentions, wait_until};
use serde_json::json;

const APP: &str = r#"{name: app, annotations: {owner: "${namespace.labels['owner']}"}}"#;
const CI: &str = "{name: ci, labels: {ci: x}, roleBindings: [{clusterRole: edit}]}";
const EVERY: &str = "{name: '*', imagePullSecrets: [registry]}";

fn with_accounts(entries: &str) -> String {
    format!("prune: true, settings: {{scope: {{names: [a]}}, rules: [{{accounts: [{entries}]}}]}}")
}

fn binding_names(plane: &Plane) -> Vec<String> {
    plane.list(&bindings("a")).iter().map(name_of).collect()
}

#[test]
fn a_missing_label_keeps_what_could_be_computed_and_stops_no_other_revocation() {
    let plane = Plane::start();
    plane.create_namespace("a", "owner: ada");
    let app_with_more = APP.replace("name: app", "name: app, roleBindings: [{clusterRole: edit}]");
    once(&plane, &with_accounts(&format!("{app_with_more}, {CI}, {EVERY}"))).exits(0);
    plane.label("a", "owner: null");
    once(&plane, &with_accounts(&format!("{app_with_more}, {EVERY}"))).exits(1);
    assert_eq!(binding_names(&plane), ["sakeeper:app:clusterrole:edit"]);
    let app = plane.account("a", "app").unwrap();
    assert!(app["metadata"]["annotations"]["owner"].is_null(), "it could not be computed");
    assert_eq!(pull_secrets(&app), ["registry"]);
    let ci = plane.account("a", "ci").expect("no account is deleted while there is a problem");
    assert_eq!(ci["metadata"]["labels"], sakeeper_tests::yaml("sakeeper.dev/created: 'true'"));

    // What the failing entry itself no longer names goes too, and so does what a pattern gave.
    once(&plane, &with_accounts(APP)).exits(1);
    let app = plane.account("a", "app").unwrap();
    assert_eq!((binding_names(&plane).len(), pull_secrets(&app).len()), (0, 0));
    plane.label("a", "owner: bob");
    once(&plane, &with_accounts(APP)).exits(0);
    assert_eq!(plane.account_names("a"), ["app", "default"]);
}

#[test]
fn a_module_on_the_first_interface_is_refused_and_its_policy_keeps_what_it_had() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "owner: ada");
    plane.set_policy(&with_accounts(CI));
    plane.files.run("run --once --policy-name test --allow-role ClusterRole/edit").exits(0);
    let module = repository().join("tests/frozen/1.0.0/policy.wasm");
    plane.kubectl(&format!("create configmap m --from-file=m={}", module.display()), "").exits(0);
    plane.set_policy("module: 'configmap://default/m/m', prune: true");
    plane.set_named_policy("other", "prune: true, settings: {scope: {names: [a]}}");
    let before = plane.writes();
    let controller = plane.files.start("--all-policies --allow-role ClusterRole/edit");
    let refusal = plane.wait_for_verdict("LoadFailed")["conditions"][0].to_string();
    assert_mentions(
        &refusal,
        &["@1.0.0", "sakeeper policy new", "sakeeper_guest::v2", "sakeeper policy build"],
    );
    controller.settle(&plane);
    assert_eq!((plane.writes(), binding_names(&plane)), (before, vec![CI_BINDING.to_owned()]));
}

#[test]
fn a_failing_binding_keeps_only_the_subjects_whose_value_and_condition_could_be_computed() {
    let plane = plane_with_roles();
    let follow = |when: &str| {
        plane.files.policy(&format!(
            "settings: {{scope: {{names: [a]}}, rules: [{{when: \"{when}\", bindings: [{{name: access, clusterRole: writer,
               subjects: [{{kind: Group, name: 'oidc:${{namespace.labels.team}}'}}, {{kind: User, name: ada}}]}}]}}]}}"
        ));
        let grants =
            "--allow-role ClusterRole/writer --allow-subject Group/* --allow-subject User/*";
        plane.files.run(&format!("run --once --policy . {grants}"))
    };
    follow("true").exits(0);
    wait_for_access(&plane, "create", &["Group/oidc:web", "User/ada"], &[]);
    plane.label("a", "team: null");
    follow("true").exits(1);
    wait_for_access(&plane, "create", &["User/ada"], &["Group/oidc:web"]);
    follow("namespace.labels.team != 'none'")
        .exits(1)
        .says(&["rules[0] was skipped", "(in when, line 1, column 1)"]);
    wait_for_access(&plane, "create", &[], &["User/ada"]);
}

#[test]
fn a_huge_annotation_and_many_accounts_stop_no_revocation_and_refuse_no_rollout() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "");
    plane.annotate("a", json!({"note": "small"}));
    in_parallel(300, |n| drop(plane.create_account("a", &format!("theirs-{n}"), "")));
    let copies = |count| {
        let copy = |n| {
            format!("{{name: copy-{n}, annotations: {{note: '${{namespace.annotations.note}}'}}}}")
        };
        (0..count).map(copy).collect::<Vec<_>>().join(", ")
    };
    plane.set_policy(&with_accounts(&format!("{}, {CI}, {EVERY}", copies(16))));
    let controller =
        plane.files.start(&WITH_EDIT.replace("--policy policy.yaml", "--policy-name test"));
    plane.wait_for_pull_secrets("a", "theirs-99", &["registry"]);
    controller.settle(&plane);
    plane.annotate("a", json!({"note": "x".repeat(250 << 10)}));
    plane.wait_for_status(|status| status["failing"] == 1);

    plane.set_policy(&with_accounts(&format!("{}, {EVERY}", copies(40))));
    plane.wait_for_verdict("Accepted");
    wait_until("the binding is gone", || binding_names(&plane).is_empty());
    let kept = plane.account("a", "copy-0").unwrap();
    assert_eq!(pull_secrets(&kept), ["registry"]);
    assert_eq!(controller.metric(&["sakeeper_evaluation_failures_total"]), 0.0);
}
