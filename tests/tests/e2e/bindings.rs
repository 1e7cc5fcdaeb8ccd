//! RoleBindings that a policy names, judged by the API server's authorizer.

use crate::packaging::{assert_nothing_was_forbidden, helm, install, pod_spec, run_pod};
use crate::{NO_WRITES, OWNERSHIP};
use sakeeper_tests::api::{RBAC, bindings};
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

const ROLES: &str = "--allow-role ClusterRole/writer --allow-role ClusterRole/reader";
const SUBJECTS: &str = "--allow-subject Group/oidc:* --allow-subject User/ada --allow-subject ServiceAccount/argocd/controller";
const ARGO: &str = "User/system:serviceaccount:argocd:controller";
const TEAM: &str = "{kind: Group, name: 'oidc:${namespace.labels.team}'}";

/// With the ClusterRoles `reader` and `writer`, and the namespace `a` of team `web`.
pub fn plane_with_roles() -> Plane {
    let plane = Plane::start();
    for (name, verbs) in [("reader", "[get]"), ("writer", "[get, create]")] {
        let role = format!(
            "{{metadata: {{name: {name}}}, rules: [{{apiGroups: [''], resources: [secrets], verbs: {verbs}}}]}}"
        );
        plane.create(&format!("{RBAC}/clusterroles"), yaml(&role));
    }
    plane.create_namespace("a", "team: web");
    plane
}

fn team_binding(fields: &str) -> String {
    format!(
        "settings: {{scope: {{names: [a, 'n-*']}}, rules: [{{bindings: [{{name: team, {fields}}}]}}]}}"
    )
}

#[track_caller]
pub fn wait_for_access(plane: &Plane, verb: &str, allowed: &[&str], denied: &[&str]) {
    wait_until(&format!("{allowed:?} may {verb}, and {denied:?} may not"), || {
        let may = |subject: &&str| plane.may_on_secrets(subject, verb, "a");
        allowed.iter().all(may) && !denied.iter().any(may)
    });
}

fn path() -> String {
    format!("{}/team", bindings("a"))
}

fn add_subject(plane: &Plane, kind: &str, name: &str) {
    let mut subjects = plane.get(&path()).unwrap()["subjects"].take();
    subjects.as_array_mut().unwrap().push(json!({"kind": kind, "name": name}));
    plane.patch(&path(), json!({"subjects": subjects}));
}

fn subjects(plane: &Plane) -> Vec<Value> {
    let binding = plane.get(&path()).unwrap();
    binding["subjects"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
}

#[test]
fn a_binding_that_we_created_is_ours_whole() {
    let plane = plane_with_roles();
    let all = format!(
        "subjects: [{TEAM}, {{kind: User, name: ada}}, {{kind: ServiceAccount, name: ci}}, {TEAM},
         {{kind: ServiceAccount, name: controller, namespace: argocd}}]"
    );
    plane.files.policy(&team_binding(&format!(
        "clusterRole: writer, labels: {{team: '${{namespace.labels.team}}'}}, {all}"
    )));
    let flags = format!("--policy policy.yaml {ROLES} {SUBJECTS}");
    let controller = plane.files.start(&flags);
    let everyone = ["Group/oidc:web", "User/ada", "User/system:serviceaccount:a:ci", ARGO];
    wait_for_access(
        &plane,
        "create",
        &everyone,
        &["Group/oidc:data", "User/system:serviceaccount:b:ci"],
    );
    assert!(!plane.may_on_secrets("User/ada", "get", "default"));

    add_subject(&plane, "Group", "oidc:data");
    wait_until("it is taken out", || subjects(&plane).len() == 4);
    plane.patch(&path(), yaml("{metadata: {labels: {team: other, theirs: x}}}"));
    wait_until("the label is repaired", || {
        plane.get(&path()).unwrap()["metadata"]["labels"]
            == yaml("{team: web, theirs: x, sakeeper.dev/created: 'true'}")
    });

    // The same subjects, in another order, repeated, and with what the server leaves or fills in.
    let respelt = yaml(
        "{subjects: [{kind: User, name: ada, namespace: x}, {kind: ServiceAccount, name: ci}, {kind: User, name: ada},
         {kind: ServiceAccount, name: controller, namespace: argocd}, {kind: Group, name: 'oidc:web'}]}",
    );
    assert_eq!(plane.writes_after(&controller, || drop(plane.patch(&path(), respelt))), NO_WRITES);
    plane.files.run(&format!("plan {flags}")).exits(0);

    plane.label("a", "team: data");
    wait_for_access(&plane, "create", &["Group/oidc:data", ARGO], &["Group/oidc:web"]);
    controller.stop(Signal::TERM);
    plane.files.policy(&team_binding(&format!("clusterRole: reader, subjects: [{TEAM}]")));
    let plan = plane.files.run(&format!("plan {flags}")).exits(1);
    plan.says(&[
        "- RoleBinding team in a",
        "+ RoleBinding team in a",
        "ClusterRole/reader",
        "1 to create, 0 to update, 1 to delete",
    ]);
    plane.files.run(&format!("run --once {flags}")).exits(0);
    wait_for_access(&plane, "create", &[], &["Group/oidc:data"]);
    wait_for_access(&plane, "get", &["Group/oidc:data"], &everyone);
    plane
        .files
        .run(&format!("explain a {flags}"))
        .says(&["RoleBinding team (rules[0])", "Group/oidc:data"]);

    // A restored binding is still ours to revoke.
    let exported = plane.kubectl("get rolebinding team -n a -o json", "").stdout;
    plane.delete(&path());
    plane.kubectl("create -f -", &exported).exits(0);
    plane.files.run(&format!("plan {flags}")).exits(0);
    plane.files.policy("");
    plane.files.run(&format!("run --once {flags}")).exits(0);
    assert_eq!(plane.get(&path()), None);
}

