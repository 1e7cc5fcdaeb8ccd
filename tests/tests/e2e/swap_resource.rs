//! Swaps through `--policy-name`, and `policy push` and `rollback`.

use crate::swap_file::wanting;
use sakeeper_tests::api::NAMESPACES;
use sakeeper_tests::guests::puppet;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::{Plane, assert_mentions};
use serde_json::Value;

const FOLLOW: &str = "--policy-name test";

fn message(status: &Value) -> &str {
    status["conditions"][0]["message"].as_str().unwrap()
}

#[test]
fn the_controller_waits_for_the_resource_and_reports_in_its_status() {
    let plane = Plane::start();
    plane.create_namespaces("needy", 25, "needy: x");
    let controller = plane.files.spawn(FOLLOW);
    controller.wait_for_line(&["waiting for ServiceAccountPolicy test"]);
    plane.install_crd();
    assert_eq!((controller.page("/readyz").0, plane.count_accounts("default")), (503, 0));

    let spec = r#"settings: {rules: [{match: {selector: needy}, accounts: [{name: "${namespace.labels['who']}"}]}]}"#;
    plane.kubectl("apply -f -", &document(spec)).exits(0);
    plane.kubectl("wait --for=condition=Ready --timeout=100s sapolicy/test", "").exits(0);
    let status = plane.wait_for_status(|status| status["inScope"] == 29 && status["failing"] == 25);
    assert_eq!(status["failures"].as_array().unwrap().len(), 20);
    assert_mentions(&status["failures"][0].to_string(), &["needy-0", "PolicyProblem", "no label"]);
    assert_eq!(
        status["activeDigest"],
        sakeeper_engine::model::text::digest(sakeeper_sandbox::BUILTIN)
    );
    plane.kubectl("get sapolicy", "").says(&["READY", "IN SCOPE", "True", "Accepted", "29", "25"]);

    // Nothing changes across a restart, so the next write of status is the one for the next edit.
    let status_writes =
        || plane.audit().iter().filter(|call| call["objectRef"]["subresource"] == "status").count();
    assert_eq!(controller.stop(Signal::TERM), Some(0));
    let before = status_writes();
    let controller = plane.files.start(FOLLOW);
    controller.settle(&plane);
    plane.label("needy-0", "who: me");
    plane.wait_for_status(|status| status["failing"] == 24);
    controller.settle(&plane);
    assert_eq!(status_writes(), before + 1);

    plane.delete(&format!("{POLICIES}/test"));
    controller.wait_for_line(&["has left the set"]);
    assert_eq!(
        plane.writes_after(&controller, || plane.create_namespace("after", "")),
        crate::NO_WRITES
    );
    plane.set_policy("prun: true");
    assert_eq!(plane.wait_for_verdict("InvalidSpec")["accepted"], serde_json::Value::Null);
    plane.set_policy("");
    plane.wait_for_account("after", "default");
}

#[test]
fn a_refused_spec_leaves_the_last_accepted_one_serving_even_after_a_restart() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("trap", "trick: panic");
    plane.set_policy(&wanting("good"));
    let mut controller = plane.files.start(FOLLOW);
    plane.wait_for_verdict("Accepted");
    plane.kubectl(&format!("create configmap puppet --from-file=m={}", puppet()), "").exits(0);
    for (index, (spec, reason, part)) in [
        ("setings: {}", "InvalidSpec", "`settings`"),
        ("settings: null", "InvalidSpec", "has no value"),
        ("module: ./x.wasm", "InvalidSpec", "sakeeper policy push"),
        ("settings: {scope: {selector: null}}", "SettingsRefused", "scope.selector has no value"),
        ("module: 'configmap://default/puppet/other'", "FetchFailed", "no binaryData key"),
        (
            "module: 'configmap://default/puppet/m', settings: {tricks: [panic]}",
            "TrialFailed",
            "no luck in trap",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        plane.set_policy(spec);
        let status = plane.wait_for_verdict(reason);
        assert_mentions(message(&status), &[part]);
        assert_eq!(
            (&status["conditions"][0]["status"], &status["accepted"]["generation"]),
            (&"False".into(), &1.into())
        );
        controller.stop(Signal::KILL);
        controller = plane.files.start(FOLLOW);
        plane.create_namespace(&format!("n{index}"), "");
        plane.wait_for_account(&format!("n{index}"), "good");
    }

    (0..5).for_each(|edit| plane.set_policy(&wanting(&format!("edit-{edit}"))));
    plane.set_policy("module: 'configmap://default/late/m', settings: {accounts: [{name: last}]}");
    plane.wait_for_verdict("FetchFailed");
    plane.kubectl(&format!("create configmap late --from-file=m={}", puppet()), "").exits(0);
    plane.wait_for_account("trap", "last");
    plane.wait_for_verdict("Accepted");
}

