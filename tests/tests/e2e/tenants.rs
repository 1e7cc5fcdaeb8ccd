//! No namespace delays another, or costs more than its share.

use crate::WITH_EDIT;
use crate::fields::CI;
use crate::revocation::once;
use crate::webhook::{serving_at, wait_until_amended};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, bindings, pull_secrets};
use sakeeper_tests::proxy::Action;
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Plane, Workspace, wait_until, yaml};
use serde_json::json;
use std::sync::{Arc, Mutex};

#[test]
fn a_healthy_namespace_is_retried_ahead_of_two_hundred_that_are_refused_for_good() {
    let plane = Plane::start();
    let refusal = r#"
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-accounts}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]},
  validations: [{expression: "!request.namespace.startsWith('refused')", reason: Forbidden}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-accounts},
 spec: {policyName: no-accounts, validationActions: [Deny]}}"#;
    plane.kubectl("apply -f -", refusal).exits(0);
    plane.create_namespaces("refused", 200, "");
    wait_until("it is in force", || {
        plane.kubectl("create sa x -n refused-0 --dry-run=server", "").code == Some(1)
    });
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start("");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 200.0);
    let line = controller.wait_for_line(&["WARN", "no-accounts"]);
    assert!(!line.contains("grant"), "{line}");

    let posts = Arc::new(Mutex::new(Vec::new()));
    let noted = posts.clone();
    proxy.rule(move |request| {
        let (mut noted, is_healthy) =
            (noted.lock().unwrap(), request.uri.path().contains("/healthy/"));
        let is_account = request.method == Method::POST && request.uri.path().ends_with("accounts");
        let is_first = is_account && is_healthy && !noted.contains(&true);
        noted.extend(is_account.then_some(is_healthy));
        if is_first { Action::status(500) } else { Action::Forward }
    });
    wait_until("their retries have used up the burst", || {
        controller.metric(&["workqueue_retries_total"]) > 320.0
    });
    plane.create_namespace("healthy", "");
    plane.wait_for_account("healthy", "default");
    let posts = posts.lock().unwrap().clone();
    let between = posts.split(|is_healthy| *is_healthy).nth(1).unwrap().len();
    assert!(between < 30, "it waited behind {between} others");
}

#[test]
fn a_new_namespace_is_served_while_the_writes_of_two_hundred_others_hang() {
    let plane = Plane::start();
    plane.create_namespaces("swept", 100, "");
    let proxy = plane.proxy("sakeeper");
    proxy.rule(|request| {
        let is_stuck =
            ["/swept-", "/created-"].iter().any(|part| request.uri.path().contains(part));
        if is_stuck { Action::Hang } else { Action::Forward }
    });
    // They hang for longer than this test waits.
    let _controller = plane.files.start("--kube-api-timeout 1h");
    plane.create_namespaces("created", 100, "");
    plane.create_namespace("healthy", "");
    plane.wait_for_account("healthy", "default");
    plane.delete_account("healthy", "default");
    plane.wait_for_account("healthy", "default");
}

#[test]
fn the_webhook_and_the_probes_answer_in_the_middle_of_a_sweep_that_writes_nothing() {
    let plane = Plane::start();
    plane.create_namespaces("n", 2000, "");
    let rules = "{match: {selector: never}, accounts: [{name: x}]},".repeat(1000);
    let probe = "{accounts: [{name: 'prob?', imagePullSecrets: [r]}]}";
    plane.files.policy(&format!("settings: {{ensureDefault: false, rules: [{rules} {probe}]}}"));
    let controller = plane
        .files
        .start(&format!("--policy policy.yaml --resync-period 1s {}", serving_at(free_port())));
    let waiting = || controller.metric(&["workqueue_depth", "\"serviceaccount\""]);
    wait_until("all three are answered within one sweep", || {
        let before = waiting();
        wait_until_amended(&plane, "n-0");
        assert_eq!(controller.page("/readyz").0, 200);
        (1.0..before).contains(&waiting())
    });
}

#[test]
fn under_a_quota_of_one_default_gets_the_slot_and_a_missing_account_gets_no_binding() {
    let plane = Plane::start();
    for namespace in (0..10).map(|n| format!("n{n}")) {
        plane.create_namespace(&namespace, "ci: x");
        let quotas = format!("{NAMESPACES}/{namespace}/resourcequotas");
        let [hard, used] = [1, 0].map(|n| json!({"count/serviceaccounts": n.to_string()}));
        plane.create(&quotas, json!({"metadata": {"name": "q"}, "spec": {"hard": hard}}));
        plane.patch(&format!("{quotas}/q/status"), json!({"status": {"hard": hard, "used": used}}));
    }
    let outcome = once(&plane, CI).exits(1).says(&["exceeded quota", "raise the quota"]);
    assert!(!outcome.stderr.contains("grant"), "{}", outcome.stderr);
    for namespace in (0..10).map(|n| format!("n{n}")) {
        assert_eq!(
            (plane.account_names(&namespace), plane.list(&bindings(&namespace))),
            (vec!["default".to_owned()], vec![])
        );
    }
}

