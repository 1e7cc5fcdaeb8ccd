//! The commands, for a user who has rights on one policy and in some of its namespaces.

use crate::several::wait_until_ready;
use sakeeper_tests::api::{NAMESPACES, bindings};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::{Controller, Outcome, Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::json;

/// The empty list is not as sakeeper would spell it.
const BOUNDARY: &str = "boundary: {namespaces: {names: [shop, shop-closed, 'shop-x*']},
    roles: [ClusterRole/view], secrets: [infra/registry], configMaps: [],
    modules: ['configmap://shop/*', 'configmap://infra/*']}";
const PLATFORM: &str = "settings: {scope: {selector: team}, rules: [{accounts: [
    {name: default, labels: {by: platform}}, {name: ops, roleBindings: [{clusterRole: edit}]}]}]}";

fn wanting(account: &str) -> String {
    format!(
        "settings: {{rules: [{{secrets: [{{name: registry, from: infra/registry}}],
            accounts: [{{name: {account}, roleBindings: [{{clusterRole: view}}]}}]}}]}}"
    )
}

/// The team may read all of `shop`, only the accounts of `shop-x1`, and nothing of the others.
fn handed_over() -> (Plane, Controller) {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_registry_secret();
    for name in ["shop", "shop-closed", "shop-x1", "pay"] {
        plane.create_namespace(name, "team: x");
    }
    plane.set_named_policy("platform", PLATFORM);
    plane.set_policy(&format!("{BOUNDARY}, onDelete: Orphan, {}", wanting("ci")));
    let controller = plane.files.start(
        "--all-policies --leader-elect --allow-role ClusterRole/view --allow-role ClusterRole/edit \
         --allow-secret infra/registry",
    );
    let own = "[{apiGroups: [sakeeper.dev], resources: [serviceaccountpolicies],
        resourceNames: [test], verbs: [get, update, patch]}]";
    plane.grant("own-policy", None, own);
    let everything = "[{apiGroups: ['', rbac.authorization.k8s.io], verbs: [get, list, create],
        resources: [serviceaccounts, namespaces, rolebindings, roles, secrets, configmaps, events]}]";
    plane.grant("everything", Some("shop"), everything);
    let accounts =
        "[{apiGroups: [''], resources: [serviceaccounts, namespaces], verbs: [get, list]}]";
    plane.grant("accounts", Some("shop-x1"), accounts);
    plane.kubeconfig("limited");
    wait_until_ready(&plane, "platform");
    wait_until_ready(&plane, "test");
    (plane, controller)
}

fn as_team(plane: &Plane, command: &str) -> Outcome {
    plane.files.run(&format!("{command} --kubeconfig limited.kubeconfig"))
}

#[test]
fn a_team_sees_its_status_and_previews_what_it_may_read() {
    let (plane, _controller) = handed_over();
    for command in ["status", "status test"] {
        let status = as_team(&plane, command).exits(0).says(&["test  Ready", "you may not read"]);
        assert!(!status.stdout.contains("platform"));
    }
    as_team(&plane, "plan --strict --policy-name test").exits(0).says(&[
        "No changes. 1 of 1 namespace in scope, 0 failing.",
        "leaves out other policies",
        "leaves out any other namespaces in the boundary",
        "leaves out everything in shop-closed",
        "copies of Secret infra/registry",
    ]);
    as_team(&plane, "plan --policy-name test -n shop,shop-x1").exits(0).says(&[
        "No changes. 2 of 2",
        "leaves out rolebindings.rbac.authorization.k8s.io in shop-x1",
    ]);
    as_team(&plane, "plan --policy-name test -n pay").refuses(&["no namespace was read"]);

    // The file has no boundary. Only the team's own things go, and none of the platform's.
    plane.files.policy("prune: true");
    for flags in ["", "--all-policies", "--policy-name test"] {
        let plan = as_team(&plane, &format!("plan --policy . -o json {flags}")).exits(1).json();
        let changes = plan["changes"].as_array().unwrap().iter();
        assert_eq!(
            json!(Vec::from_iter(changes.map(|change| [&change["action"], &change["name"]]))),
            yaml("[[delete, ci], [delete, registry], [delete, 'sakeeper:ci:clusterrole:view']]")
        );
        assert_mentions(&plan["leftOut"].to_string(), &["other policies"]);
    }

    // The operator's plan keeps the boundary too, as a push would.
    plane.files.policy(&wanting("ci"));
    plane.files.run("plan --policy . --all-policies").exits(0).says(&["No changes"]);
    plane.files.policy(&format!("{BOUNDARY}, {}", wanting("ci")));
    as_team(&plane, "plan --strict --policy .").exits(0);
    plane.files.policy(&format!("{}, {}", BOUNDARY.replace("shop-closed", "old"), wanting("ci")));
    as_team(&plane, "plan --strict --policy .").exits(2).says(&["spec.boundary differs"]);

    let explain = |name: &str| as_team(&plane, &format!("explain {name} --policy-name test"));
    explain("shop").exits(0).says(&["bound to ClusterRole/view: exists", "leaves out other"]);
    explain("shop-x1").exits(0).says(&["bound to ClusterRole/view: not checked"]);
    explain("pay").refuses(&["you may not get namespace pay"]);

    let list = "[{apiGroups: [''], resources: [namespaces], verbs: [get, list]}]";
    plane.grant("namespaces", None, list);
    let listed = as_team(&plane, "plan --policy-name test").exits(0).says(&["No changes. 2 of 2"]);
    assert!(!listed.stdout.contains("any other namespaces"));
    as_team(&plane, "plan --policy-name test -n shop,shop-x2")
        .exits(0)
        .says(&["leaves out namespace shop-x2, which does not exist"]);
    plane.files.write("new.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: shop-x2}}");
    as_team(&plane, "plan --policy-name test -f new.yaml").exits(1).says(&[
        "+ ServiceAccount ci in shop-x2",
        "+ RoleBinding sakeeper:ci:clusterrole:view in shop-x2",
    ]);

    // The team's status lacks `edit`, so going by that would revoke the platform's bindings.
    plane.files.run("plan --policy-name test").exits(0).says(&["Policy platform", "0 failing"]);
}

