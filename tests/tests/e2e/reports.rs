//! Whatever is in a name, each report is well-formed and shows the name as text.

use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Plane, Workspace};
use serde_json::{Value, json};

const NAME: &str = "::error::a\n::stop-commands::b\r\u{1b}[31m\u{7}\u{7f}\u{85}\u{9b}|```\n```<b>&]]>\"'%0A\
    \u{fffe}\u{ffff}\u{202e}\u{2028}\u{61c}😀";
/// The same without what a subject may not have.
const SUBJECT: &str = "|````<b>&]]>\"'%0A\u{fffe}\u{202e}\u{2028}";

/// As a YAML scalar.
fn quoted(text: &str) -> String {
    let escapes: String = text.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
    format!("\"{escapes}\"")
}

fn write_policy(files: &Workspace) {
    let name = quoted(NAME);
    let subject = quoted(SUBJECT);
    files.write(
        "policy.yaml",
        format!(
            "{{apiVersion: sakeeper.dev/v1alpha1, kind: ServiceAccountPolicy, metadata: {{name: {name}}}, spec: {{settings: {{rules: [
  {{name: {name}, accounts: [{{name: a, annotations: {{note: {name}}}}}],
   bindings: [{{name: b, clusterRole: edit, subjects: [{{kind: Group, name: {subject}}}, {{kind: User, name: {name}}}]}}]}},
  {{name: {subject}, match: {{selector: none}}, accounts: [{{name: c}}]}}]}}}}}}"
        ),
    );
}

#[track_caller]
fn assert_is_text(text: &str) {
    for c in NAME.chars().filter(|c| !c.is_ascii_graphic() && !"\n😀".contains(*c)) {
        assert!(!text.contains(c), "{c:?} in {text}");
    }
    assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
}

/// By CommonMark's rule, a block ends at the first line that is a fence at least as long as its own.
#[track_caller]
fn assert_names_are_in_code_blocks(markdown: &str) {
    let mut open = 0;
    for line in markdown.lines().map(str::trim) {
        let backticks = line.len() - line.trim_start_matches('`').len();
        if open == 0 {
            assert!(!line.contains("<b>"), "{markdown}");
            open = backticks;
        } else if backticks >= open && backticks == line.len() {
            open = 0;
        }
    }
    assert_eq!(open, 0, "{markdown}");
}

/// Runs the command in each format, and returns its JSON.
#[track_caller]
fn check_formats(files: &Workspace, command: &str) -> Value {
    let text = files.run(command).says(&["<b>"]);
    let markdown = files.run(&format!("{command} -o markdown"));
    let json = files.run(&format!("{command} -o json --log-format json"));
    for outcome in [&text, &markdown, &json] {
        assert_is_text(&outcome.stdout);
        assert_is_text(&outcome.stderr);
    }
    assert_names_are_in_code_blocks(&markdown.stdout);
    for line in json.stderr.lines() {
        serde_json::from_str::<Value>(line).unwrap();
    }
    json.json()
}

#[test]
fn eval_and_test_reports_are_well_formed() {
    let files = Workspace::new();
    write_policy(&files);
    let name = quoted(NAME);
    files.write(
        &format!("in/{NAME}.yaml"),
        format!("{{kind: Namespace, metadata: {{name: a}}, {name}: 1}}"),
    );
    let entries = check_formats(&files, "eval --policy . -f in --reasons");
    assert_eq!(entries[0]["accounts"][0]["annotations"]["note"], NAME);
    assert_eq!(entries[0]["bindings"][0]["subjects"][0]["name"], SUBJECT);
    files.write(&format!("in/{NAME}.yaml"), "[");
    assert_is_text(&files.run("eval -f in").exits(2).stderr);

    files.write(
        &format!("tests/{NAME}.yaml"),
        format!("cases:\n- name: {name}\n  namespace: {{name: a}}\n  expect: {{accounts: [], problems: [{name}]}}\n"),
    );
    files.write(&format!("tests/{NAME}2.yaml"), format!("{name}: 1"));
    let results = check_formats(&files, "policy test --junit junit.xml");
    assert_is_text(&files.read("junit.xml"));
    let script = "import json, sys, xml.etree.ElementTree as xml
print(json.dumps([case.get('name') for case in xml.parse(sys.stdin.buffer).iter('testcase')]))";
    let parsed =
        Outcome::of(tool("python3").args(["-c", script]), files.read("junit.xml").as_bytes());
    assert_eq!(parsed.exits(0).json(), json!([results[0]["name"], "cannot be run"]));

    files.run("policy test --update");
    files.run("policy test").says(&["1 passed, 1 failed"]);
}

#[test]
fn kubectl_reads_an_imported_policy_as_it_was_written() {
    let files = Workspace::new();
    for text in [NAME, "a\u{85}b", "\u{fffe}", "a\n::b\n", "1_000", "12:30", "0o7", "~", "=", "<<"]
    {
        let name = quoted(text);
        files.write("kyverno.yaml", format!(
            "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{{
  name: {name}, match: {{any: [{{resources: {{kinds: [Namespace]}}}}]}},
  generate: {{apiVersion: v1, kind: ServiceAccount, name: ci, namespace: '{{{{request.object.metadata.name}}}}'}}}}]}}}}"
        ));
        let imported = files.run("policy import kyverno.yaml --existing-namespaces serve").exits(0);
        assert_is_text(&imported.stderr);
        let arguments = ["label", "--local", "-o", "json", "-f", "-", "a=b"];
        let sent = Outcome::of(tool("kubectl").args(arguments), imported.stdout.as_bytes());
        let spec = sent.exits(0).json()["spec"].take();
        assert_eq!(spec["settings"]["policies"][0]["spec"]["rules"][0]["name"], text);
    }
}

#[test]
fn plan_and_explain_reports_are_well_formed() {
    let plane = Plane::start();
    write_policy(&plane.files);
    let flags = "--policy . --allow-role ClusterRole/edit --allow-subject Group/*";
    check_formats(&plane.files, &format!("plan {flags}"));
    check_formats(&plane.files, &format!("explain default {flags}"));
    plane
        .files
        .run(&format!("plan --strict {flags}"))
        .exits(2)
        .says(&["has an invisible character"]);
}
