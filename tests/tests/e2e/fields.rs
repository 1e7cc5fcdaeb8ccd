//! Complete accounts, shared with other writers.

use crate::scope::{KEEP_ACCOUNTS, READ_NAMESPACES};
use crate::{NO_WRITES, OWNERSHIP, WITH_EDIT};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, accounts, bindings, name_of, pull_secrets};
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::{Plane, guests, wait_for, wait_until, yaml};
use serde_json::json;

pub const CI: &str =
    "settings: {rules: [{match: {selector: ci}, accounts: [{name: ci, labels: {team: a},
    annotations: {arn: 'role/${namespace.name}'}, imagePullSecrets: [registry],
    automountServiceAccountToken: false, roleBindings: [{clusterRole: edit}]}]}]}";
pub const CI_BINDING: &str = "sakeeper:ci:clusterrole:edit";
pub const SECRET_EVERYWHERE: &str =
    "settings: {rules: [{accounts: [{name: '*', imagePullSecrets: [registry]}]}]}";

#[test]
fn an_account_is_complete_in_its_first_write_and_then_left_alone() {
    let plane = Plane::start();
    plane.files.policy(CI);
    let controller = plane.files.start(WITH_EDIT);
    let writes = plane.writes_after(&controller, || {
        plane.create_namespace("a", "ci: x");
        let pod = wait_for("a pod is admitted", || {
            Some(plane.create_pod("a", "ci")).filter(|(code, _)| *code == 201)
        });
        assert_eq!(pull_secrets(&pod.1["spec"]), ["registry"]);
    });
    let binding = format!("create rolebindings a/{CI_BINDING} 201");
    assert_eq!(
        writes,
        [&binding, "create serviceaccounts a/ci 201", "create serviceaccounts a/default 201"]
    );
    let account = plane.account("a", "ci").unwrap();
    assert_eq!(account["metadata"]["annotations"]["arn"], "role/a");
    assert_eq!(account["automountServiceAccountToken"], false);
    assert_eq!(plane.account("a", "default").unwrap()["metadata"].get("annotations"), None);
    let deploy = |namespace| json!({"namespace": namespace, "group": "apps", "resource": "deployments", "verb": "create"});
    let _aggregation = plane.controller_manager("clusterrole-aggregation-controller", &[]);
    wait_until("the binding grants edit", || plane.may("system:serviceaccount:a:ci", &deploy("a")));
    assert!(!plane.may("system:serviceaccount:a:ci", &deploy("default")));

    assert_eq!(plane.writes_after(&controller, || ()), NO_WRITES);
    assert_eq!(controller.stop(Signal::TERM), Some(0));
    let before = plane.writes();
    let controller = plane.files.start(WITH_EDIT);
    let writes = plane.writes_after(&controller, || plane.create_namespace("unrelated", ""));
    assert_eq!(writes, ["create serviceaccounts unrelated/default 201"]);
    assert_eq!(plane.writes().len(), before.len() + 1);
}

#[test]
fn losing_the_race_for_default_ends_in_an_immediate_patch() {
    let plane = Plane::start();
    plane.files.policy(SECRET_EVERYWHERE);
    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    let controller = plane.files.start("--policy policy.yaml");
    let (arrived, arrival) = std::sync::mpsc::channel();
    proxy.rule(move |request| {
        if request.method == Method::POST && request.uri.path().contains("/raced/") {
            arrived.send(()).unwrap();
            api.wait_for_account("raced", "default");
        }
        Action::Forward
    });
    plane.create_namespace("raced", "");
    arrival.recv().unwrap();
    let _peer = plane.controller_manager("serviceaccount-controller", &[]);
    plane.wait_for_pull_secrets("raced", "default", &["registry"]);
    controller.settle(&plane);
    assert_eq!(
        plane.writes(),
        ["create serviceaccounts raced/default 409", "patch serviceaccounts raced/default 200"]
    );

    plane.create_namespaces("free", 20, "");
    (0..20).for_each(|n| {
        drop(plane.wait_for_pull_secrets(&format!("free-{n}"), "default", &["registry"]))
    });
    assert_eq!(controller.metric(&["workqueue_retries_total"]), 0.0);
}

