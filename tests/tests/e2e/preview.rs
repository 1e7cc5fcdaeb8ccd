//! `plan`, `explain` and `--dry-run`.

use crate::WITH_EDIT;
use crate::fields::CI;
use sakeeper_tests::{Outcome, Plane, guests, yaml};

#[test]
fn plan_groups_changes_needs_only_read_rights_and_predicts_the_run() {
    let plane = Plane::start();
    plane.create_namespaces("team", 7, "");
    plane.create_namespace("web", "ci: x");
    plane.create_account("web", "ci", "metadata: {labels: {team: old}}");
    plane.files.policy(&CI.replace("{rules", "{scope: {names: ['team-*', web]}, rules"));
    plane.kubeconfig("limited");
    let rules = "[{apiGroups: ['', rbac.authorization.k8s.io], resources: [namespaces, serviceaccounts, rolebindings], verbs: [list]}]";
    plane.grant("read", None, rules);
    let plan = format!("plan --kubeconfig limited.kubeconfig {WITH_EDIT}");
    let expected = r#"Policy test: policy.yaml
~ ServiceAccount ci in web (overwrites someone else's value)
    ~ labels[team]: "old" -> "a"
    + annotations[arn]: "role/web"
    + imagePullSecrets: "registry"
    + automountServiceAccountToken: false
+ RoleBinding sakeeper:ci:clusterrole:edit in web (grants a role to someone else's account)
    + roleRef: "ClusterRole/edit"
    + subjects: "ServiceAccount/ci"
+ ServiceAccount default in 8 namespaces: team-0, team-1, team-2, team-3, team-4 and 3 more

9 to create, 1 to update, 0 to delete, 0 held. 8 of 12 namespaces in scope, 0 failing.
"#;
    assert_eq!(plane.files.run(&plan).exits(1).stdout, expected);
    Outcome::of(plane.files.command(&plan).env("CLICOLOR_FORCE", "1"), b"")
        .says(&["\x1b[32m+ ServiceAccount"]);
    let json = plane.files.run(&format!("{plan} -o json")).exits(1).json();
    assert_eq!(json["changes"][8]["edits"][0], yaml("{field: 'labels[team]', from: old, to: a}"));

    let dry = plane.files.run(&format!("run --once --dry-run {WITH_EDIT}")).exits(0);
    assert_eq!(dry.stderr.matches(" would ").count(), 10, "{}", dry.stderr);
    for call in plane.audit() {
        let asks_for_its_rights = call["objectRef"]["resource"] == "selfsubjectrulesreviews";
        assert!(call["verb"] == "list" || call["verb"] == "get" || asks_for_its_rights, "{call}");
    }

    plane.files.run(&format!("run --once {WITH_EDIT}")).exits(0);
    assert_eq!(plane.writes().len(), json["changes"].as_array().unwrap().len());
    plane.files.run(&plan).exits(0).says(&["No changes"]);

    plane.label("web", "trick: panic");
    plane.files.policy(&format!("module: {}, settings: {{tricks: [panic]}}", guests::puppet()));
    plane.files.run(&plan).exits(2).says(&["PolicyFailed in web", "no luck"]);
}

#[test]
fn explain_gives_the_guests_reasons() {
    let plane = Plane::start();
    plane.create_namespace("web", "env: dev");
    plane.create_namespace("old", "env: prod");
    plane.create_account("web", "app", "");
    plane.files.policy(
        "settings: {scope: {selector: env=dev}, rules: [{name: pull, accounts: [{name: '*', imagePullSecrets: [r]}]}]}",
    );
    let explain = |rest: &str| plane.files.run(&format!("explain --policy policy.yaml {rest}"));
    explain("web").exits(0).says(&[
        "web: in scope",
        "app, if it exists (rule pull (pattern *))",
        "default (ensureDefault; rule pull",
    ]);
    explain("old").exits(0).says(&["old: out of scope: its labels do not satisfy env=dev"]);
    assert_eq!(explain("old -o json").json()["reason"], "its labels do not satisfy env=dev");
    explain("nowhere").refuses(&["namespace nowhere does not exist"]);
}

#[test]
fn plan_and_a_single_pass_show_progress_on_a_terminal_only() {
    let plane = Plane::start();
    plane.create_namespaces("n", 20, "");
    let on_terminal = |arguments: &str| plane.files.run_on_terminal(arguments, "");
    on_terminal("plan").says(&["/24 namespaces", "24 to create"]);
    assert_eq!(plane.files.run("plan").exits(1).stderr, "");
    // Without a limit, the pass can be over between two draws.
    on_terminal("run --once --kube-api-qps 10 --kube-api-burst 1")
        .says(&["/24 namespaces", "24 namespaces in scope"]);
}
