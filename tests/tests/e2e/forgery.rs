//! A tenant cannot speak in sakeeper's name, and without the chart still holds nobody else up.

use crate::OWNERSHIP;
use crate::packaging::{install, run_pod};
use crate::webhook::wait_until_amended;
use crate::withdrawal::{GRANTS, TEAM, may_edit, plane_with};
use reqwest::Method;
use sakeeper_tests::api::{accounts, bindings, in_parallel, secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Api, Controller, Plane, assert_mentions, wait_until};
use serde_json::{Value, json};

const VALUES: &str = "allowedSecrets: [infra/other],
    policy: {name: test, spec: {prune: true, settings: {scope: {selector: team}, rules: [{
    accounts: [{name: '*', imagePullSecrets: [registry], annotations: {role: team-role, json: '{\"a\": 1}'}}, {name: ci}]}]}}}";

/// The chart with its defaults, and a tenant who may write anything in the namespace `a`.
fn with_the_chart() -> (Plane, Controller, Api) {
    let plane = Plane::start();
    plane.create_namespace("a", "team: x");
    let rules = "[{apiGroups: [''], resources: [serviceaccounts, secrets], verbs: ['*']},
        {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterroles], verbs: ['*']}]";
    plane.grant("tenant", Some("a"), rules);
    let controller = run_pod(&plane, &install(&plane, VALUES), "");
    plane.wait_for_account("a", "ci");
    wait_until_amended(&plane, "a");
    let tenant = Api::new(plane.server.clone(), "limited");
    wait_until("the admission policy is in force", || {
        let secret = with_record("probe", &created("a", "probe"));
        tenant.call(Method::POST, &format!("{}?dryRun=All", secrets("a")), Some(&secret)).0 == 403
    });
    (plane, controller, tenant)
}

fn created(namespace: &str, name: &str) -> String {
    format!(
        r#"{{"v":3,"object":"{namespace}/{name}","created":true,"policies":{{"test":["created"]}}}}"#
    )
}

