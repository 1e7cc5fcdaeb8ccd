//! The chart's admission policy makes a boundary the operator's.

use crate::packaging::{helm, install, run_pod, token, uninstall};
use reqwest::Method;
use sakeeper_tests::api::RBAC;
use sakeeper_tests::chart::CHART;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Api, Outcome, Plane, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

const SHOP: &str = "policies: {shop: {boundary: {namespaces: {names: [shop]}, configMaps: []}}}";
/// Far more than a team should get: everything but `escalate`, on every policy and its status.
const CARELESS_ROLE: &str = "[{apiGroups: [sakeeper.dev], resources: ['*'],
    verbs: [get, list, create, update, patch, delete, deletecollection]}]";

/// A dry run of a merge patch. `path` is a policy's name, with any subresource.
fn try_patch(user: &Api, path: &str, patch: &str) -> (u16, Value) {
    let patch = yaml(&format!("{{{patch}}}"));
    user.call(Method::PATCH, &format!("{POLICIES}/{path}?dryRun=All"), Some(&patch))
}

fn try_delete(user: &Api, name: &str) -> (u16, Value) {
    user.call(Method::DELETE, &format!("{POLICIES}/{name}?dryRun=All"), None)
}

fn try_create(user: &Api, name: &str) -> (u16, Value) {
    let policy = json!({
        "apiVersion": "sakeeper.dev/v1alpha1",
        "kind": "ServiceAccountPolicy",
        "metadata": {"name": name},
        "spec": {"boundary": {"namespaces": {"names": ["shop"]}}},
    });
    user.call(Method::POST, &format!("{POLICIES}?dryRun=All"), Some(&policy))
}

#[track_caller]
fn assert_refused((code, answer): (u16, Value), what: &str) {
    assert_eq!(code, 403, "{answer}");
    let who_can = ["needs the verb escalate", "ask a cluster administrator"];
    assert_mentions(&answer.to_string(), &[&[what], &who_can[..]].concat());
}

#[track_caller]
fn assert_allowed((code, answer): (u16, Value)) {
    assert!(code < 300, "{answer}");
}

fn careless_team(plane: &Plane) -> Api {
    plane.grant("team", None, CARELESS_ROLE);
    let team = Api::new(plane.server.clone(), "limited");
    wait_until("the admission policy is in force", || try_create(&team, "new").0 == 403);
    team
}

fn account_token(plane: &Plane, namespace: &str, name: &str) -> Api {
    let token = plane.kubectl(&format!("create token {name} -n {namespace}"), "").exits(0).stdout;
    Api::new(plane.server.clone(), token.trim())
}

