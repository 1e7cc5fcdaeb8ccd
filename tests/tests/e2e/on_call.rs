//! The commands for incidents give true answers, typed as the manual and the hints give them.

use crate::manual::{blocks, run_script};
use crate::packaging::{helm, install, pod_spec, run_pod};
use sakeeper_tests::api::{NAMESPACES, bindings, name_of, secrets};
use sakeeper_tests::process::Signal;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::{Controller, Plane, assert_mentions, wait_for, wait_until, yaml};
use serde_json::{Value, json};

const RULES: &str = r#"prune: true, maxRemovals: 2, settings: {scope: {selector: team}, rules: [
    {name: ci, accounts: [{name: ci, labels: {a: b}, roleBindings: [{clusterRole: edit}]}, {name: gpu, when: "'gpu' in namespace.labels"}]},
    {name: prod, match: {selector: env=prod}, accounts: [{name: releaser}]},
    {name: old, when: "namespace.name.endsWith('-0')", accounts: [{name: legacy}]}]}"#;

fn serving(more: &str) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("t", 4, "team: x");
    plane.set_policy(RULES);
    let controller =
        plane.files.start(&format!("--policy-name test --allow-role ClusterRole/edit {more}"));
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");
    (plane, controller)
}

/// The first command in backticks that starts like this.
fn hint(text: &str, start: &str) -> String {
    text.split('`')
        .find(|part| part.starts_with(start))
        .unwrap_or_else(|| panic!("{text}"))
        .to_owned()
}

fn events(plane: &Plane, namespace: &str, reason: &str) -> Vec<String> {
    let all = plane.list(&format!("{NAMESPACES}/{namespace}/events?fieldSelector=reason={reason}"));
    all.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_command_with_no_policy_names_the_clusters_and_its_hint_needs_no_grant() {
    let (plane, _controller) = serving("");
    let bare = plane
        .files
        .run("plan --context test")
        .exits(1)
        .says(&["no policy was given", "ServiceAccountPolicy test"]);
    assert!(!bare.stdout.contains("maxRemovals"), "{}", bare.stdout);
    let command = hint(&bare.stderr, "sakeeper ");
    assert_eq!(command, "sakeeper plan --context test --policy-name test");
    run_script(&plane, &command).says(&[
        "Policy test: in the cluster, generation 1",
        "No changes. 4 of 8 namespaces in scope, 0 failing.",
    ]);
    let explained = plane.files.run("explain t-1").exits(0);
    run_script(&plane, &hint(&explained.stderr, "sakeeper ")).says(&["ci (rule ci): exists"]);
    plane.files.run("run --once --dry-run").says(&["--dry-run --policy-name test`"]);
    plane.files.run("plan --policy-name test --allow-role ClusterRole/view").says(&["4 failing"]);
    plane.files.run("plan --policy-name tset").refuses(&["the cluster has test"]);
}

#[test]
fn one_name_brings_the_policies_and_the_namespaces_that_its_controller_has() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespaces("t", 3, "");
    for name in ["a", "b"] {
        plane.set_named_policy(
            name,
            &format!("settings: {{rules: [{{accounts: [{{name: '*', labels: {{{name}: x}}}}]}}]}}"),
        );
    }
    let _controller = plane.files.start("--all-policies --namespaces t-0,t-1");
    for name in ["a", "b"] {
        plane.wait_for_status_of(name, |status| status["conditions"][0]["status"] == "True");
    }
    plane
        .files
        .run("plan --policy-name a --strict")
        .exits(0)
        .says(&["Policy b:", "No changes. 2 of 2 namespaces in scope, 0 failing."]);
    plane.files.run("plan").says(&["ServiceAccountPolicy a, b", "`sakeeper plan --all-policies`"]);
    plane.files.run("explain t-2 --policy-name a").says(&["it is not in --namespaces"]);
}

