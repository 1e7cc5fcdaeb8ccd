//! What is revoked is gone, or reported as left over.

use crate::fields::{CI, CI_BINDING};
use crate::manual::{blocks, run_script};
use crate::packaging::{helm, install, may, pod_spec, run_pod};
use crate::{OWNERSHIP, WITH_EDIT};
use reqwest::Method;
use sakeeper_tests::api::{RBAC, accounts, bindings, name_of, pull_secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Outcome, Plane, assert_mentions, guests, wait_for, wait_until, yaml};
use serde_json::{Value, json};

pub fn once(plane: &Plane, spec: &str) -> Outcome {
    plane.files.policy(spec);
    plane.files.run(&format!("run --once {WITH_EDIT}"))
}

pub fn count_bindings(plane: &Plane) -> usize {
    count_named(plane, CI_BINDING)
}

/// How many namespaces have a binding of this name.
pub fn count_named(plane: &Plane, binding: &str) -> usize {
    plane.list(&format!("{RBAC}/rolebindings?fieldSelector=metadata.name={binding}")).len()
}

pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut all = status["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

/// Exports a namespace's accounts and bindings with kubectl, deletes them, and creates them again.
fn restore(plane: &Plane, namespace: &str) {
    let exported = plane.kubectl(&format!("get sa,rolebindings -n {namespace} -o json"), "").stdout;
    plane.delete(&accounts(namespace));
    plane.delete(&bindings(namespace));
    plane.kubectl("create -f -", &exported).exits(0);
}

fn with_cloud(role: &str) -> String {
    format!(
        "prune: true, settings: {{rules: [{{match: {{selector: ci}}, accounts: [{{name: ci, annotations: {{{role}}}}}]}}]}}"
    )
}

fn leftovers(plane: &Plane, flags: &str) -> Vec<String> {
    let plan = plane.files.run(&format!("plan -o json {flags}")).json();
    let notes =
        plan["notes"].as_array().unwrap().iter().filter(|note| note["reason"] == "Leftover");
    let notes: Vec<String> =
        notes.map(|note| format!("{} {}", note["namespace"], note["message"])).collect();
    assert_eq!(plan["summary"]["leftovers"], notes.len());
    notes
}

#[test]
fn a_bad_policy_and_the_good_one_straight_after_leave_no_namespace_on_the_bad_one() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("n", 10, "");
    let labelled = |value: &str| {
        format!("settings: {{rules: [{{accounts: [{{name: default, labels: {{v: {value}}}}}]}}]}}")
    };
    let count =
        |value: &str| plane.list(&format!("/api/v1/serviceaccounts?labelSelector=v={value}")).len();
    plane.set_policy(&labelled("good"));
    let proxy = plane.proxy("sakeeper");
    let controller = plane.files.start("--policy-name test");
    wait_until("all are served", || count("good") == 14);

    // The bad one's writes are still on their way when the good one is tried, and finds nothing to do.
    let gate =
        proxy.hold(|request| request.method == "PATCH" && request.uri.path().contains("/n-"));
    plane.set_policy(&labelled("bad"));
    wait_until("a write is held", || gate.held() > 0);
    plane.set_policy(&labelled("good"));
    plane.wait_for_verdict("Accepted");
    drop(gate);
    controller.wait_for_line(&[r#""good" -> "bad""#, "namespace=n-"]);
    controller.settle(&plane);
    assert_eq!(count("good"), 14);
}

#[test]
fn a_resync_looks_at_every_namespace_and_writes_nothing() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    once(&plane, CI).exits(0);
    let before = plane.writes();
    let controller = plane.files.start(&format!("{WITH_EDIT} --resync-period 100ms"));
    wait_until("it has been round often", || {
        controller.lines_with(&["reconciled", "namespace=a"]).len() > 5
    });
    assert_eq!(plane.writes(), before);
}

#[test]
fn after_a_restore_access_is_still_revoked_but_no_account_is_deleted_and_no_old_value_written() {
    let plane = Plane::start();
    plane.create_namespace("ours", "ci: x");
    plane.create_namespace("adopted", "ci: x");
    plane.create_account(
        "adopted",
        "ci",
        "metadata: {annotations: {arn: old}}, imagePullSecrets: [{name: own}]",
    );
    once(&plane, CI).exits(0);
    ["ours", "adopted"].iter().for_each(|namespace| restore(&plane, namespace));
    let before = plane.writes();
    once(&plane, CI).exits(0);
    assert_eq!(plane.writes(), before);

    plane.files.policy("prune: true");
    plane.files.run(&format!("plan {WITH_EDIT}")).exits(1).says(&["2 to update, 2 to delete"]);
    // The second run sees a record that we wrote ourselves.
    for _ in 0..2 {
        once(&plane, "prune: true").exits(0);
    }
    assert_eq!(count_bindings(&plane), 0);
    for (namespace, secrets) in [("ours", &[][..]), ("adopted", &["own"])] {
        let account = plane.account(namespace, "ci").unwrap();
        assert_eq!(
            (pull_secrets(&account), &account["metadata"]["annotations"]["arn"]),
            (secrets.to_vec(), &Value::Null)
        );
    }
    let [leftover] = leftovers(&plane, WITH_EDIT).try_into().unwrap();
    assert_mentions(&leftover, &["ours", "ServiceAccount ci", "restored"]);
}

#[test]
fn a_value_that_any_record_says_we_set_never_comes_back() {
    let plane = Plane::start();
    plane.create_namespace("restored", "ci: x");
    once(&plane, &with_cloud("role: admin")).exits(0);
    let annotations = plane.account("restored", "ci").unwrap()["metadata"]["annotations"].take();
    restore(&plane, "restored");
    for (namespace, labels) in [("cloned", "ci: x"), ("unwanted", "")] {
        plane.create_namespace(namespace, labels);
        plane.create(
            &accounts(namespace),
            json!({"metadata": {"name": "ci", "annotations": annotations}}),
        );
    }
    for role in ["role: admin", "role: reader", ""] {
        once(&plane, &with_cloud(role)).exits(0);
    }
    let role = |namespace| {
        plane.account(namespace, "ci").unwrap()["metadata"]["annotations"]["role"].take()
    };
    assert_eq!(
        ["restored", "cloned", "unwanted"].map(role),
        [Value::Null, Value::Null, json!("admin")]
    );
    let [leftover] = leftovers(&plane, WITH_EDIT).try_into().unwrap();
    assert_mentions(&leftover, &["unwanted", "copied from another object"]);
}

#[test]
fn the_webhook_keeps_a_restored_record_good_for_revoking() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    once(&plane, &with_cloud("role: admin")).exits(0);
    let exported = plane.kubectl("get sa ci -n a -o json", "").stdout;
    plane.delete_account("a", "ci");
    let amending =
        with_cloud("role: reader").replace("name: ci", "name: 'c?', imagePullSecrets: [r]");
    plane.files.policy(&amending);
    let port = sakeeper_tests::tools::free_port();
    let _controller =
        plane.files.start(&format!("{WITH_EDIT} {}", crate::webhook::serving_at(port)));
    let create =
        |flags: &str| plane.kubectl(&format!("create -o json -f - {flags}"), &exported).json();
    wait_until("it amends", || !pull_secrets(&create("--dry-run=server")).is_empty());
    assert_eq!(create("--dry-run=none")["metadata"]["annotations"]["role"], "reader");
    plane.files.policy("prune: true");
    assert_eq!(
        plane.wait_for_pull_secrets("a", "ci", &[])["metadata"]["annotations"]["role"],
        Value::Null
    );
}

