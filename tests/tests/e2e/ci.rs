//! `plan`, `eval` and `push` in a pipeline.

use crate::manual::{blocks, run_script};
use crate::packaging::{install, pod_spec, run_pod};
use sakeeper_tests::api::{NAMESPACES, in_parallel};
use sakeeper_tests::process::Signal;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::tools::repository;
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, wait_until, yaml};

const NAMESPACE: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {team: web}}}";

#[test]
fn each_slip_is_a_warning_and_with_strict_an_error_before_anything_is_written() {
    let plane = Plane::start();
    plane.install_crd();
    plane.kubectl("create -f -", NAMESPACE).exits(0);
    plane.files.write("ns.yaml", NAMESPACE);
    plane.set_policy("");
    let _controller = plane.files.start("--policy-name test --allow-role ClusterRole/edit");
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");
    let commands = ["plan --policy .", "eval --policy . -f ns.yaml", "policy push ."];
    let run = |command: &str, rest: &str| {
        plane.files.run(&format!("{command} --allow-role ClusterRole/edit {rest}"))
    };
    for (settings, warning) in [
        (r#"rules: [{accounts: [{name: "${namespace.labels['taem']}"}]}]"#, "taem"),
        ("scope: {selector: taem}", "policy test: no namespace is in scope"),
        (
            "rules: [{accounts: [{name: default, roleBindings: [{clusterRole: cluster-admin}]}]}]",
            "--allow-role ClusterRole/cluster-admin",
        ),
        (
            "rules: [{name: x, match: {selector: taem}, accounts: [{name: x}]}]",
            "rule x matches no namespace",
        ),
        ("rules: [{when: 'false', accounts: [{name: x}]}]", "rules[0] matches no namespace"),
    ] {
        plane.files.policy(&format!("settings: {{{settings}}}"));
        for command in &commands[..2] {
            assert_mentions(&run(command, "").exits(0).stderr, &["WARN", warning]);
        }
        for command in commands {
            assert_mentions(&run(command, "--strict").exits(2).stderr, &["--strict", warning]);
        }
        assert_mentions(&run(commands[0], "-o json").json()["warnings"].to_string(), &[warning]);
    }
    assert_eq!(plane.policy()["metadata"]["generation"], 1);
    plane.files.policy("settings: {rules: [{match: {selector: team}, accounts: [{name: x}]}]}");
    for (command, code) in commands.into_iter().zip([1, 0, 0]) {
        assert!(!run(command, "--strict").exits(code).stderr.contains("WARN"));
    }
}

#[test]
fn a_plan_groups_templated_values_and_starts_with_what_could_hurt() {
    let plane = Plane::start();
    in_parallel(40, |n| {
        plane.create_namespace(&format!("t-{n:02}"), &format!("team: team{}", n / 2))
    });
    let spec = |more: &str| format!("settings: {{scope: {{selector: team}}, rules: [{{{more}}}]}}");
    plane.files.policy(&spec("accounts: [{name: default}]}, {match: {names: [t-39]}, accounts: [{name: default, labels: {old: x}}]"));
    plane.files.run("run --once --policy .").exits(0);
    plane.create_account("t-17", "app", "metadata: {annotations: {role: '```their own'}}");
    plane.files.policy(&spec(
        "accounts: [{name: app, annotations: {role: 'role/${namespace.name}'}, roleBindings: [{clusterRole: edit}]}, {name: 'ci-${namespace.labels.team}'}]",
    ));
    let plan = |rest: &str| plane.files.run(&format!("plan {} {rest}", crate::WITH_EDIT)).exits(1);
    let expected = r#"Policy test: policy.yaml
~ ServiceAccount app in t-17 (overwrites someone else's value)
    ~ annotations[role]: "```their own" -> "role/t-17"
+ RoleBinding sakeeper:app:clusterrole:edit in t-17 (grants a role to someone else's account)
    + roleRef: "ClusterRole/edit"
    + subjects: "ServiceAccount/app"
~ ServiceAccount default in t-39
    - labels[old]: "x"
+ ServiceAccount app in 39 namespaces: t-00, t-01, t-02, t-03, t-04 and 34 more
    + annotations[role]: "role/t-00", "role/t-01", "role/t-02" and 36 more (varies)
+ ServiceAccount ci-team0, ci-team1, ci-team2 and 17 more in 40 namespaces: t-00, t-01, t-02, t-03, t-04 and 35 more
+ RoleBinding sakeeper:app:clusterrole:edit in 39 namespaces: t-00, t-01, t-02, t-03, t-04 and 34 more
    + roleRef: "ClusterRole/edit"
    + subjects: "ServiceAccount/app"

119 to create, 2 to update, 0 to delete, 0 held. 40 of 44 namespaces in scope, 0 failing.
"#;
    assert_eq!(plan("").stdout, expected);
    plan("-o markdown").says(&[
        "### sakeeper: 119 to create",
        "**Review these first**\n\n````diff\n! ServiceAccount app",
        "\n-     labels[old]",
    ]);
    let changes = plan("-o json").json()["changes"].take();
    let cautions =
        Vec::from_iter(changes.as_array().unwrap().iter().filter_map(|it| it["caution"].as_str()));
    assert_eq!(cautions, ["Overwrites", "BindsOthersAccount", "Removes"]);

    plane.files.policy(&spec("bindings: [{name: b, clusterRole: edit, subjects: [{kind: Group, name: '${namespace.name}'}]}]"));
    assert!(plan("").says(&["30 more like those"]).stdout.lines().count() < 30);
}

#[test]
fn eval_takes_standard_input_folders_and_what_kubectl_takes() {
    let plane = Plane::start();
    let files = &plane.files;
    files.write("repo/b/ns.yml", "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: b\n  creationTimestamp: null\n  labels:\n  annotations:\n    note:\nspec:\nstatus: {}\n");
    files.write("repo/b/sa.json", r#"{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "x", "namespace": "b", "uid": null}, "imagePullSecrets": [{"name": null}]}"#);
    files.write("repo/a.yaml", format!("{NAMESPACE}\n---\n{{apiVersion: v1, kind: List, items: null}}\n---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{generateName: y-}}}}"));
    files.write("repo/empty.yaml", "# nothing yet\n");
    plane.kubectl("create -R -f repo --validate=false", "").exits(0);
    files.write("repo/README.md", "not: [yaml");
    files.write("repo/.git/x.yaml", "not: [yaml");
    files.write("repo/kustomization.yaml", "resources: []");
    let policy = document(
        r#"settings: {rules: [{when: "namespace.annotations[?'note'].orValue('x') == ''", accounts: [{name: "*", labels: {a: b}}]}]}"#,
    );
    let eval = |rest: &str, input: &str| {
        Outcome::of(&mut files.command(&format!("eval --policy - {rest}")), input.as_bytes())
    };
    let chart = format!("{NAMESPACE}\n---\n# Source: x\n{policy}");
    let offline =
        eval("-f repo -o json", &chart).exits(0).says(&["Policy test: standard input"]).json();
    assert_eq!(offline[1]["accounts"][1]["name"], "x");
    files.write("live.yaml", plane.kubectl("get ns/a ns/b sa/x -n b -o yaml", "").stdout);
    assert_eq!(eval("-f live.yaml -o json", &chart).json(), offline);

    eval("", &policy).refuses(&["pass them with -f"]);
    let misspelt = policy.replace("ServiceAccountPolicy", "ServiceAcountPolicy");
    eval("-f repo", &format!("{chart}---\n{}", misspelt.replace("test", "b")))
        .refuses(&["standard input: document 3: kind is"]);
    eval("-f repo", &format!("{NAMESPACE}\n---\n{NAMESPACE}"))
        .refuses(&["none of its documents is a policy"]);
    files.write("docs/x.txt", "");
    eval("-f docs", &policy).refuses(&["docs: it has no .yaml"]);
}

#[test]
fn a_refusal_names_the_invisible_character_that_caused_it() {
    let files = Workspace::new();
    files.write("ns.yaml", NAMESPACE);
    let eval = || files.run("eval --policy policy.yaml -f ns.yaml");
    for spec in [
        "prune:~true",
        "prune: true~",
        "~prune: true",
        "module: builtin~",
        "settings: {scope: {selector: 'a~in (b)'}}",
        "settings: {rules~: []}",
        "settings: {rules: [{accounts: [{name: ci~}]}]}",
        "settings: {rules: [{when: 'true~&& true', accounts: []}]}",
    ] {
        for (character, name) in
            [("\u{a0}", "no-break space U+00A0"), ("\u{200b}", "zero-width space U+200B")]
        {
            files.policy(&spec.replace('~', character));
            eval().refuses(&["policy.yaml", name]);
        }
    }
    files.write("policy.yaml", document("").replace("spec: {}", "spec:\n\u{a0}\u{a0}prune: true"));
    eval().refuses(&["no-break space"]);
    let mut pasted = files.command("plan");
    Outcome::of(pasted.arg("--policy\u{a0}x"), b"").exits(2).says(&["no-break space"]);
}

#[test]
fn the_page_on_gitops_and_ci_works_as_written() {
    let plane = Plane::start();
    let controller = run_pod(&plane, &install(&plane, "allowedRoles: [ClusterRole/edit]"), "");
    plane.wait_for_status_of("default", |status| status["conditions"][0]["status"] == "True");
    let [values, namespace, _for_flux] = blocks("docs/gitops.md", "yaml").try_into().unwrap();
    plane.files.write("values.yaml", &values);
    plane.files.write("namespaces/shop.yaml", &namespace);
    plane.kubectl("create -f -", &namespace).exits(0);
    std::os::unix::fs::symlink(repository().join("host/deploy/chart"), plane.files.path("chart"))
        .unwrap();
    // No kubelet runs the pods that `--wait` waits for.
    let script = |text: &str| {
        let text = text.replace(" --wait", "");
        run_script(&plane, &format!("set -o pipefail; cd {}\n{text}", plane.files.dir().display()))
    };
    let [check, plan, merge] = blocks("docs/gitops.md", "sh").try_into().unwrap();
    script(&format!("{check}{plan}{merge}")).says(&["default  Ready  generation 2"]);
    assert_mentions(
        &plane.files.read("plan.md"),
        &["### sakeeper: 2 to create", "+ ServiceAccount deployer in shop"],
    );
    assert!(plane.account("shop", "deployer").is_some());

    // A pull request that only relabels a namespace.
    let loss = "ServiceAccount/shop/deployer loses ClusterRole/edit";
    plane.files.write("namespaces/shop.yaml", namespace.replace("true", "false"));
    plane.files.write("namespaces/new.yaml", namespace.replace("shop", "new"));
    script(&plan);
    assert_mentions(&plane.files.read("plan.md"), &[loss, "+ ServiceAccount deployer in new"]);
    plane.files.write("namespaces/shop.yaml", &namespace);

    // One that only drops a grant. Each step fails, and names the value.
    let advice = "add ClusterRole/edit to the chart's allowedRoles";
    let fails_with = |text: &str, code: u8| {
        script(&format!("set +e; (set -e\n{text})\ntest $? = {code}")).says(&[advice])
    };
    plane.files.write("values.yaml", values.replace("[ClusterRole/edit]", "[]"));
    fails_with(&check, 2);
    fails_with(&plan, 1);
    assert_mentions(&plane.files.read("plan.md"), &["1 to delete", loss, "no longer granted"]);
    script(merge.lines().next().unwrap());
    let impatient = || plane.files.run("status --strict --timeout 1ms").exits(1);
    impatient().says(&["default  Ready", "no pod with the Deployment's grants has judged default"]);
    controller.stop(Signal::TERM);
    impatient().says(&["the controller of default has no leader"]);
    let next = run_pod(&plane, &pod_spec(&plane), "");
    fails_with(merge.lines().last().unwrap(), 1);
    plane.files.run("explain shop --policy-name default").exits(0).says(&[advice]);
    assert!(!next.lines_with(&[advice]).is_empty());
    wait_until("an Event names the value", || {
        let events = plane.list(&format!("{NAMESPACES}/shop/events"));
        events.iter().any(|event| event["message"].as_str().unwrap().contains(advice))
    });

    let rendered = plane.files.read("rendered.yaml");
    let eval = |flag: &str| {
        plane.files.write("edited.yaml", rendered.replace("--revoke-bindings", flag));
        plane.files.run("eval --policy edited.yaml -f namespaces")
    };
    eval("--namespaces=new").exits(0).says(&["shop: out of scope: it is not in the chart's names"]);
    eval("--allow-role=edit").refuses(&["edited.yaml: the args of Deployment", "ClusterRole/NAME"]);
}

#[test]
fn plan_and_explain_tell_of_a_missing_role_an_expiry_and_who_loses_what() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    let policy = |users: &str, time: &str| {
        plane.files.policy(&format!(
            "settings: {{scope: {{names: [a]}}, rules: [{{bindings: [
                {{name: release, role: releaser, subjects: [{users}], expiresAt: '{time}'}}]}}]}}"
        ));
    };
    let run = |command: &str| {
        let grants = "--allow-role Role/releaser --allow-subject User/*";
        plane.files.run(&format!("{command} --policy . {grants}"))
    };
    let (ada, later) = ("{kind: User, name: ada}", "2999-01-01T00:00:00Z");
    policy(&format!("{ada}, {{kind: User, name: bob}}"), later);
    let missing = "Role/releaser does not exist";
    run("plan").exits(1).says(&[missing, &format!("+ expiresAt: \"{later}\"")]);
    run("run --once").exits(0);
    run("plan --strict").exits(2).says(&["No changes", missing]);
    run("explain a").exits(0).says(&[missing, later]);
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles";
    plane.create(roles, yaml("metadata: {name: releaser}"));
    run("plan --strict").exits(0);

    policy(ada, later);
    run("plan").exits(1).says(&["User/bob loses Role/releaser: no policy wants it any more"]);
    assert_eq!(
        run("plan -o json").json()["changes"][0]["revokes"],
        yaml("[{subject: User/bob, role: Role/releaser, reason: no policy wants it any more}]")
    );
    policy(ada, "2001-01-01T00:00:00Z");
    let expired = "expired at 2001-01-01T00:00:00Z";
    run("plan --strict").exits(1).says(&["User/ada", &format!("RoleBinding release {expired}")]);
    run("explain a").exits(0).says(&[expired]);
}
