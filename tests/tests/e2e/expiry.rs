//! A binding goes at its time, whatever else is going on.

use crate::OWNERSHIP;
use crate::manual::{blocks, run_script};
use crate::packaging::install;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use sakeeper_tests::api::{bindings, name_of};
use sakeeper_tests::guests::Wat;
use sakeeper_tests::{Api, Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

const FLAGS: &str =
    "--policy policy.yaml --allow-role ClusterRole/edit --allow-subject User/oidc:*";
const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "2999-01-01T00:00:00Z";

fn recipe() -> String {
    let mut recipes = blocks("docs/recipes.md", "yaml").into_iter();
    recipes.find(|recipe| recipe.contains("break-glass")).unwrap()
}

fn break_glass(plane: &Plane, namespace: &str, until: &str) {
    let annotations = json!({
        "example.com/break-glass-user": "oidc:ana",
        "example.com/break-glass-why": "INC-1",
        "example.com/break-glass-until": until,
    });
    plane.annotate(namespace, annotations);
}

fn path(namespace: &str) -> String {
    format!("{}/break-glass", bindings(namespace))
}

/// As a restore or a tenant would.
fn set_recorded_time(plane: &Plane, namespace: &str, time: &str) {
    let binding = plane.get(&path(namespace)).unwrap();
    let record = binding["metadata"]["annotations"][OWNERSHIP].as_str().unwrap();
    let mut record: Value = serde_json::from_str(record).unwrap();
    record["expiresAt"] = time.into();
    plane.patch(&path(namespace), with_record(record.to_string().into()));
}

fn with_record(record: Value) -> Value {
    json!({"metadata": {"annotations": {OWNERSHIP: record}}})
}

fn has_subjects(plane: &Plane, namespace: &str) -> bool {
    plane.get(&path(namespace)).is_some_and(|binding| binding["subjects"][0].is_object())
}

#[test]
fn break_glass_access_ends_at_its_time_with_no_event_to_prompt_it() {
    let plane = Plane::start();
    plane.fill_in_edit();
    let namespaces = ["shop", "with-problem", "with-finalizer"];
    namespaces.iter().for_each(|namespace| plane.create_namespace(namespace, ""));
    plane.files.write("policy.yaml", recipe());
    let controller = plane.files.start(FLAGS);
    let may_edit = || plane.may_on_secrets("User/oidc:ana", "create", "shop");

    let command = blocks("docs/recipes.md", "sh").pop().unwrap();
    run_script(&plane, &command.replace("2027-01-04T09:30:00Z", FUTURE));
    wait_until("ana may edit", may_edit);
    let who = ["shop", "User/oidc:ana", "ClusterRole/edit", "policy=\"break-glass\""];
    assert_mentions(&controller.wait_for_line(&["access granted", "rule break-glass"]), &who);
    plane.files.run(&format!("explain shop {FLAGS}")).exits(0).says(&["expiresAt", FUTURE]);
    break_glass(&plane, "with-finalizer", FUTURE);
    wait_until("it is bound", || has_subjects(&plane, "with-finalizer"));
    plane.patch(&path("with-finalizer"), yaml("metadata: {finalizers: [example.com/keep]}"));

    // All has to be quiet before the time comes. A slow machine gets a longer lead.
    let mut lead = SignedDuration::from_secs(4);
    let until = loop {
        let until = Timestamp::now() + lead;
        for namespace in namespaces {
            break_glass(&plane, namespace, &until.to_string());
        }
        controller.settle(&plane);
        plane.annotate("with-problem", json!({"example.com/break-glass-why": null}));
        controller.settle(&plane);
        let are_bound = namespaces.iter().all(|namespace| has_subjects(&plane, namespace));
        if Timestamp::now() < until {
            assert!(are_bound);
            break until;
        }
        lead *= 2;
    };

    // From here on the test only reads.
    for namespace in namespaces {
        wait_until("the access has ended", || !has_subjects(&plane, namespace));
        assert!(Timestamp::now() >= until, "{namespace} lost it early");
    }
    wait_until("ana may not edit", || !may_edit());
    let expired = format!("expired at {until}");
    assert_mentions(&controller.wait_for_line(&["access revoked", "shop", &expired]), &who);
    plane.files.run(&format!("explain shop {FLAGS}")).exits(0).says(&[&expired]);
}

#[test]
fn an_expiry_waits_for_no_hold_and_no_policy_and_editing_the_record_gains_no_time() {
    let plane = Plane::start();
    let namespaces =
        ["ended", "prolonged", "stripped", "unreadable", "restored", "held", "failing"];
    for namespace in namespaces {
        plane.create_namespace(namespace, "");
        break_glass(&plane, namespace, FUTURE);
    }
    let bound = || Vec::from_iter(namespaces.into_iter().filter(|name| has_subjects(&plane, name)));
    let run_once = || plane.files.run(&format!("run --once {FLAGS}"));
    plane.files.write("policy.yaml", recipe().replace("spec:", "spec:\n  maxRemovals: 0"));
    run_once().exits(0);
    assert_eq!(bound(), namespaces);

    for namespace in ["ended", "prolonged", "stripped"] {
        break_glass(&plane, namespace, PAST);
    }
    set_recorded_time(&plane, "prolonged", "3000-01-01T00:00:00Z");
    plane.patch(&path("stripped"), with_record(Value::Null));
    set_recorded_time(&plane, "restored", PAST);
    for namespace in ["restored", "held"] {
        plane.annotate(namespace, json!({"example.com/break-glass-user": null}));
    }
    plane.files.run(&format!("plan {FLAGS}")).exits(1).says(&["- subjects", "User/oidc:ana"]);
    let outcome = run_once().exits(1).says(&["1 removal held"]);
    assert_eq!(bound(), ["unreadable", "held", "failing"]);
    assert_eq!(outcome.stderr.matches("access revoked").count(), 4, "{}", outcome.stderr);
    assert_eq!(outcome.stderr.matches(&format!("expired at {PAST}")).count(), 4);

    plane.files.write("policy.yaml", recipe());
    break_glass(&plane, "held", FUTURE);
    break_glass(&plane, "unreadable", "tomorrow");
    run_once().exits(1).says(&["\"tomorrow\" is not a time"]);
    assert_eq!(bound(), ["held", "failing"]);

    plane.files.write("crash.wasm", Wat { evaluate: "unreachable", ..Wat::default() }.component());
    let head = recipe().split("spec:").next().unwrap().to_owned();
    plane.files.write("policy.yaml", head + "spec: {module: ./crash.wasm}");
    set_recorded_time(&plane, "failing", PAST);
    run_once().exits(1).says(&["crashed"]);
    assert_eq!(bound(), ["held"]);

    check_that_the_chart_keeps_the_record_on(&plane, "held");
}

fn check_that_the_chart_keeps_the_record_on(plane: &Plane, namespace: &str) {
    let rules = "[{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, clusterroles], verbs: ['*']}]";
    plane.grant("tenant", Some(namespace), rules);
    install(plane, "allowedRoles: [ClusterRole/edit]");
    let tenant = Api::new(plane.server.clone(), "limited");
    let dry_run = format!("{}?dryRun=All", path(namespace));
    wait_until("a tenant may not take the record off", || {
        let (_, answer) = tenant.call(Method::PATCH, &dry_run, Some(&with_record(Value::Null)));
        answer.to_string().contains("a binding that expires keeps")
    });
    assert_eq!(name_of(&tenant.patch(&dry_run, yaml("metadata: {labels: {a: b}}"))), "break-glass");
}

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}";
const EVAL: &str = "eval --policy policy.yaml -f a.yaml -o json";