#[test]
fn another_owners_data_survives_even_when_it_writes_at_the_same_moment() {
    let plane = Plane::start();
    plane.files.policy("settings: {rules: [{accounts: [{name: app, labels: {ours: x}, imagePullSecrets: [shared, ours]}]}]}");
    plane.create_namespace("a", "");
    let theirs = "metadata: {labels: {l: x}, annotations: {n: x}}, secrets: [{name: token}], imagePullSecrets: [{name: shared}]";
    plane.create_account("a", "app", theirs);
    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    let mut rivals = vec!["late-2", "late-1"];
    proxy.rule(move |request| {
        if let Some(secret) = (request.method == Method::PATCH).then(|| rivals.pop()).flatten() {
            let mut account = api.account("a", "app").unwrap();
            account["imagePullSecrets"].as_array_mut().unwrap().push(json!({"name": secret}));
            api.must(Method::PUT, &format!("{}/app", accounts("a")), Some(&account));
        }
        Action::Forward
    });
    plane.files.run("run --once --policy policy.yaml").exits(0);
    let account = plane.account("a", "app").unwrap();
    assert_eq!(pull_secrets(&account), ["shared", "late-1", "late-2", "ours"]);
    assert_eq!(account["metadata"]["labels"], yaml("{l: x, ours: x}"));
    assert_eq!(
        (&account["metadata"]["annotations"]["n"], &account["secrets"]),
        (&json!("x"), &yaml("[{name: token}]"))
    );

    plane.files.policy("prune: true");
    plane.files.run("run --once --policy policy.yaml").exits(0);
    assert_eq!(pull_secrets(&plane.account("a", "app").unwrap()), ["shared", "late-1", "late-2"]);
}

#[test]
fn drift_is_repaired_in_place() {
    let plane = Plane::start();
    plane.files.policy(CI);
    plane.create_namespace("a", "ci: x");
    let controller = plane.files.start(WITH_EDIT);
    controller.settle(&plane);
    let original = plane.account("a", "ci").unwrap();
    let writes = plane.writes_after(&controller, || {
        let drift = "metadata: {labels: {team: b}, annotations: {arn: null}}, imagePullSecrets: [{name: theirs}],
            automountServiceAccountToken: true";
        plane.patch_account("a", "ci", drift);
    });
    assert_eq!(writes, ["patch serviceaccounts a/ci 200"]);
    let repaired = plane.account("a", "ci").unwrap();
    for field in [
        "/metadata/uid",
        "/metadata/labels",
        "/metadata/annotations",
        "/automountServiceAccountToken",
    ] {
        assert_eq!(repaired.pointer(field), original.pointer(field), "{field}");
    }
    assert_eq!(pull_secrets(&repaired), ["theirs", "registry"]);

    let path = format!("{}/{CI_BINDING}", bindings("a"));
    let binding = plane.get(&path).unwrap();
    let hijack = || drop(plane.patch(&path, yaml("subjects: [{kind: User, name: intruder}]")));
    assert_eq!(
        plane.writes_after(&controller, hijack),
        [format!("patch rolebindings a/{CI_BINDING} 200")]
    );
    assert_eq!(plane.get(&path).unwrap()["subjects"], binding["subjects"]);
    assert_eq!(
        plane.writes_after(&controller, || plane.delete(&path)),
        [format!("create rolebindings a/{CI_BINDING} 201")]
    );
}

#[test]
fn a_fight_is_slowed_and_reported_and_ends_when_the_other_side_stops() {
    let plane = Plane::start();
    plane.files.policy(SECRET_EVERYWHERE);
    plane.create_namespace("a", "");
    let controller = plane.files.start("--policy policy.yaml");
    wait_until("the fight is noticed", || {
        plane.wait_for_pull_secrets("a", "default", &["registry"]);
        plane.patch_account("a", "default", "imagePullSecrets: null");
        !controller.lines_with(&["keeps undoing"]).is_empty()
    });
    assert!(plane.writes().len() < 12, "{:?}", plane.writes());
    controller.wait_for_line(&["WARN", "keeps undoing", "ServiceAccount default", "namespace=a"]);
    plane.create_account("a", "bystander", "");
    plane.wait_for_pull_secrets("a", "bystander", &["registry"]);
    plane.wait_for_pull_secrets("a", "default", &["registry"]);
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 0.0);
}