#[test]
fn a_file_controllers_hint_shows_the_hold_that_it_is_about() {
    let plane = Plane::start();
    plane.create_namespaces("t", 4, "team: x");
    plane.files.policy(RULES);
    let once = format!(
        "run --once --allow-role ClusterRole/edit --policy {}",
        plane.files.path("policy.yaml").display()
    );
    plane.files.run(&once).exits(0);
    plane.files.policy("prune: true, maxRemovals: 2");
    let log = plane.files.run(&once).exits(1).stderr;
    run_script(&plane, &format!("{} || true", hint(&log, "sakeeper plan")))
        .says(&[&hint(&log, "releaseHold"), "RoleBinding"]);
}

#[test]
fn explain_says_why_a_namespace_lacks_something_by_the_policy_that_is_serving() {
    let (plane, _controller) = serving("");
    plane.create_namespace("full", "");
    let (quotas, limit) =
        (format!("{NAMESPACES}/full/resourcequotas"), json!({"count/serviceaccounts": "2"}));
    plane.create_account("full", "theirs", "");
    plane.create(&quotas, json!({"metadata": {"name": "q"}, "spec": {"hard": limit}}));
    plane.patch(&format!("{quotas}/q/status"), json!({"status": {"hard": limit, "used": limit}}));
    wait_until("the quota is in force", || {
        plane.kubectl("create sa x -n full --dry-run=server", "").code != Some(0)
    });
    plane.label("full", "team: x");
    wait_until("the failures are told", || events(&plane, "full", "WriteFailed").len() == 2);
    plane.set_policy(&RULES.replace("match:", "macth:"));
    plane.wait_for_verdict("SettingsRefused");

    let explain =
        |rest: &str| plane.files.run(&format!("explain --policy-name test {rest}")).exits(0);
    explain("full").says(&[
        "generation 1, which is serving in place of 2",
        "generation 2 is refused (SettingsRefused)",
        "ci (rule ci): missing",
        "bound to ClusterRole/edit: missing",
        "rule ci applies\n    account gpu is not wanted: `'gpu' in namespace.labels` is false",
        "rule prod does not match: its labels do not satisfy env=prod",
        "rule old does not match: `namespace.name.endsWith('-0')` is false",
        "wants anything of:\n  theirs",
        "Last failed write:",
        "cannot create serviceaccounts \"ci\"",
        "exceeded quota",
    ]);
    let json = explain("full -o json").json();
    assert_eq!(
        (&json["rules"][1]["applies"], &json["failedWrites"].as_array().unwrap().len()),
        (&json!(false), &2)
    );
    assert!(
        !explain("t-0").says(&["legacy (rule old): exists"]).stdout.contains("Still to change")
    );

    plane.set_policy("prune: true, maxRemovals: 2, settings: {scope: {selector: team}}");
    plane.wait_for_status(|status| status["heldRemovals"] == 9);
    explain("t-1").says(&["generation 3 is refused (Held)", "`sakeeper policy release test`"]);
    plane.label("t-1", "team: null");
    explain("t-1").says(&["out of scope: its labels do not satisfy team"]);
}

#[test]
fn status_shows_each_policy_and_the_leader_and_a_refusal_is_an_event() {
    let (plane, controller) = serving("--leader-elect");
    let status = |rest: &str| plane.files.run(&format!("status {rest}")).exits(0);
    plane.set_policy("prune: true, maxRemovals: 2, settings: {scope: {selector: team}}");
    plane.wait_for_status(|status| status["heldRemovals"] == 9);
    status("").says(&["test  Held", "generation 1, not 2", " 9 ", "sakeeper policy release test"]);
    plane.files.run("status --strict").exits(1);
    plane.set_policy("settings: {rulez: []}");
    plane.wait_for_verdict("SettingsRefused");
    plane.set_named_policy("stray", "");
    let lease =
        plane.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/sakeeper").unwrap();
    status("").says(&[
        "test   Refused  generation 1, not 3  4         0        0     0          builtin sha256:",
        "Generation 3 is refused (SettingsRefused)",
        "rulez",
        "No controller has judged generation 1",
        &format!("Leader: {}", lease["spec"]["holderIdentity"].as_str().unwrap()),
    ]);
    let told =
        wait_for("the refusal is an Event", || events(&plane, "default", "SettingsRefused").pop());
    assert_mentions(&told, &["generation 3", "rulez"]);
    controller.stop(Signal::TERM);
    let json = status("-o json").json();
    assert_eq!(
        (&json["leaders"][0]["holder"], &json["policies"][1]["servingGeneration"]),
        (&Value::Null, &json!(1))
    );
}

