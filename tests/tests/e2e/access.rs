//! `sakeeper access` shows what is in the cluster, and says what is amiss with it.

use crate::OWNERSHIP;
use crate::withdrawal::plane_with;
use jiff::Timestamp;
use sakeeper_tests::api::bindings;
use sakeeper_tests::process::Signal;
use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, assert_mentions, yaml};
use serde_json::{Value, json};

const GRANTS: &str = "--allow-role ClusterRole/edit --allow-subject Group/*";
const LONG_AGO: &str = "2001-01-01T00:00:00Z";
const TEAM: &str = r#"maxRemovals: 1, settings: {scope: {selector: team}, rules: [{name: team,
    bindings: [{name: team-edit, clusterRole: edit, labels: {tier: "${namespace.labels.?tier.orValue('a')}"},
      subjects: [{kind: Group, name: staff}, {kind: Group, name: "oidc:${namespace.labels.team}"}]}]}]}"#;

fn path(namespace: &str) -> String {
    format!("{}/team-edit", bindings(namespace))
}

fn edit_record(plane: &Plane, namespace: &str, edit: impl FnOnce(&mut Value)) {
    let binding = plane.get(&path(namespace)).unwrap();
    let record = binding["metadata"]["annotations"][OWNERSHIP].as_str().unwrap();
    let mut record = serde_json::from_str(record).unwrap();
    edit(&mut record);
    let annotations = json!({OWNERSHIP: record.to_string()});
    plane.patch(&path(namespace), json!({"metadata": {"annotations": annotations}}));
}

fn access(plane: &Plane, flags: &str) -> Value {
    plane.files.run(&format!("access -o json {flags}")).exits(0).json()
}

/// One field of each row.
fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn it_says_who_why_and_since_when_and_marks_what_should_not_be_there() {
    let plane = plane_with(&["a", "b", "c"]);
    let others = "{metadata: {name: theirs}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: x}]}";
    plane.create(&bindings("a"), yaml(others));
    plane.set_policy(TEAM);
    let started = Timestamp::now().as_second();
    let controller = plane.files.start(&format!("--policy-name test {GRANTS}"));
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");
    controller.settle(&plane);

    let rows = access(&plane, "-n a --subject Group/oidc:*");
    let since = rows[0]["since"].as_str().unwrap();
    let seconds = since.parse::<Timestamp>().unwrap().as_second();
    assert!((started..=Timestamp::now().as_second()).contains(&seconds), "{since}");
    let expected = json!([{
        "namespace": "a", "subject": "Group/oidc:a", "role": "ClusterRole/edit", "binding": "team-edit",
        "policy": "test", "reason": "rule team", "since": since, "expiresAt": null,
    }]);
    assert_eq!(rows, expected);
    assert_eq!(column(&access(&plane, "--subject staff"), "namespace"), json!(["a", "b", "c"]));
    assert_eq!(access(&plane, "--subject User/*"), json!([]));
    plane.files.run("access").exits(0).says(&["SINCE", "Group/oidc:c", "rule team"]);

    // The binding passes to another team, and only that one's time is new.
    edit_record(&plane, "a", |record| {
        record["since"] = json!({"Group/oidc:a": LONG_AGO, "Group/staff": LONG_AGO});
    });
    plane.label("a", "team: next");
    controller.wait_for_line(&["access revoked", "Group/oidc:a", "no policy wants it"]);
    controller.wait_for_line(&["access granted", "Group/oidc:next", "rule team"]);
    assert_eq!(controller.lines_with(&["access ", "Group/staff"]).len(), 3);
    let rows = access(&plane, "-n a");
    assert_eq!(column(&rows, "subject"), json!(["Group/oidc:next", "Group/staff"]));
    assert!(rows[0]["since"].as_str().unwrap() >= since);
    assert_eq!(rows[1]["since"], LONG_AGO);

    plane.label("b", "tier: ''");
    controller.settle(&plane);
    let kept = "kept by a problem";
    assert_eq!(column(&access(&plane, "-n b"), "note"), json!([kept, kept]));
    plane.label("b", "tier: null");

    plane.set_policy(&TEAM.replace("{kind: Group, name: staff},", ""));
    plane.wait_for_verdict("Held");
    let rows = access(&plane, "-n c");
    assert_eq!(column(&rows, "note"), json!([null, "removal is held"]));
    assert_eq!(column(&rows, "reason"), json!(["rule team", "rule team"]));
    plane.set_policy(TEAM);
    plane.wait_for_status(|status| status["conditions"][0]["status"] == "True");
    controller.stop(Signal::TERM);

    plane.label("a", "team: last");
    edit_record(&plane, "b", |record| record["expiresAt"] = LONG_AGO.into());
    edit_record(&plane, "c", |record| record["since"] = json!({}));
    let subjects = "subjects: [{kind: Group, name: staff}, {kind: User, name: intruder}]";
    let created = plane.patch(&path("c"), yaml(subjects))["metadata"]["creationTimestamp"].take();
    let rows = access(&plane, "");
    let notes =
        json!(["removal is due", null, "expired", "expired", null, "added by someone else"]);
    assert_eq!(column(&rows, "note"), notes);
    assert_eq!((&rows[4]["since"], &rows[5]["since"]), (&created, &Value::Null));

    let rules =
        "[{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list]}]";
    plane.grant("auditor", Some("b"), rules);
    let as_auditor = format!("access -o json --kubeconfig {}", plane.kubeconfig("limited"));
    let outcome = plane.files.run(&format!("{as_auditor} -n b")).exits(0).says(&["may be missing"]);
    assert_eq!(column(&outcome.json(), "note"), json!(["expired", "expired"]));
    plane.files.run(&as_auditor).exits(2).says(&["rolebindings"]);
}