/// `expiry` is its `expiresAt` and a comma, or nothing.
fn entry(user: &str, expiry: &str) -> String {
    format!(
        "{{name: on-call, clusterRole: edit, {expiry} subjects: [{{kind: User, name: {user}}}]}}"
    )
}

fn with_entries(entries: &[String]) -> Workspace {
    let files = Workspace::new();
    files.write("a.yaml", NAMESPACE);
    files.policy(&format!("settings: {{rules: [{{bindings: [{}]}}]}}", entries.join(",")));
    files
}

#[test]
fn eval_has_the_clock_or_a_given_time_and_a_test_file_has_only_a_given_one() {
    let files = with_entries(&[entry("ana", "expiresAt: 2001-01-01T01:00:00+01:00,")]);
    let binding = yaml(&entry("ana", &format!("expiresAt: '{PAST}',")));
    let before = files.run(&format!("{EVAL} --now 2000-12-31T23:59:59Z")).exits(0).json();
    assert_eq!(before[0]["bindings"], json!([binding]));
    for now in [format!("--now {PAST}"), String::new()] {
        let after = files.run(&format!("{EVAL} {now}")).exits(0).json();
        assert_eq!(
            (&after[0]["bindings"], &after[0]["expired"]),
            (&Value::Null, &json!([binding]))
        );
    }
    files.run(&format!("{EVAL} --now 2001-01-01")).exits(2).says(&["--now", "with its zone"]);

    let case = |now: &str, bindings: &str| {
        format!("{{name: c, namespace: {{name: a}}, {now} expect: {{bindings: [{bindings}]}}}}")
    };
    let binding = binding.to_string();
    files.write("tests/no-time.yaml", format!("cases: [{}]", case("", &binding)));
    let cases = [case("", ""), case("now: 2000-01-01T00:00:00Z,", &binding)].join(",");
    files.write("tests/times.yaml", format!("now: {PAST}\ncases: [{cases}]"));
    files.run("policy test").exits(0).says(&["3 passed"]);
    files.write("tests/times.yaml", format!("cases: [{}]", case("", &entry("ana", ""))));
    files.run("policy test").exits(1).says(&["expiresAt", "1 passed, 1 failed"]);
    files.write("tests/times.yaml", format!("cases: [{}]", case("now: noon,", "")));
    files.run("policy test").exits(1).says(&["cases[0].now", "not a time"]);
}

