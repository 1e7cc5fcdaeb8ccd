//! With the chart's defaults, sakeeper's account can clean up, and can do no harm.

use crate::OWNERSHIP;
use crate::packaging::{
    assert_nothing_was_forbidden, helm, install, may, pod_spec, run_pod, token,
};
use crate::webhook::{CONFIGURATIONS, wait_until_amended};
use crate::withdrawal::may_edit;
use reqwest::Method;
use sakeeper_tests::api::{accounts, bindings, secrets};
use sakeeper_tests::chart::HOME;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Api, Controller, Plane, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

const GRANTS: &str = "allowedRoles: [ClusterRole/edit], allowedSecrets: [infra/registry],
    allowedSubjects: ['Group/oidc:*', 'User/*', Group/a.b]";
const POLICY: &str = r#"policy: {name: test, spec: {prune: true, settings: {scope: {selector: team}, rules: [{
    secrets: [{from: infra/registry}], accounts: [{name: '*', imagePullSecrets: [registry]}, {name: ci}],
    bindings: [{name: 'team "\"', clusterRole: edit, subjects: [{kind: Group, name: 'oidc:web'}]}]}]}}}"#;

fn team_may_edit(plane: &Plane) -> bool {
    may_edit(plane, "web", "a")
}

fn plane() -> Plane {
    let plane = Plane::start();
    plane.fill_in_edit();
    plane.create_registry_secret();
    plane.create_namespace("a", "team: x");
    plane
}

fn serving(plane: &Plane, pod: &Value) -> Controller {
    let controller = run_pod(plane, pod, "");
    plane.wait_for_status(|status| status["secrets"]["registry"] == 1);
    wait_until("the team may edit", || team_may_edit(plane));
    controller
}