#[test]
fn a_missing_right_is_named_as_such() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    plane.files.policy(CI);
    let run = || {
        plane.files.run(&format!(
            "run --once --namespaces a {WITH_EDIT} --kubeconfig {}",
            plane.kubeconfig("limited")
        ))
    };
    let rule = |resources: &str, verb: &str| {
        format!(
            "[{{apiGroups: ['', rbac.authorization.k8s.io], resources: [{resources}], verbs: [{verb}]}}]"
        )
    };
    plane.grant("read", None, &rule("namespaces, serviceaccounts, rolebindings", "list"));
    run().exits(1).says(&["cannot create serviceaccounts", "grant that verb"]);
    plane.kubectl("patch clusterrole edit --type=merge -p {\"rules\":[{\"apiGroups\":[\"\"],\"resources\":[\"pods\"],\"verbs\":[\"get\"]}]}", "").exits(0);
    plane.grant("write", None, &rule("serviceaccounts, rolebindings", "create"));
    run().exits(1).says(&["cannot create rolebindings", "grant `bind` on that role"]);
}

#[test]
fn what_cannot_be_stored_is_refused_before_any_write_and_default_is_still_made() {
    let plane = Plane::start();
    let big = |kib: usize| "x".repeat(kib << 10);
    for (name, text) in [
        ("huge", big(128)),
        ("escaped", "\"".repeat(90 << 10)),
        ("fits", big(120)),
        ("crowded", big(60)),
    ] {
        plane.create(NAMESPACES, json!({"metadata": {"name": name, "labels": {"in": "x"}, "annotations": {"note": text}}}));
    }
    let theirs = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "annotations": {"theirs": big(80)}}});
    plane.kubectl("apply -n crowded -f -", &theirs.to_string()).exits(0);
    let spec = r#"settings: {scope: {selector: in}, rules: [{accounts: [{name: default, imagePullSecrets: [r],
        annotations: {note: "${namespace.annotations['note']}"}}]}]}"#;
    plane.files.policy(spec);
    let plan = plane.files.run("plan --policy policy.yaml -o json").json();
    assert_eq!(plan["summary"]["failing"], 3);
    once(&plane, spec).exits(1).says(&["Kubernetes allows 256 KiB"]);
    assert!(plane.writes().iter().all(|write| write.ends_with(" 201")), "{:?}", plane.writes());
    let secrets = ["huge", "escaped", "fits", "crowded"]
        .map(|name| pull_secrets(&plane.account(name, "default").unwrap()).len());
    assert_eq!(secrets, [0, 0, 1, 0]);
}

#[test]
fn size_nesting_and_aliases_are_limited_in_every_file() {
    let files = Workspace::new();
    let aliases = |anchor: String| format!("a: &a {anchor}\nb: [{}]\n", "*a,".repeat(200));
    let bombs = [
        aliases("x".repeat(500_000)),
        aliases(format!("[{}]", "{k: v},".repeat(70_000))),
        format!("a: {}{}", "[".repeat(100), "]".repeat(100)),
    ];
    files.write("n.yaml", yaml("{kind: Namespace, metadata: {name: a}}").to_string());
    files.policy("");
    let commands = [
        "eval --policy bad.yaml -f n.yaml",
        "eval -f bad.yaml",
        "plan --kubeconfig bad.yaml",
        "policy test",
    ];
    for bomb in &bombs {
        files.write("bad.yaml", bomb);
        files.write("tests/bad.yaml", bomb);
        for command in commands {
            let outcome = files.run(command).says(&["bad.yaml", "too large or too deeply nested"]);
            assert_ne!(outcome.code, Some(0));
        }
    }
    for name in ["bad.yaml", "tests/bad.yaml"] {
        std::fs::File::create(files.path(name)).unwrap().set_len(2 << 30).unwrap();
    }
    for command in commands {
        files.run(command).says(&["bad.yaml", "it is over"]);
    }
    files.run("eval --policy /dev/zero -f n.yaml").refuses(&["it is over 16 MiB"]);
}
