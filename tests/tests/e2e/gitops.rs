//! How Flux, Argo CD and Helm see a policy.

use crate::manual::{blocks, run_script};
use crate::packaging::{assert_nothing_was_forbidden, helm, install, pod_spec, run_pod, token};
use crate::revocation::condition;
use crate::several::{wait_until_ready, wanting};
use reqwest::Method;
use sakeeper_tests::api::{Api, bindings, name_of, pull_secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::Action;
use sakeeper_tests::tools::{repository, tool};
use sakeeper_tests::{Outcome, Plane, wait_until};
use serde_json::{Value, json};

const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/serviceaccountpolicies.sakeeper.dev";

fn as_lua(value: &Value) -> String {
    match value {
        Value::Object(map) => format!(
            "{{{}}}",
            Vec::from_iter(map.iter().map(|(key, it)| format!("[{key:?}] = {}", as_lua(it))))
                .join(", ")
        ),
        Value::Array(list) => format!("{{{}}}", Vec::from_iter(list.iter().map(as_lua)).join(", ")),
        Value::Null => "nil".to_owned(),
        other => other.to_string(),
    }
}

/// By kstatus' rules, by Argo CD's check, and whether `kubectl wait` is done.
fn health(plane: &Plane) -> (&'static str, String, bool) {
    let policy = plane.policy();
    let holds = |name| condition(&policy["status"], name)["status"] == "True";
    let kstatus = match policy["status"].get("observedGeneration") {
        Some(observed) if *observed != policy["metadata"]["generation"] => "InProgress",
        _ if holds("Reconciling") => "InProgress",
        _ if holds("Stalled") => "Failed",
        _ => "Current",
    };
    let check = repository().join("host/deploy/argocd-health.lua");
    let script = format!("obj = {}\nio.write(dofile({check:?}).status)", as_lua(&policy));
    let argo = Outcome::of(tool("lua").arg("-"), script.as_bytes()).exits(0).stdout;
    (
        kstatus,
        argo,
        plane.kubectl("wait sapolicy/test --for=condition=Ready --timeout=0", "").code == Some(0),
    )
}

#[test]
fn a_policy_is_in_progress_until_it_is_judged_and_swept_and_failed_when_it_is_refused() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "in: x");
    plane.set_policy(&wanting("", "{name: ci}"));
    let in_progress = ("InProgress", "Progressing".to_owned(), false);
    assert_eq!(health(&plane), in_progress);
    let proxy = plane.proxy("sakeeper");
    proxy.rule(|request| if request.method == "POST" { Action::Hang } else { Action::Forward });
    let controller = plane.files.start("--policy-name test --kube-api-timeout 1h");
    plane.wait_for_verdict("Accepted");
    assert_eq!(health(&plane), in_progress);
    plane.files.run("status --strict --timeout 1ms").exits(1).says(&["test is still Reconciling"]);
    proxy.heal();
    proxy.close_connections();
    wait_until_ready(&plane, "test");
    assert_eq!(health(&plane), ("Current", "Healthy".to_owned(), true));
    plane.set_policy("settings: {oops: 1}");
    plane.wait_for_verdict("SettingsRefused");
    assert_eq!(health(&plane), ("Failed", "Degraded".to_owned(), false));
    plane.set_policy(&wanting("", "{name: other}"));
    wait_until_ready(&plane, "test");
    assert!(plane.account("a", "other").is_some() && health(&plane).0 == "Current");

    // New grants are a rollout too, though the generation stays.
    controller.stop(Signal::TERM);
    plane.create_namespace("b", "in: x");
    proxy.rule(|request| if request.method == "POST" { Action::Hang } else { Action::Forward });
    let _next =
        plane.files.start("--policy-name test --kube-api-timeout 1h --allow-role ClusterRole/view");
    plane.wait_for_status(|status| status["allowedRoles"][0] == "ClusterRole/view");
    assert_eq!(health(&plane), in_progress);
}