#[test]
fn someone_elses_binding_is_reported_and_never_changed() {
    let plane = plane_with_roles();
    plane
        .kubectl("create rolebinding team -n a --clusterrole=writer --group=oidc:web", "")
        .exits(0);
    let theirs = plane.get(&path());
    plane.install_crd();
    let wanted = team_binding(&format!(
        "clusterRole: writer, subjects: [{TEAM}, {{kind: User, name: ada}}]"
    ));
    plane.set_policy(&wanted);
    let controller = plane.files.start(&format!("--policy-name test {ROLES} {SUBJECTS}"));
    let status = plane.wait_for_status(|status| status["failing"] == 1);
    assert_mentions(
        &status["failures"].to_string(),
        &["BindingConflict", "RoleBinding team was not created"],
    );
    plane.set_policy("prune: true");
    plane.wait_for_status(|status| status["failing"] == 0);
    controller.settle(&plane);
    assert_eq!(plane.get(&path()), theirs);

    plane.set_policy(&wanted);
    plane.wait_for_status(|status| status["failing"] == 1);
    plane.delete(&path());
    wait_for_access(&plane, "create", &["Group/oidc:web", "User/ada"], &[]);
    assert!(plane.get(&path()).unwrap()["metadata"]["annotations"][OWNERSHIP].is_string());
}

#[test]
fn a_subject_that_is_not_granted_is_refused_alone_and_no_wildcard_reaches_a_system_group() {
    let plane = plane_with_roles();
    plane.annotate("a", json!({"groups": "system:masters,web,system:authenticated,it's"}));
    plane.files.policy(&team_binding(
        r#"clusterRole: writer, subjects: [{kind: Group, forEach: "namespace.annotations.groups.split(',')", name: '${item}'},
           {kind: User, name: '${namespace.labels.team}; rm x'}]"#,
    ));
    let once = |grants: &str| {
        plane.files.run(&format!("run --once --policy policy.yaml {ROLES} {grants}"))
    };
    once("--allow-subject Group/*").exits(1).says(&[
        "subject Group/system:masters of binding team is refused",
        "--allow-subject Group/system:authenticated to permit it",
        "--allow-subject 'User/web; rm x' to permit it",
    ]);
    wait_for_access(&plane, "create", &["Group/web"], &["Group/system:authenticated"]);
    assert_eq!(subjects(&plane), ["it's", "web"]);

    once("--allow-subject Group/w*").exits(1);
    assert_eq!(subjects(&plane), ["web"]);
    once("").exits(1);
    wait_for_access(&plane, "create", &[], &["Group/web"]);
    plane.files.run("run --allow-subject oidc:web").exits(2).says(&["Group/NAME"]);
}