#[test]
fn templates_never_half_fill_and_tenant_text_stays_text() {
    let plane = Plane::start();
    plane.files.policy(
        r#"settings: {rules: [{name: id, accounts: [
            {name: cloud, annotations: {arn: "role/${namespace.annotations['role']}"}, imagePullSecrets: [r]},
            {name: "${namespace.annotations['account']}", labels: {claimed: x}}]}]}"#,
    );
    let sly = "${namespace.name}\", \"injected\": \"x\nautomountServiceAccountToken: true";
    for (name, annotations) in [
        ("missing", json!({"account": "ok"})),
        ("empty", json!({"role": "", "account": "ok"})),
        ("sly", json!({"role": sly, "account": "*"})),
    ] {
        plane.create(NAMESPACES, json!({"metadata": {"name": name, "annotations": annotations}}));
    }
    let parts = [
        "rule id skipped account cloud",
        "has no annotation \"role\"",
        "is empty",
        "\"*\" is not a valid name",
    ];
    plane.files.run("run --once --policy policy.yaml").exits(1).says(&parts);
    assert_eq!(plane.account_names("missing"), ["default", "ok"]);
    assert_eq!(plane.account_names("empty"), ["default", "ok"]);
    let cloud = plane.account("sly", "cloud").unwrap();
    let annotations = cloud["metadata"]["annotations"].as_object().unwrap();
    assert_eq!(annotations.keys().collect::<Vec<_>>(), ["arn", OWNERSHIP]);
    assert_eq!(annotations["arn"], format!("role/{sly}"));
    assert_eq!(
        (cloud.get("automountServiceAccountToken"), cloud["metadata"].get("labels")),
        (None, Some(&yaml("sakeeper.dev/created: 'true'")))
    );
}

#[test]
fn what_a_policy_may_not_ask_is_refused_and_the_rest_arrives() {
    let plane = Plane::start();
    plane.files.policy(&format!(
        "module: {}, settings: {{accounts: [{{name: fine}}, {{name: '../x'}}, {{name: fine}},
            {{name: forger, annotations: {{{OWNERSHIP}: x}}}}, {{name: label, labels: {{k: 'a b'}}}},
            {{name: secret, secrets: [A]}},
            {{name: greedy, roles: [{{clusterRole: cluster-admin}}, {{role: edit}}, {{clusterRole: edit}}]}}]}}",
        guests::puppet()
    ));
    plane.create_namespace("a", "");
    plane.files.run(&format!("run --once --namespaces a {WITH_EDIT}")).exits(1).says(&[
        "\"../x\" is not a valid name",
        "listed twice",
        "is a reserved key",
        "not a valid label value",
        "not a valid name for a pull secret",
        "--allow-role ClusterRole/cluster-admin",
        "--allow-role Role/edit",
    ]);
    assert_eq!(plane.account_names("a"), ["fine", "greedy"]);
    assert_eq!(
        plane.list(&bindings("a")).iter().map(name_of).collect::<Vec<_>>(),
        ["sakeeper:greedy:clusterrole:edit"]
    );

    plane.kubeconfig("limited");
    plane.grant("accounts", None, &format!("[{READ_NAMESPACES}, {KEEP_ACCOUNTS}]"));
    plane.files.policy(CI);
    let _controller = plane.files.start("--kubeconfig limited.kubeconfig --policy policy.yaml");
    plane.create_namespace("b", "ci: x");
    plane.wait_for_account("b", "ci");
    // It looks once for bindings that it made earlier, and does without when it may not.
    let mut calls = plane.audit();
    calls.retain(|call| {
        call["user"]["username"] == "limited" && call["objectRef"]["resource"] == "rolebindings"
    });
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["verb"])), ["list"]);
}

#[test]
fn a_namespace_that_gains_an_account_during_every_write_is_busy_and_not_failing() {
    let plane = Plane::start();
    plane.files.policy(SECRET_EVERYWHERE);
    plane.create_namespace("busy", "");
    let (proxy, api) = (plane.proxy("sakeeper"), plane.api.clone());
    let controller = plane.files.start("--policy policy.yaml");
    controller.settle(&plane);
    let mut newcomers = 1..150;
    proxy.rule(move |request| {
        if let Some(n) = (request.method == Method::PATCH).then(|| newcomers.next()).flatten() {
            api.create_account("busy", &format!("app-{n}"), "");
        }
        Action::Forward
    });
    plane.create_account("busy", "app-0", "");
    plane.wait_for_pull_secrets("busy", "app-149", &["registry"]);
    assert_eq!(controller.lines_with(&["WARN"]), [] as [String; 0]);
}