/// With the record that sakeeper would give it.
fn forged(namespace: &str, name: &str, fields: &str) -> Value {
    let record = format!(r#"{{"v":1,"object":"{namespace}/{name}","created":true}}"#);
    let mut object = yaml(&format!("{{{fields}}}"));
    object["metadata"] = json!({"name": name, "annotations": {OWNERSHIP: record}});
    object
}

#[test]
fn a_stolen_token_can_neither_become_someone_else_nor_take_their_access() {
    let plane = plane();
    let _controller = serving(&plane, &install(&plane, &format!("{GRANTS}, {POLICY}")));
    wait_until_amended(&plane, "a");
    plane.kubectl("create rolebinding theirs -n a --clusterrole edit --user ada", "").exits(0);
    plane.create_account("kube-system", "theirs", "");
    let stolen = Api::new(plane.server.clone(), &token(&plane));
    let attempt = |method: Method, path: &str, body: Option<Value>| {
        stolen.call(method, &format!("{path}?dryRun=All"), body.as_ref())
    };
    let refused = |method, path: &str, body, why: &str| {
        let (code, answer) = attempt(method, path, body);
        assert_eq!(code, 422, "{path}: {answer}");
        assert_mentions(&answer.to_string(), &[why]);
    };
    let theirs = format!("{}/theirs", bindings("a"));
    wait_until("the admission policy is in force", || {
        attempt(Method::DELETE, &theirs, None).0 == 422
    });

    let mut minted = forged("kube-system", "registry", "type: kubernetes.io/service-account-token");
    minted["metadata"]["annotations"]["kubernetes.io/service-account.name"] = "theirs".into();
    let (_, answer) = crate::secrets::apply(&stolen, "kube-system", minted);
    assert_mentions(&answer, &["may not write a ServiceAccount's token"]);
    let source = format!("{}/registry", secrets("infra"));
    refused(Method::PATCH, &source, Some(forged("infra", "registry", "")), "only the copies");

    refused(Method::DELETE, &theirs, None, "only the bindings");
    refused(Method::PATCH, &theirs, Some(forged("a", "theirs", "")), "only the bindings");
    let binding = |namespace, subject: &str| {
        let fields =
            format!("roleRef: {{kind: ClusterRole, name: edit}}, subjects: [{{{subject}}}]");
        Some(forged(namespace, "new", &fields))
    };
    let own = format!("kind: ServiceAccount, name: sakeeper, namespace: {HOME}");
    for (namespace, subject, why) in [
        ("kube-system", own.as_str(), "its own account"),
        (HOME, "kind: ServiceAccount, name: sakeeper", "its own account"),
        ("kube-system", "kind: ServiceAccount, name: ci, namespace: a", "allowedSubjects"),
        ("kube-system", "kind: User, name: 'system:serviceaccount:a:ci'", "allowedSubjects"),
        ("kube-system", "kind: Group, name: axb", "allowedSubjects"),
    ] {
        refused(Method::POST, &bindings(namespace), binding(namespace, subject), why);
    }
    for subject in
        ["kind: Group, name: a.b", "kind: User, name: ada", "kind: ServiceAccount, name: ci"]
    {
        assert_eq!(
            attempt(Method::POST, &bindings("a"), binding("a", subject)).0,
            201,
            "{subject}"
        );
    }

    let account = format!("{}/theirs", accounts("kube-system"));
    refused(Method::DELETE, &account, None, "only the accounts");
    refused(
        Method::PATCH,
        &account,
        Some(forged("kube-system", "theirs", "")),
        "only the accounts",
    );

    for kind in ["mutating", "validating"] {
        let path = format!("{CONFIGURATIONS}/{kind}webhookconfigurations/sakeeper");
        for resource in ["secrets", "*", "serviceaccounts/token", "events"] {
            let mut hooks = plane.get(&path).unwrap()["webhooks"].take();
            hooks[0]["rules"][0]["resources"] = json!([resource]);
            refused(Method::PATCH, &path, Some(json!({"webhooks": hooks})), "may see only");
        }
    }

    // None of that is in the way of its own work.
    plane.label("a", "team: null");
    wait_until("all is withdrawn", || {
        !team_may_edit(&plane)
            && plane.account("a", "ci").or(plane.secret("a", "registry")).is_none()
    });
}

fn may_on_copies(plane: &Plane, name: &str, verb: &str) -> bool {
    may(plane, &format!("namespace: a, resource: secrets, name: {name}, verb: {verb}"))
}

fn wait_until_revoked(plane: &Plane, old: Controller) -> Controller {
    wait_until("the right to copy is gone", || !may_on_copies(plane, "registry", "patch"));
    let new = run_pod(plane, &pod_spec(plane), "");
    old.stop(Signal::TERM);
    wait_until("the access is gone", || {
        !team_may_edit(plane) && plane.secret("a", "registry").is_none()
    });
    new
}

#[test]
fn one_upgrade_that_drops_the_last_role_and_secret_takes_the_access_away() {
    for namespaces in ["[]", "[a]"] {
        let (plane, rest) = (plane(), format!("namespaces: {namespaces}, {POLICY}"));
        let old = serving(&plane, &install(&plane, &format!("{GRANTS}, {rest}")));
        let binding = format!("{}/team%20%22%5C%22", bindings("a"));
        plane.patch(&binding, yaml("metadata: {finalizers: [example.com/stay]}"));
        // The second comes before any new pod has run.
        helm(&plane, "upgrade", &rest).exits(0);
        helm(&plane, "upgrade", &rest).exits(0);
        let new = wait_until_revoked(&plane, old);
        plane.wait_for_status(|status| status["secrets"].is_null());
        new.stop(Signal::TERM);

        // The right ends with the next upgrade, and the status cannot be used to get another.
        let forged = yaml("status: {secrets: {admin: 1}, revokeSecrets: [registry, admin]}");
        plane.patch(&format!("{POLICIES}/test/status"), forged);
        helm(&plane, "upgrade", &rest).exits(0);
        wait_until("it may not even look", || !may_on_copies(&plane, "registry", "list"));
        assert!(!may_on_copies(&plane, "admin", "list"));
    }
}

/// As Argo CD does it: with no look at the cluster, and pruning what is not marked to stay.
#[test]
fn so_does_a_sync_of_rendered_manifests() {
    let plane = plane();
    plane.create_namespace(HOME, "");
    plane.install_crd();
    let render = |values: &str| helm(&plane, "template", values).exits(0).stdout;
    let (first, second) = (render(&format!("{GRANTS}, {POLICY}")), render(POLICY));
    assert!(!first.contains("kind: Job"), "the uninstall hook would run at once");
    plane.kubectl("apply -f -", &first).exits(0);
    let old = serving(&plane, &pod_spec(&plane));
    assert_nothing_was_forbidden(&plane);
    plane.kubectl("apply -f -", &second).exits(0);
    let id = |manifest: &str| {
        let object = yaml(manifest);
        [object["kind"].clone(), object["metadata"]["name"].clone()]
    };
    for manifest in first.split("\n---\n") {
        let is_kept = second.split("\n---\n").any(|other| id(other) == id(manifest));
        assert!(is_kept || manifest.contains("Prune=false"), "this would be pruned: {manifest}");
    }
    wait_until_revoked(&plane, old);
}