/// It says that the account had the role `admin` before sakeeper gave it `team-role`.
fn was_admin(name: &str) -> String {
    let claim = r#""annotations":{"role":{"set":"team-role","was":"admin"}}"#;
    format!(r#"{{"v":3,"object":"a/{name}",{claim},"policies":{{"test":["annotations/role"]}}}}"#)
}

fn with_record(name: &str, record: &str) -> Value {
    json!({"metadata": {"name": name, "annotations": {OWNERSHIP: record}}})
}

fn as_us(path: &str) -> String {
    format!("{path}?fieldManager=sakeeper")
}

fn account(name: &str) -> String {
    format!("{}/{name}", accounts("a"))
}

fn annotations(plane: &Plane, name: &str) -> Value {
    plane.account("a", name).unwrap()["metadata"]["annotations"].take()
}

fn wait_until_it_has_no_role(plane: &Plane, name: &str) {
    wait_until("the role is taken back", || annotations(plane, name)["role"] != "team-role");
    assert_eq!(annotations(plane, name)["role"], Value::Null, "{name}");
}

#[test]
fn what_a_tenant_writes_as_a_record_or_under_our_value_is_never_put_back() {
    let (plane, controller, tenant) = with_the_chart();
    tenant.create(&as_us(&accounts("a")), with_record("new", &was_admin("new")));
    tenant.create(&as_us(&accounts("a")), with_record("mine", &created("a", "mine")));
    let unvalidated = json!({"metadata": {"name": "replaced", "annotations": {"role": "admin"}}});
    tenant.create(&accounts("a"), unvalidated);
    tenant.patch(&as_us(&account("default")), with_record("default", &was_admin("default")));
    let exempt = was_admin("exempt").replace(r#","was":"admin""#, "").replace("test", "file:x");
    tenant.create(&as_us(&accounts("a")), with_record("exempt", &exempt));
    assert_eq!(annotations(&plane, "exempt")["role"], "team-role");
    // Neither makes `ci` any less ours to delete.
    tenant.patch(&account("ci"), with_record("ci", &was_admin("ci")));
    tenant.must(Method::PUT, &account("ci"), Some(&json!({"metadata": {"name": "ci"}})));
    let bare = json!({"metadata": {"name": "bare"}});
    tenant.create(&accounts("a"), bare);
    tenant.patch(&account("bare"), json!({"metadata": {"annotations": {OWNERSHIP: null}}}));

    plane.label("a", "team: null");
    for name in ["new", "mine", "replaced", "default", "bare", "exempt"] {
        wait_until_it_has_no_role(&plane, name);
    }
    wait_until("ci is deleted", || plane.account("a", "ci").is_none());
    controller.wait_until_idle();
    assert_eq!(plane.account_names("a"), ["bare", "default", "exempt", "mine", "new", "replaced"]);
}

#[test]
fn with_the_webhook_down_a_forged_record_is_refused_however_it_is_spelt() {
    let (_plane, controller, tenant) = with_the_chart();
    controller.stop(Signal::KILL);
    let refused = |method, path: &str, body: Value, why: &str| {
        let (code, answer) = tenant.call(method, &as_us(path), Some(&body));
        assert_eq!(code, 403, "{body}: {answer}");
        assert_mentions(&answer.to_string(), &[why]);
    };
    let only_us = "only sakeeper may write the annotation";
    for record in [was_admin("x"), created("a", "x"), created("a", r"\u0078")] {
        refused(Method::POST, &accounts("a"), with_record("x", &record), only_us);
    }
    refused(Method::PATCH, &account("ci"), with_record("ci", &was_admin("ci")), only_us);
    refused(Method::POST, &secrets("a"), with_record("x", &created("a", "x")), only_us);
    let mut binding = with_record("x", &created("a", "x"));
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "view"});
    refused(Method::POST, &bindings("a"), binding, only_us);
    let without_record = json!({"metadata": {"annotations": {OWNERSHIP: null, "role": null}}});
    refused(Method::PATCH, &account("ci"), without_record, "an account keeps");
    let exempt =
        r#"{"v":3,"object":"a/x","automount":{"set":true},"policies":{"file:x":["automount"]}}"#;
    let mut untracked = with_record("x", exempt);
    untracked["metadata"]["managedFields"] = json!([{}]);
    refused(Method::POST, &accounts("a"), untracked, only_us);
}

#[test]
fn a_tenants_ordinary_deploys_and_an_administrators_restore_go_through() {
    let (plane, controller, tenant) = with_the_chart();
    let record = annotations(&plane, "ci")[OWNERSHIP].clone();
    let exported = with_record("ci", &created("a", "ci"));
    tenant.patch(&account("ci"), exported.clone());
    tenant.must(Method::PUT, &account("ci"), Some(&json!({"metadata": {"name": "ci"}})));
    assert_eq!(annotations(&plane, "ci")[OWNERSHIP], record);
    tenant.create(&secrets("a"), with_record("copied", &created("b", "registry")));

    controller.stop(Signal::KILL);
    tenant.patch(&account("ci"), json!({"metadata": {"labels": {"app": "x"}}}));
    tenant.must(Method::PUT, &account("ci"), Some(&json!({"metadata": {"name": "ci"}})));
    tenant.create(&accounts("a"), with_record("copied", &created("b", "copied")));

    let backup = was_admin("restored");
    plane.create(&accounts("a"), with_record("restored", &backup));
    assert_eq!(annotations(&plane, "restored")[OWNERSHIP], backup);
    plane.create(&secrets("a"), with_record("restored", &created("a", "restored")));
}

fn forge_accounts(plane: &Plane, owner: &str) {
    in_parallel(60, |n| {
        let name = format!("forged-{n}");
        let record = created("evil", &name).replace("test", owner);
        plane.create(&as_us(&accounts("evil")), with_record(&name, &record));
    });
}