#[test]
fn ownership_outlasts_any_number_of_other_writers_and_so_does_the_doubt_after_a_restore() {
    let plane = Plane::start();
    for namespace in ["ours", "restored"] {
        plane.create_namespace(namespace, "ci: x");
    }
    once(&plane, CI).exits(0);
    restore(&plane, "restored");
    let paths = [
        accounts("ours") + "/ci",
        accounts("restored") + "/ci",
        format!("{}/{CI_BINDING}", bindings("ours")),
    ];
    for tools in [0..6, 6..14] {
        for (tool, path) in tools.flat_map(|tool| paths.iter().map(move |path| (tool, path))) {
            let patch = json!({"metadata": {"labels": {format!("tool-{tool}"): "x"}}});
            plane.patch(&format!("{path}?fieldManager=tool-{tool}"), patch);
        }
        once(&plane, CI).exits(0);
    }
    // The oldest goes first, by the second and then by name, so it may take more.
    for path in &paths {
        for tool in 0.. {
            let object = plane.patch(
                &format!("{path}?fieldManager=z-{tool}"),
                json!({"metadata": {"labels": {format!("z-{tool}"): "x"}}}),
            );
            if !object["metadata"]["managedFields"].to_string().contains(r#""manager":"sakeeper""#)
            {
                break;
            }
        }
    }
    once(&plane, "prune: true").exits(0);
    assert_eq!((plane.account("ours", "ci"), count_bindings(&plane)), (None, 0));
    assert!(pull_secrets(&plane.account("restored", "ci").unwrap()).is_empty());
}

#[test]
fn a_dropped_grant_deletes_its_bindings_everywhere_and_a_refusal_protects_only_itself() {
    let plane = Plane::start();
    let policy = |accounts: &str| {
        let problem =
            r#"{match: {selector: puzzling}, accounts: [{name: "${namespace.labels['no']}"}]}"#;
        plane.files.policy(&format!(
            "settings: {{scope: {{selector: in}}, rules: [{problem}, {{accounts: [{accounts}]}}]}}"
        ));
    };
    let ci = "{name: ci, roleBindings: [{clusterRole: edit}, {clusterRole: view}]}";
    policy(&format!(
        "{ci}, {{name: old, imagePullSecrets: [r], roleBindings: [{{clusterRole: view}}]}}"
    ));
    ["plain", "puzzling", "out"].iter().for_each(|name| plane.create_namespace(name, "in: x"));
    plane.files.run(&format!("run --once {WITH_EDIT} --allow-role ClusterRole/view")).exits(0);
    plane.label("puzzling", "puzzling: x");
    plane.label("out", "in: null");
    policy(ci);
    plane.files.run("run --once --policy policy.yaml --allow-role ClusterRole/view").exits(1);
    assert_eq!(count_bindings(&plane), 0);
    let left = |namespace| plane.list(&bindings(namespace)).iter().map(name_of).collect::<Vec<_>>();
    assert_eq!(left("plain"), ["sakeeper:ci:clusterrole:view"]);
    assert_eq!((left("puzzling").len(), left("out").len()), (1, 0));
    assert!(pull_secrets(&plane.account("plain", "old").unwrap()).is_empty());

    let puppet = |accounts: &str| {
        plane.files.policy(&format!(
            "prune: true, module: {}, settings: {{accounts: [{accounts}]}}",
            guests::puppet()
        ));
        plane.files.run(&format!("run --once --namespaces plain {WITH_EDIT}"))
    };
    let edit = "roles: [{clusterRole: edit}]";
    puppet(&format!("{{name: ci, labels: {{a: x, b: x}}, {edit}}}, {{name: old, {edit}}}"))
        .exits(0);
    puppet(&format!("{{name: ci, labels: {{a: 'not valid'}}, {edit}}}")).exits(1);
    assert_eq!(
        plane.account("plain", "ci").unwrap()["metadata"]["labels"],
        yaml("{a: x, sakeeper.dev/created: 'true'}")
    );
    assert_eq!((left("plain"), plane.account("plain", "old")), (vec![CI_BINDING.to_owned()], None));
}

#[test]
fn a_stale_cache_deletes_nothing_that_has_changed_hands() {
    let plane = Plane::start();
    plane.create_namespace("a", "ci: x");
    once(&plane, &with_cloud("")).exits(0);
    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    proxy.rule(move |request| {
        if request.method == Method::DELETE {
            api.patch_account(
                "a",
                "ci",
                &format!("metadata: {{annotations: {{{OWNERSHIP}: null}}}}"),
            );
        }
        Action::Forward
    });
    once(&plane, "prune: true").exits(0);
    assert_eq!(plane.writes().last().unwrap(), "delete serviceaccounts a/ci 409");
    assert!(plane.account("a", "ci").is_some());
}

#[test]
fn what_stays_is_a_leftover_in_plan_explain_status_and_a_metric() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("stripped", "ci: x");
    plane.set_policy(CI);
    let flags = "--policy-name test --allow-role ClusterRole/edit";
    let controller = plane.files.start(flags);
    wait_until("it is bound", || count_bindings(&plane) == 1);
    let binding = format!("{}/{CI_BINDING}", bindings("stripped"));
    plane.patch(&binding, json!({"metadata": {"annotations": null}}));
    controller.settle(&plane);
    plane.label("stripped", "ci: null");

    let status = plane.wait_for_status(|status| status["leftovers"] == 1);
    assert_eq!(
        (&condition(&status, "Leftovers")["status"], &status["failing"]),
        (&json!("True"), &json!(0))
    );
    assert_mentions(&status["leftoverNamespaces"].to_string(), &["record is gone"]);
    assert_eq!(
        (controller.metric(&["sakeeper_leftovers"]), leftovers(&plane, flags).len()),
        (1.0, 1)
    );
    plane
        .files
        .run(&format!("plan {flags}"))
        .exits(0)
        .says(&["! Leftover in stripped", "1 left over"]);
    let explain =
        |rest: &str| plane.files.run(&format!("explain stripped {flags} {rest}")).exits(0);
    explain("").says(&[&format!("Leftover: RoleBinding {CI_BINDING} is left over"), "by hand"]);
    assert_mentions(&explain("-o json").json()["notes"].to_string(), &[r#""reason":"Leftover""#]);

    plane.delete(&binding);
    plane.wait_for_status(|status| condition(status, "Leftovers")["status"] == "False");
    assert_eq!(controller.metric(&["sakeeper_leftovers"]), 0.0);
}

#[test]
fn bindings_that_outlive_the_right_to_see_them_are_remembered_until_the_chart_may_delete_them() {
    let plane = Plane::start();
    plane.create_namespaces("team", 80, "ci: x");
    let policy = |spec: &str| format!("policy: {{name: test, spec: {{maxRemovals: 200, {spec}}}}}");
    let spec = install(&plane, &format!("allowedRoles: [ClusterRole/edit], {}", policy(CI)));
    let old = run_pod(&plane, &spec, "");
    plane.wait_for_status(|status| status["bindings"] == 80);

    let may_bindings = |verb: &str| {
        may(
            &plane,
            &format!("group: rbac.authorization.k8s.io, resource: rolebindings, verb: {verb}"),
        )
    };
    helm(&plane, "upgrade", &format!("revokeBindings: false, {}", policy(CI))).exits(0);
    wait_until("the rights are gone", || !may_bindings("delete"));
    helm(&plane, "upgrade", &format!("revokeBindings: false, {}", policy("prune: false"))).exits(0);
    plane.wait_for_status(|status| status["failing"] == 80);
    let mut controller = old;
    for _ in 0..2 {
        let next = run_pod(&plane, &pod_spec(&plane), "");
        std::mem::replace(&mut controller, next).stop(Signal::TERM);
        controller.wait_for_metric(&["sakeeper_leftovers"], 80.0);
        let status = plane.wait_for_status(|status| status["leftovers"] == 80);
        assert_mentions(
            &condition(&status, "Leftovers").to_string(),
            &["80 RoleBindings", "revokeBindings=true"],
        );
    }
    plane.files.run("plan --policy-name test").exits(1).says(&["80 to delete"]);

    helm(&plane, "upgrade", &policy("prune: false")).exits(0);
    wait_until("it may delete", || may_bindings("delete"));
    assert!(!may_bindings("create"));
    let _next = run_pod(&plane, &pod_spec(&plane), "");
    controller.stop(Signal::TERM);
    plane.wait_for_status(|status| condition(status, "Leftovers")["status"] == "False");
    wait_until("they are gone", || count_bindings(&plane) == 0);
}

#[test]
fn with_no_role_granted_and_no_flag_our_bindings_still_go_where_there_is_the_right() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("team", 2, "ci: x");
    once(&plane, CI).exits(0);
    plane.set_policy("");
    assert_eq!(count_bindings(&plane), 2);
    let _controller = plane.files.start("--policy-name test");
    wait_until("they are gone", || count_bindings(&plane) == 0);
}

#[test]
fn the_runbooks_offboard_a_team_and_revoke_a_role_while_a_rotation_stays_held() {
    let plane = Plane::start();
    let [upgrade, gone, unlabel, check] = blocks("docs/runbooks.md", "sh").try_into().unwrap();
    plane.create_namespaces("team", 8, "team: x, ci: x");
    plane.create_namespace("shop", "team: x, ci: x");
    let scoped = CI.replace("{rules", "{scope: {selector: team}, rules");
    let values = |spec: &str| {
        format!("allowedRoles: [ClusterRole/edit], policy: {{spec: {{maxRemovals: 5, {spec}}}}}")
    };
    let old = run_pod(&plane, &install(&plane, &values(&scoped)), "");
    wait_until("all are bound", || count_bindings(&plane) == 9);

    run_script(&plane, &unlabel);
    let checked = run_script(&plane, &check).says(&["shop: out of scope"]);
    assert!(!checked.stdout.contains("Leftover"), "{}", checked.stdout);
    assert_eq!(
        (plane.account_names("shop"), count_bindings(&plane)),
        (vec!["default".to_owned()], 8)
    );

    helm(&plane, "upgrade", &values(&scoped.replace("[registry]", "[rotated]"))).exits(0);
    let held =
        || plane.get(&format!("{POLICIES}/default")).unwrap()["status"]["heldRemovals"].take();
    wait_for("the rotation is held", || (held() == 8).then_some(()));
    run_script(&plane, &upgrade);
    let _new = run_pod(&plane, &pod_spec(&plane), "");
    old.stop(Signal::TERM);
    run_script(&plane, &gone);
    assert_eq!((count_bindings(&plane), held()), (0, json!(8)));
}