#[test]
fn a_team_pushes_releases_and_rolls_back_and_the_boundary_stays() {
    let (plane, _controller) = handed_over();
    let operators_fields = || {
        let spec = plane.policy()["spec"].take();
        [spec["boundary"].clone(), spec["onDelete"].clone()]
    };
    let has_binding = |account: &str| {
        plane.get(&format!("{}/sakeeper:{account}:clusterrole:view", bindings("shop"))).is_some()
    };
    let before = operators_fields();
    plane.files.policy(&format!("maxRemovals: 1, {}", wanting("app")));
    as_team(&plane, "policy push .").exits(1).says(&["leaves out other policies", "is held"]);
    assert_eq!(operators_fields(), before);
    as_team(&plane, "policy release test").exits(0).says(&["Released the hold"]);
    wait_until("the new version serves", || has_binding("app") && !has_binding("ci"));
    wait_until_ready(&plane, "test");

    // After a spec that is refused, a rollback returns to one that had the wider boundary.
    let narrowed = "spec: {onDelete: null, boundary: {secrets: []}, settings: {oops: 1}}";
    plane.patch(&format!("{POLICIES}/test"), yaml(narrowed));
    plane.wait_for_verdict("SettingsRefused");
    let narrowed = operators_fields();
    as_team(&plane, "policy rollback").exits(0).says(&["boundary.secrets", "is active"]);
    assert_eq!(operators_fields(), narrowed);

    let generation = plane.policy()["metadata"]["generation"].take();
    plane.files.write("own.wasm", "it is refused before it is compiled");
    plane.files.policy("module: ./own.wasm");
    as_team(&plane, "policy push . -n pay")
        .refuses(&["configmap://pay/sakeeper-module-", "boundary.modules"]);
    assert_eq!(plane.policy()["metadata"]["generation"], generation);

    // Only the controller can say what is in this ConfigMap.
    plane.create(&format!("{NAMESPACES}/infra/configmaps"), yaml("metadata: {name: empty}"));
    plane.files.policy("module: 'configmap://infra/empty/policy.wasm'");
    as_team(&plane, "policy push .").exits(1).says(&["There is no plan", "FetchFailed"]);
}

#[test]
fn eval_and_policy_test_apply_a_documents_boundary() {
    let files = Workspace::new();
    let spec = format!("{BOUNDARY}, {}", wanting("ci").replace("view", "admin"));
    files.write("team/policy.yaml", document(&spec));
    let namespace =
        |name| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}");
    files.write("ns.yaml", format!("{}\n---\n{}", namespace("shop"), namespace("pay")));
    files.run("eval --strict --policy team -f ns.yaml").exits(2).says(&[
        "add ClusterRole/admin to boundary.roles",
        "pay: out of scope: it is not in the policy's boundary.namespaces",
    ]);
    files.write(
        "team/tests/cases.yaml",
        "cases: [{name: inside, namespace: {name: shop}, expect: {problems: [boundary.roles]}},
         {name: outside, namespace: {name: pay}, expect: {inScope: false}}]",
    );
    files.run("policy test team").exits(0);
}