#[test]
fn without_the_chart_forged_records_hold_only_their_own_namespace_at_a_start() {
    let plane = plane_with(&["evil", "web"]);
    plane.files.policy(&format!("prune: true, {TEAM}"));
    plane.files.run(&format!("run --once --policy policy.yaml {GRANTS}")).exits(0);
    wait_until("the team has its access", || may_edit(&plane, "web", "web"));
    forge_accounts(&plane, "file:test");
    plane.label("web", "team: null");

    let controller = plane.files.start(&format!("--policy policy.yaml {GRANTS}"));
    wait_until("the team has lost its access", || !may_edit(&plane, "web", "web"));
    controller.wait_for_metric(&["sakeeper_held_removals"], 60.0);
}

#[test]
fn without_the_chart_one_namespace_cannot_keep_a_policy_from_being_deleted() {
    for is_forged_first in [true, false] {
        let plane = plane_with(&["evil", "web"]);
        if is_forged_first {
            forge_accounts(&plane, "test");
        }
        plane.set_policy(&format!("prune: true, {TEAM}"));
        let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
        wait_until("both have their access", || {
            may_edit(&plane, "web", "web") && may_edit(&plane, "evil", "evil")
        });
        if !is_forged_first {
            forge_accounts(&plane, "test");
            // The server refuses this `was` as a label's value, for good.
            let claim = r#""labels":{"a":{"set":"b","was":"!"}},"policies":{"test":["labels/a"]}"#;
            let mut stuck =
                with_record("stuck", &format!(r#"{{"v":3,"object":"evil/stuck",{claim}}}"#));
            stuck["metadata"]["labels"] = json!({"a": "b"});
            plane.create(&as_us(&accounts("evil")), stuck);
            controller.wait_for_metric(&["sakeeper_namespaces_failing"], 1.0);
        }
        plane.wait_for_status(|status| status["heldRemovals"].as_u64() > Some(0));

        plane.delete(&format!("{POLICIES}/test"));
        wait_until("the policy is gone", || plane.named_policy("test").is_none());
        wait_until("both have lost their access", || {
            !may_edit(&plane, "web", "web") && !may_edit(&plane, "evil", "evil")
        });
    }
}

#[test]
fn a_tenants_many_accounts_under_a_rule_for_all_do_not_hold_a_deletion() {
    let plane = plane_with(&["evil", "web"]);
    plane.set_policy(&TEAM.replace("accounts: [", "accounts: [{name: 'app-*', labels: {a: b}}, "));
    let _controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    in_parallel(60, |n| drop(plane.create_account("evil", &format!("app-{n}"), "")));
    let labelled = || plane.list(&format!("{}?labelSelector=a", accounts("evil"))).len();
    wait_until("all is set up", || labelled() == 60 && may_edit(&plane, "web", "web"));

    plane.delete(&format!("{POLICIES}/test"));
    wait_until("the policy is gone", || plane.named_policy("test").is_none());
    assert_eq!(labelled(), 0);
    wait_until("the team has lost its access", || !may_edit(&plane, "web", "web"));
}

#[test]
fn a_binding_with_our_label_and_no_record_is_reported_and_left_alone() {
    let plane = plane_with(&["web"]);
    let binding = json!({
        "metadata": {"name": "stripped", "labels": {"sakeeper.dev/created": "true"}},
        "roleRef": {"kind": "ClusterRole", "name": "edit"},
    });
    let before = plane.create(&bindings("web"), binding);
    plane.set_policy(TEAM);
    let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    let status = plane.wait_for_status(|status| status.to_string().contains("stripped"));
    assert_mentions(&status.to_string(), &["RoleBinding stripped", "record"]);
    controller.settle(&plane);
    assert_eq!(plane.get(&format!("{}/stripped", bindings("web"))), Some(before));
}