#[test]
fn the_chart_takes_several_policies_and_uninstalls_only_its_own() {
    let plane = Plane::start();
    plane.create_namespace("a", "in: x");
    let values = |more: &str| {
        let platform = wanting("", "{name: '*', imagePullSecrets: [registry]}");
        let team = "team: {boundary: {namespaces: {names: [a]}}}";
        format!("policies: {{platform: {{{platform}}}, {team}, {more}}}")
    };
    let product =
        format!("product: {{{}}}", wanting("prune: true, onDelete: Withdraw,", "{name: ci}"));
    let _controller = run_pod(&plane, &install(&plane, &values(&product)), "");
    plane.set_named_policy("theirs", &wanting("", "{name: theirs}"));
    plane.wait_for_pull_secrets("a", "theirs", &["registry"]);
    wait_until_ready(&plane, "product");
    assert_eq!(pull_secrets(&plane.account("a", "ci").unwrap()), ["registry"]);

    // A plan of the rendered chart shows what the upgrade then does.
    plane.files.policy(&wanting("prune: true,", "{name: app}"));
    plane.files.run("policy push . --name team").exits(0);
    plane.files.run("status --strict").exits(0);
    let plan = |values: &str| {
        plane.files.write("rendered.yaml", helm(&plane, "template", values).exits(0).stdout);
        plane.files.run("plan --policy rendered.yaml --all-policies")
    };
    plan(&values(&product)).exits(0).says(&["Policy team: in the cluster", "No changes"]);
    plan(&values(&product).replace("names: [a]", "names: [b]"))
        .exits(1)
        .says(&["- ServiceAccount app in a"]);
    plan(&values("")).exits(1).says(&[
        "Policy product: no longer in the chart",
        "- ServiceAccount ci in a",
        "0 to create, 0 to update, 1 to delete",
    ]);
    helm(&plane, "upgrade", &values("")).exits(0);
    wait_until("it is withdrawn", || plane.named_policy("product").is_none());
    assert_eq!(plane.account_names("a"), ["app", "default", "theirs"]);

    plane.files.run("policy push rendered.yaml").refuses(&["platform", "choose one with --name"]);
    let [emergency] = blocks("docs/gitops.md", "console").try_into().unwrap();
    let script = format!("cd {}\n{}", plane.files.dir().display(), emergency.replace("$ ", ""));
    run_script(&plane, &script).says(&["ServiceAccountPolicy default is active"]);
    assert_nothing_was_forbidden(&plane);
    helm(&plane, "template", "policies: {default: {}}").exits(1).says(&["rename one"]);
    crate::packaging::uninstall(&plane);
    assert_eq!(Vec::from_iter(plane.list(POLICIES).iter().map(name_of)), ["theirs"]);
}

#[test]
fn an_upgrade_from_release_1_brings_the_crd_up_to_date_whoever_installed_it() {
    for is_helms in [true, false] {
        let (plane, frozen) = (Plane::start(), repository().join("tests/frozen/release-1"));
        if !is_helms {
            plane.kubectl(&format!("create -f {}", frozen.join("crd.yaml").display()), "").exits(0);
            wait_until("the CRD is served", || plane.answers(POLICIES));
        }
        let mut old = plane.admin_tool("helm");
        old.args(["install", "sakeeper", "--namespace", "sakeeper-system", "--create-namespace"]);
        Outcome::of(old.arg(frozen.join("chart")), b"").exits(0);
        plane.set_named_policy("theirs", "");
        let is_current = || plane.get(CRD).unwrap().to_string().contains("onDelete");
        assert!(!is_current());
        helm(&plane, "upgrade", "").exits(0);
        assert!(!is_current());
        let controller = run_pod(&plane, &pod_spec(&plane), "");
        assert!(is_current());
        assert_eq!(controller.lines_with(&["brought the CRD"]).len(), 1);
        helm(&plane, "upgrade", "replicas: 1").exits(0);
        crate::packaging::uninstall(&plane);
        assert_eq!(Vec::from_iter(plane.list(POLICIES).iter().map(name_of)), ["theirs"]);
    }
}

#[test]
fn a_problem_keeps_no_subject_that_is_only_its_grants_prefix() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    let run = |names: [&str; 3], grants: &str| {
        let subjects = json!(names.map(|name| json!({"kind": "Group", "name": name})));
        plane.files.policy(&format!(
            "settings: {{scope: {{names: [a]}}, rules: [{{bindings: [{{name: b, clusterRole: edit, subjects: {subjects}}}]}}]}}"
        ));
        let flags = "--policy . --allow-role ClusterRole/edit --allow-subject Group/oidc:*";
        plane.files.run(&format!("run --once {flags} {grants}"))
    };
    let bound = || {
        let subjects = plane.get(&format!("{}/b", bindings("a"))).unwrap()["subjects"].take();
        Vec::from_iter(subjects.as_array().unwrap().iter().map(|subject| subject["name"].clone()))
    };
    run(["oidc:", "oidc:web", "oidc:ops"], "--allow-subject Group/oidc:").exits(0);
    assert_eq!(bound(), ["oidc:", "oidc:ops", "oidc:web"]);
    run(["oidc:", "oidc:web", "oidc:${namespace.labels.missing}"], "").exits(1);
    assert_eq!(bound(), ["oidc:web"]);
}

#[test]
fn the_charts_admission_policy_lets_no_wildcard_stand_for_nothing() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    let subjects = "['Group/oidc:*', 'Group/t-**-*', 'Group/ldap:*', 'Group/ldap:']";
    install(&plane, &format!("allowedRoles: [ClusterRole/edit], allowedSubjects: {subjects}"));
    let sakeeper = Api::new(plane.server.clone(), &token(&plane));
    let bind = |group: &str| {
        let record = r#"{"v":1,"object":"a/b","created":true}"#;
        let binding = json!({
            "metadata": {"name": "b", "annotations": {crate::OWNERSHIP: record}},
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "Group", "name": group}],
        });
        sakeeper.call(Method::POST, &format!("{}?dryRun=All", bindings("a")), Some(&binding)).0
    };
    wait_until("the admission policy applies", || bind("other") == 422);
    for (group, code) in [
        ("oidc:", 422),
        ("oidc:a", 201),
        ("t--b", 422),
        ("t-a-", 422),
        ("t-a-b", 201),
        ("ldap:", 201),
    ] {
        assert_eq!(bind(group), code, "{group}");
    }
}