#[test]
fn no_slip_in_a_time_gives_longer_access() {
    for time in ["2027-01-04", "2027-01-04T09:30:00", "2027-02-30T09:30:00Z", "''", "null"] {
        let files = with_entries(&[entry("ana", &format!("expiresAt: {time},"))]);
        files.run(EVAL).refuses(&["bindings[0].expiresAt"]);
    }

    let computed = with_entries(&[entry("ana", "expiresAt: '${namespace.name}',")]);
    let result = computed.run(EVAL).exits(0).json();
    assert_eq!(result[0]["bindings"], Value::Null);
    assert_mentions(&result[0]["problems"].to_string(), &["expiresAt", "is not a time"]);

    let (past, future) = (format!("expiresAt: {PAST},"), format!("expiresAt: {FUTURE},"));
    for [first, second] in [[&*past, &*future], [&future, &past], [&past, ""], ["", &past]] {
        let result = with_entries(&[entry("ana", first), entry("bo", second)]).run(EVAL).json();
        assert_eq!(result[0]["bindings"], Value::Null);
        assert_mentions(&result[0]["problems"].to_string(), &["on-call differ in expiresAt"]);
    }
}

#[test]
fn strict_lets_only_an_optional_rule_match_nothing() {
    let files = with_entries(&[]);
    files.write("policy.yaml", recipe());
    files.run(&format!("{EVAL} --strict")).exits(0);
    files.write("policy.yaml", recipe().replace("optional: true", "optional: false"));
    files.run(&format!("{EVAL} --strict")).exits(2).says(&["break-glass matches no namespace"]);
}