#[test]
fn only_escalate_takes_a_policy_out_of_its_boundary() {
    let plane = Plane::start();
    plane.create_namespace("shop", "");
    let pod = install(&plane, &format!("{SHOP}, webhook: {{enabled: false}}"));
    let team = careless_team(&plane);
    let _controller = run_pod(&plane, &pod, "");
    for name in ["default", "shop"] {
        plane.wait_for_status_of(name, |status| status["conditions"][0]["reason"] == "Accepted");
        wait_until("it has the finalizer", || {
            plane.named_policy(name).unwrap()["metadata"]["finalizers"].is_array()
        });
    }

    let release = "metadata: {annotations: {sakeeper.dev/release: x}}";
    let owner = "metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: x, uid: x}]}";
    let accepted = "status: {accepted: {generation: 9, spec: {prune: true}}}";
    let narrow = "spec: {boundary: {namespaces: {names: [shop]}}}";
    let needs_escalate = [
        ("shop", "spec: {boundary: null}", "spec.boundary"),
        ("shop", "spec: {boundary: {roles: [ClusterRole/edit]}}", "spec.boundary"),
        ("shop", "spec: {boundary: {misspelt: []}}", "spec.boundary"),
        ("shop", "metadata: {labels: {sakeeper.dev/controller: other}}", "the label"),
        ("shop", "metadata: {labels: null}", "the label"),
        ("shop", "metadata: {finalizers: null}", "the finalizer"),
        ("shop", "spec: {onDelete: Orphan}", "Orphan"),
        ("shop", "metadata: {annotations: {helm.sh/resource-policy: keep}}", "Helm's"),
        ("shop", "metadata: {labels: {app.kubernetes.io/managed-by: null}}", "Helm's"),
        ("shop/status", accepted, "status"),
        ("default/status", accepted, "status"),
        ("default", "spec: {prune: true}", "has no boundary"),
        ("default", "spec: {onDelete: Orphan}", "has no boundary"),
        ("default", narrow, "has no boundary"),
        ("default", release, "has no boundary"),
        ("default", owner, "has no boundary"),
    ];
    for (path, patch, what) in needs_escalate {
        assert_refused(try_patch(&team, path, patch), what);
        assert_allowed(try_patch(&plane, path, patch));
    }
    assert_refused(try_create(&team, "new"), "creating a policy");
    assert_refused(try_delete(&team, "default"), "has no boundary");
    let all = format!("{POLICIES}?dryRun=All");
    assert_refused(team.call(Method::DELETE, &all, None), "has no boundary");

    // The rest of its own policy is the team's.
    let edit = "spec: {prune: true, maxRemovals: 9, onDelete: Withdraw, settings: {rules: []}}";
    for patch in [edit, release, "metadata: {labels: {team: shop}}"] {
        assert_allowed(try_patch(&team, "shop", patch));
    }
    assert_allowed(try_delete(&team, "shop"));
    // A sync that changes nothing needs nothing.
    assert_allowed(try_patch(&team, "default", ""));

    let controller = Api::new(plane.server.clone(), &token(&plane));
    assert_refused(try_patch(&controller, "shop", "spec: {boundary: null}"), "spec.boundary");
    assert_refused(try_patch(&controller, "default", "spec: {prune: true}"), "has no boundary");

    plane.create_account("kube-system", "generic-garbage-collector", "");
    let collector = account_token(&plane, "kube-system", "generic-garbage-collector");
    assert_allowed(try_delete(&collector, "default"));

    let rule = "[{apiGroups: [sakeeper.dev], resources: [serviceaccountpolicies],
        resourceNames: [shop, new], verbs: [escalate]}]";
    plane.grant("deploy", None, rule);
    assert_allowed(try_patch(&team, "shop", "spec: {boundary: null}"));
    assert_allowed(try_create(&team, "new"));
    assert_refused(try_create(&team, "another"), "creating a policy");
    plane.delete(&format!("{RBAC}/clusterrolebindings/deploy"));

    helm(&plane, "upgrade", &format!("{SHOP}, protectBoundaries: false")).exits(0);
    wait_until("the admission policy is gone", || try_create(&team, "another").0 == 201);
    helm(&plane, "upgrade", SHOP).exits(0);
    wait_until("it is back", || try_create(&team, "another").0 == 403);
    uninstall(&plane);
    assert_eq!(plane.list(POLICIES), [] as [Value; 0]);
}

#[test]
fn two_installs_let_each_others_controllers_work_and_no_team() {
    let plane = Plane::start();
    install(&plane, "");
    let mut second = plane.admin_tool("helm");
    second.args(["install", "sakeeper-2", "--namespace=second", "--create-namespace"]);
    second.arg(repository().join(CHART)).arg("--set=policy.name=second");
    Outcome::of(&mut second, b"").exits(0);
    let team = careless_team(&plane);
    let status = "status: {inScope: 1}";
    wait_until("the second admission policy is in force", || {
        try_patch(&team, "second/status", status).0 == 403
    });

    let first = Api::new(plane.server.clone(), &token(&plane));
    let second = account_token(&plane, "second", "sakeeper-2");
    for (controller, name) in [(&first, "default"), (&second, "second")] {
        let path = format!("{POLICIES}/{name}");
        controller.patch(&path, yaml("metadata: {finalizers: [sakeeper.dev/withdraw]}"));
        assert_allowed(try_patch(controller, &format!("{name}/status"), status));
        let orphan = "metadata: {finalizers: []}, spec: {onDelete: Orphan}";
        assert_allowed(try_patch(controller, name, orphan));
        assert_refused(try_patch(&team, name, orphan), "has no boundary");
        assert_refused(try_patch(&team, &format!("{name}/status"), status), "status");
    }
}