#[test]
fn a_mistyped_group_gets_nothing_while_the_change_is_held_and_nor_does_an_intruder() {
    let plane = plane_with_roles();
    plane.create_namespaces("n", 3, "team: x");
    plane.install_crd();
    let set = |group: &str| {
        let subjects = format!("clusterRole: writer, subjects: [{{kind: Group, name: '{group}'}}]");
        plane.set_policy(&format!("maxRemovals: 2, {}", team_binding(&subjects)));
    };
    set("oidc:ops");
    let controller = plane.files.start(&format!("--policy-name test {ROLES} {SUBJECTS}"));
    controller.settle(&plane);
    set("oidc:oops");
    plane.wait_for_status(|status| status["heldRemovals"] == 4);
    wait_for_access(&plane, "create", &["Group/oidc:ops"], &["Group/oidc:oops"]);
    add_subject(&plane, "User", "ada");
    wait_until("it is taken out", || subjects(&plane) == ["oidc:ops"]);
    plane.files.run("policy release test --yes").exits(0).says(&["- subjects: \"Group/oidc:ops\""]);
    wait_for_access(&plane, "create", &["Group/oidc:oops"], &["Group/oidc:ops"]);
}

#[test]
fn the_chart_passes_the_grant_and_status_and_push_know_it() {
    let plane = plane_with_roles();
    let values = |subjects: &str| {
        let spec = team_binding(&format!(
            "clusterRole: writer, subjects: [{TEAM}, {{kind: User, name: ada}}]"
        ));
        format!(
            "allowedRoles: [ClusterRole/writer], allowedSubjects: [{subjects}], policy: {{name: test, spec: {{{spec}}}}}"
        )
    };
    let first = run_pod(&plane, &install(&plane, &values("'Group/oidc:*', User/ada")), "");
    wait_for_access(&plane, "create", &["Group/oidc:web", "User/ada"], &[]);
    helm(&plane, "upgrade", &values("'Group/oidc:*'")).exits(0);
    first.stop(Signal::TERM);
    let _second = run_pod(&plane, &pod_spec(&plane), "");
    wait_for_access(&plane, "create", &["Group/oidc:web"], &["User/ada"]);
    plane.wait_for_status(|status| status["allowedSubjects"] == json!(["Group/oidc:*"]));
    plane.files.policy(&team_binding(&format!(
        "clusterRole: writer, subjects: [{TEAM}, {{kind: User, name: bob}}]"
    )));
    let pushed = plane
        .files
        .run("policy push")
        .exits(0)
        .says(&["add User/bob to the chart's allowedSubjects"]);
    assert!(!pushed.stdout.contains("oidc:web"), "{}", pushed.stdout);
    assert_nothing_was_forbidden(&plane);
    helm(&plane, "template", "allowedSubjects: [oidc]").exits(1).says(&["allowedSubjects"]);
}

#[test]
fn eval_and_test_files_have_bindings_and_allow_every_subject_unless_given_the_flag() {
    let files = Workspace::new();
    files.policy(&team_binding(&format!(
        "clusterRole: edit, subjects: [{TEAM}, {{kind: ServiceAccount, name: ci}}]"
    )));
    files.write("in.yaml", "{kind: Namespace, metadata: {name: a, labels: {team: web}}}");
    let (group, own) =
        ("{kind: Group, name: 'oidc:web'}", "{kind: ServiceAccount, name: ci, namespace: a}");
    let eval =
        |flags: &str| files.run(&format!("eval -f in.yaml -o json {flags}")).json()[0].take();
    let binding =
        |subjects: &str| format!("[{{name: team, clusterRole: edit, subjects: [{subjects}]}}]");
    assert_eq!(eval("--policy .")["bindings"], yaml(&binding(&format!("{group}, {own}"))));
    assert_eq!(eval("--policy . --allow-subject User/ada")["bindings"], yaml(&binding(own)));
    assert_eq!(eval("").get("bindings"), None);

    let test = |expected: &str, flags: &str| {
        let case = "cases:\n- name: c\n  namespace: {name: a, labels: {team: web}}\n";
        files.write("tests/cases.yaml", format!("{case}  expect: {{bindings: {expected}}}\n"));
        files.run(&format!("policy test {flags}"))
    };
    let right = binding(&format!("{{kind: ServiceAccount, name: ci}}, {group}"));
    test(&right, "").exits(0);
    test(&right, "--allow-subject User/ada").exits(1).says(&["--allow-subject Group/oidc:web"]);
    test(&right.replace("edit", "view"), "").exits(1).says(&["clusterRole: edit"]);
    test("[]", "--update").exits(0).says(&["1 updated"]);
    assert_mentions(&files.read("tests/cases.yaml"), &["oidc:web"]);
    files.run("policy test").exits(0);
}