#[test]
fn any_text_in_a_name_gives_a_well_formed_report() {
    let plane = plane_with(&["a"]);
    plane.files.policy(
        r#"settings: {scope: {selector: team}, rules: [{name: '<b>',
        accounts: [{name: ci, roleBindings: [{clusterRole: edit}]}],
        bindings: [{name: '=1+1', clusterRole: edit, subjects: [{kind: Group, name: 'a,"b";=c|d'}]}]}]}"#,
    );
    let flags = format!("--policy policy.yaml {GRANTS}");
    plane.files.run(&format!("run --once {flags}")).exits(0);
    let path = format!("{}/=1+1", bindings("a"));
    let mut subjects = plane.get(&path).unwrap()["subjects"].take();
    subjects.as_array_mut().unwrap().push(json!({"kind": "User", "name": "x\n::error::\u{1b}[2J"}));
    plane.patch(&path, json!({"subjects": subjects}));

    let report = |format: &str| plane.files.run(&format!("access {flags} -o {format}")).exits(0);
    let read_csv = "import csv, json, sys; json.dump(list(csv.DictReader(sys.stdin, strict=True)), sys.stdout)";
    let csv = report("csv").stdout;
    let rows = Outcome::of(tool("python3").args(["-c", read_csv]), csv.as_bytes()).exits(0).json();
    let subjects = [r#"Group/a,"b";=c|d"#, "ServiceAccount/a/ci", r"User/x\n::error::\u{1b}[2J"];
    assert_eq!(column(&rows, "subject"), json!(subjects));
    assert_eq!(column(&rows, "binding"), json!(["'=1+1", "sakeeper:ci:clusterrole:edit", "'=1+1"]));
    assert_eq!(column(&rows, "reason"), json!(["rule <b>", "rule <b>", ""]));
    assert_eq!(report("json").json()[2]["subject"], "User/x\n::error::\u{1b}[2J");

    let markdown = report("markdown").stdout;
    assert_mentions(&markdown, &[r"=c\|d", r"rule \<b\>"]);
    let borders = |line: &str| line.replace(r"\|", "").matches('|').count();
    assert_eq!(Vec::from_iter(markdown.lines().map(borders)), [10; 5]);
    let table = report("text").stdout;
    assert_eq!((table.lines().count(), table.contains('\u{1b}')), (4, false));

    plane.files.run("access").exits(0).says(&["from files", "--policy", "ServiceAccount/a/ci"]);
}