#[test]
fn push_shows_the_plan_waits_for_the_verdict_and_rollback_returns() {
    let plane = Plane::start();
    let files = &plane.files;
    plane.create_namespace("trap", "trick: panic");
    files.policy(&wanting("first"));
    files.run("policy push").exits(2).says(&["sakeeper crd | kubectl apply"]);
    plane.install_crd();
    files.run("policy push --timeout 100ms").exits(2).says(&["no controller has answered"]);
    let _controller = files.start(&format!("{FOLLOW} --allow-role Role/r"));
    files.run("policy push").exits(0).says(&["is active"]);
    files.run("policy rollback").refuses(&["no earlier accepted policy"]);

    let with_puppet =
        |settings: &str| files.policy(&format!("module: {}, settings: {{{settings}}}", puppet()));
    with_puppet("accounts: [{name: second, roles: [{role: r}]}]");
    let plan = [
        "+ ServiceAccount second in 5 namespaces",
        "+ RoleBinding sakeeper:second:role:r",
        "is active",
    ];
    files.run("policy push policy.yaml").exits(0).says(&plan);
    plane.wait_for_account("trap", "second");
    let second = plane.policy()["spec"].clone();
    let name = second["module"].as_str().unwrap().split('/').nth(3).unwrap();
    assert_eq!(
        plane.get(&format!("{NAMESPACES}/default/configmaps/{name}")).unwrap()["immutable"],
        true
    );
    assert_mentions(
        &sakeeper_engine::model::text::digest(&std::fs::read(puppet()).unwrap()),
        &[name.rsplit('-').next().unwrap()],
    );

    with_puppet("oops: 1");
    files.run("policy push").refuses(&["settings.oops"]);
    assert_eq!(plane.policy()["spec"], second);
    with_puppet("tricks: [panic]");
    files.run("policy push").exits(1).says(&["was refused (TrialFailed)", "no luck in trap"]);

    files.run("policy rollback").exits(0);
    assert_eq!(plane.policy()["spec"], second);
    files.run("policy rollback test").exits(0);
    plane.create_namespace("new", "");
    plane.wait_for_account("new", "first");

    files.write("big.wasm", vec![0; (1 << 20) + 1]);
    files.policy("module: ./big.wasm");
    files.run("policy push").refuses(&["a ConfigMap holds 1 MiB", "use a registry"]);
}

#[test]
fn on_a_terminal_push_changes_the_cluster_only_after_a_yes() {
    let plane = Plane::start();
    plane.install_crd();
    let _controller = plane.files.spawn(FOLLOW);
    plane.files.policy(&wanting("asked"));
    for answer in ["n\n", "\n", "yikes\n"] {
        plane.files.run_on_terminal("policy push", answer).exits(1).says(&["test? [y/N]"]);
        assert_eq!(plane.list(POLICIES), [] as [Value; 0]);
    }
    plane.files.run_on_terminal("policy push", "y\n").exits(0).says(&["is active"]);
    plane.files.policy(&wanting("unasked"));
    let unasked = plane.files.run_on_terminal("policy push --yes", "").exits(0);
    assert!(!unasked.stdout.contains("[y/N]"));
}

#[test]
fn a_first_push_sees_the_bindings_that_exist_if_it_may_list_them() {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "ci: x");
    plane.files.policy(crate::fields::CI);
    plane.files.run(&format!("run --once {}", crate::WITH_EDIT)).exits(0);
    let push = |user: &str| {
        let flags = format!("--timeout 1ms --kubeconfig {}", plane.kubeconfig(user));
        plane.files.run(&format!("policy push {flags}")).exits(2).says(&["no controller"])
    };
    push("sakeeper").says(&["0 to create, 2 to update", r#"~ policies: "file:test" -> "test""#]);

    plane.delete(&format!("{POLICIES}/test"));
    let rules = "[{apiGroups: ['', sakeeper.dev], verbs: [get, list, create],
        resources: [namespaces, serviceaccounts, serviceaccountpolicies]}]";
    plane.grant("pusher", None, rules);
    push("limited").says(&["+ RoleBinding"]);
}