#[test]
fn push_and_rollback_leave_helms_next_upgrade_working_and_never_bounce_back() {
    let plane = Plane::start();
    let spec = |secret: &str| {
        format!(
            "settings: {{rules: [{{accounts: [{{name: default, imagePullSecrets: [{secret}]}}]}}]}}"
        )
    };
    let values = |secret: &str| format!("policy: {{name: test, spec: {{{}}}}}", spec(secret));
    let _controller = run_pod(&plane, &install(&plane, &values("good")), "");
    let upgrade = |secret: &str| {
        helm(&plane, "upgrade", &values(secret)).exits(0);
        assert_eq!(plane.policy()["spec"], yaml(&format!("{{{}}}", spec(secret))));
        plane.wait_for_verdict("Accepted");
    };
    plane.wait_for_verdict("Accepted");
    upgrade("bad");
    plane
        .files
        .run("policy rollback")
        .exits(0)
        .says(&["managed by Helm, in the release sakeeper", "as it was in generation 1"]);
    plane.files.run("policy rollback").refuses(&[
        "rolled back already",
        "generation 2",
        "`sakeeper policy rollback --force`",
    ]);
    plane.wait_for_pull_secrets("default", "default", &["good"]);
    plane.files.run("policy rollback --force").exits(0);
    plane.wait_for_pull_secrets("default", "default", &["bad"]);
    upgrade("fixed");

    plane.files.write(
        "other.yaml",
        document("prune: true, settings: {scope: {names: [default]}}").replace("test", "mine"),
    );
    plane
        .files
        .run("policy push other.yaml --timeout 1h")
        .exits(2)
        .says(&["no controller is known to follow mine", "--name test"]);
    plane
        .files
        .run("policy push other.yaml --name test")
        .exits(0)
        .says(&["Policy test: other.yaml", "managed by Helm"]);
    upgrade("fixed");
    plane.files.run("policy push other.yaml --name test").exits(0);
    helm(&plane, "upgrade", "policy: {name: test}").exits(0);
    assert!(plane.wait_for_verdict("Accepted")["accepted"]["spec"]["settings"] == json!({}));
}

#[test]
fn push_and_rollback_refuse_a_policy_whose_manager_would_not_undo_them() {
    let plane = Plane::start();
    plane.create_namespace("sakeeper-system", "");
    let values = |max: u32| format!("policy: {{name: test, spec: {{maxRemovals: {max}}}}}");
    helm(&plane, "install --server-side=false", &values(1)).exits(0);
    let _controller = run_pod(&plane, &pod_spec(&plane), "");
    plane.wait_for_verdict("Accepted");
    helm(&plane, "upgrade", &values(2)).exits(0);
    plane.wait_for_verdict("Accepted");
    // Someone else's apply says nothing of how Helm writes.
    plane.kubectl("apply --server-side -f -", &document("maxRemovals: 2")).exits(0);

    plane.files.policy("prune: true");
    let before = plane.policy()["metadata"]["generation"].take();
    for command in ["policy push", "policy rollback"] {
        plane.files.run(command).refuses(&[
            "Helm, in the release sakeeper",
            "`helm upgrade`",
            "--force",
        ]);
    }
    assert_eq!(plane.policy()["metadata"]["generation"], before);
    let forced = plane.files.run("policy push --force").exits(0).says(&["push the spec from Git"]);
    assert!(!forced.stderr.contains("undoes"), "{}", forced.stderr);
    helm(&plane, "upgrade", &values(3)).exits(0);
    assert_eq!(plane.policy()["spec"]["prune"], true, "this is why it refuses");

    let script =
        blocks("docs/gitops.md", "console")[0].replace("$ ", "").replace("default", "test");
    run_script(&plane, &format!("cd {}\n{script}", plane.files.dir().display()));
    let spec = plane.policy()["spec"].take();
    assert_eq!((&spec["prune"], &spec["maxRemovals"]), (&json!(false), &json!(3)));
    plane.files.run("policy rollback --force").exits(0);

    // Argo CD applies on the client by default.
    let tracked = document("")
        .replace("name: test", "name: argo, annotations: {argocd.argoproj.io/tracking-id: app}");
    plane.kubectl("apply --field-manager argocd-controller -f -", &tracked).exits(0);
    plane.files.run("policy push --name argo").refuses(&["Argo CD", "in Git", "--force"]);
}

#[test]
fn what_we_create_has_a_label_and_only_a_repair_is_told_as_drift() {
    let plane = Plane::start();
    plane.create_registry_secret();
    plane.create_namespace("a", "team: x");
    plane.create_namespace("bare", "");
    let spec = |value: &str| {
        format!(
        "prune: true, settings: {{rules: [{{match: {{selector: team}}, secrets: [{{from: infra/registry}}],
         accounts: [{{name: '*', labels: {{k: {value}}}}}, {{name: ci, roleBindings: [{{clusterRole: edit}}]}}]}}]}}"
    )
    };
    plane.files.policy(&spec("one"));
    let controller =
        plane.files.start(&format!("{} --allow-secret infra/registry", crate::WITH_EDIT));
    controller.settle(&plane);
    plane.create_account("a", "theirs", "");
    plane.patch(&format!("{}/registry", secrets("infra")), json!({"stringData": {"more": "x"}}));
    plane.files.policy(&spec("two"));
    wait_until("it is amended", || {
        plane.account("a", "theirs").unwrap()["metadata"]["labels"] == json!({"k": "two"})
    });
    controller.settle(&plane);
    let found = || {
        plane.kubectl("get sa,rolebinding,secret -A -l sakeeper.dev/created -o json", "").json()["items"].take()
    };
    let names = Vec::from_iter(found().as_array().unwrap().iter().map(name_of));
    assert_eq!(names, ["ci", "default", crate::fields::CI_BINDING, "registry"]);
    let unlabel = "metadata: {labels: {sakeeper.dev/created: null}}";
    assert_eq!(
        plane.writes_after(&controller, || drop(plane.patch_account("a", "ci", unlabel))),
        crate::NO_WRITES
    );

    plane.patch_account("a", "theirs", "metadata: {labels: {k: mine}}");
    controller.settle(&plane);
    plane.delete(&format!("{}/{}", bindings("a"), crate::fields::CI_BINDING));
    controller.settle(&plane);
    plane.patch(&format!("{}/registry", secrets("a")), json!({"stringData": {"more": "hunter2"}}));
    let told = wait_for("the repairs are told", || {
        Some(events(&plane, "a", "DriftRepaired"))
            .filter(|all| all.concat().contains("update Secret registry"))
    });
    assert_mentions(
        &told.concat(),
        &["update ServiceAccount theirs: ~ labels[k]: \"mine\" -> \"two\"", "create RoleBinding"],
    );
    assert!(told.len() == 3 && !told.concat().contains("hunter2"), "{told:?}");

    plane.label("a", "team: null");
    wait_until("all is withdrawn", || found() == json!([]));
    assert_eq!(plane.account("a", "default").unwrap()["metadata"]["labels"], Value::Null);
}
