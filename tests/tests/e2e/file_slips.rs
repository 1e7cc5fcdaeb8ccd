//! A slip in a file is never silent: what `eval` passes over, unquoted words, and odd subjects.

use sakeeper_tests::tools::tool;
use sakeeper_tests::{Outcome, Workspace, assert_mentions, yaml};
use serde_json::{Value, json};

const GOOD: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: good}}";
const EVAL: &str = "eval --policy policy.yaml -f in -o json";

fn workspace() -> Workspace {
    let files = Workspace::new();
    files.policy("");
    files.write("in/good.yaml", GOOD);
    files
}

fn namespaces(outcome: &Outcome) -> Vec<String> {
    let entries = outcome.json();
    let entries = entries.as_array().unwrap().iter();
    entries.map(|entry| entry["namespace"].as_str().unwrap().to_owned()).collect()
}

/// It is a warning, and with `--strict` an error.
#[track_caller]
fn warns(files: &Workspace, parts: &[&str]) -> Outcome {
    assert_mentions(&files.run(&format!("{EVAL} --strict")).exits(2).stderr, parts);
    let outcome = files.run(EVAL).exits(0);
    assert_mentions(&outcome.stderr, parts);
    outcome
}

#[track_caller]
fn is_clean(files: &Workspace) -> Value {
    let outcome = files.run(&format!("{EVAL} --strict")).exits(0);
    assert!(!outcome.stderr.contains("WARN"), "{}", outcome.stderr);
    outcome.json()
}

#[test]
fn what_looks_meant_as_a_namespace_and_is_passed_over_is_reported() {
    let files = workspace();
    let typed = |version: &str, kind: &str| {
        format!("{{apiVersion: {version}, kind: '{kind}', metadata: {{name: a}}}}")
    };
    let list = |version: &str, kind: &str, item: &str| {
        format!("{{apiVersion: {version}, kind: {kind}, items: [{item}]}}")
    };
    let mut slips = Vec::new();
    for version in ["v2", "V1", "core/v1", "apps/v1", "example.com/v1", "1", "''", "'v1 '"] {
        slips.push((typed(version, "Namespace"), "write `apiVersion: v1`"));
    }
    for kind in ["namespace", "Namespaces", "NameSpace", "Namepsace", "ns", "Namespace\u{200b}"] {
        slips.push((typed("v1", kind), "write `kind: Namespace`"));
    }
    slips.extend([
        (typed("v1", "Ｎａｍｅｓｐａｃｅ"), "retype it"),
        (typed("v1", "Serviceaccount"), "write `kind: ServiceAccount`"),
        (typed("rbac.authorization.k8s.io/v1", "ServiceAccount"), "write `apiVersion: v1`"),
        (list("v1", "List", &typed("v2", "Namespace")), "items[0].apiVersion is \"v2\""),
        (list("v2", "NamespaceList", "{metadata: {name: a}}"), "items[0].apiVersion is \"v2\""),
        (list("v1", "List", GOOD).replace("items", "Items"), "write `items`"),
        ("{apiVersion: v1, metadata: {name: a}}".into(), "kind is missing"),
        ("{apiVersion: v1, kind: Namespace, name: a}".into(), "metadata.name is missing"),
    ]);
    for (manifest, fix) in slips {
        files.write("in/x.yaml", &manifest);
        assert_eq!(namespaces(&warns(&files, &["in/x.yaml: ", fix])), ["good"], "{manifest}");
    }
}

#[test]
fn a_namespace_that_is_read_in_part_or_twice_is_reported() {
    let files = workspace();
    let with = |rest: &str| format!("{{apiVersion: v1, kind: Namespace, metadata: {rest}}}");
    for (manifest, message) in [
        ("{kind: Namespace, metadata: {name: a}}".into(), "apiVersion is missing"),
        (with("{name: a, lables: {a: b}}"), "metadata.lables is an unknown field"),
        (with("{name: a, Annotations: {a: b}}"), "write `annotations`"),
        (with("{name: a, labels: null, team: web}"), "metadata.team is an unknown field"),
        (with("{name: a}, labels: {a: b}"), "move it to metadata.labels"),
        (with("{name: a}, spec: {labels: {a: b}}"), "spec.labels is an unknown field"),
        (with("{name: a, labels: {env: 'prod '}}"), "\"prod \" is not a valid value"),
        (with("{name: a, labels: {frozen: yes}}"), "labels.frozen: kubectl reads an unquoted yes"),
        (with("{name: a, labels: {on: call}}"), "kubectl renames an unquoted key on to true"),
        (GOOD.into(), "Namespace good is given twice, first in in/good.yaml"),
    ] {
        files.write("in/x.yaml", &manifest);
        assert_eq!(namespaces(&warns(&files, &["in/x.yaml: ", message])).len(), 2, "{manifest}");
    }
}

#[test]
fn a_namespace_in_a_file_that_is_skipped_is_reported() {
    let template = "apiVersion: v1\nkind: Namespace\n{% if a %}\nmetadata: {{ a }}: b\n";
    for (name, text) in [
        ("a.YAML", GOOD),
        ("a.yaml.txt", GOOD),
        ("a", GOOD),
        (".a.yaml", GOOD),
        ("a.yaml.j2", template),
    ] {
        let files = workspace();
        files.write(&format!("in/{name}"), text);
        warns(&files, &[&format!("in/{name}: it has a Namespace"), "rename it"]);
    }
}

#[test]
fn other_groups_objects_and_other_files_pass_a_strict_check() {
    let files = workspace();
    files.write("in/README.md", "Add one:\n\n```yaml\napiVersion: v1\nkind: Namespace\n```\n");
    files.write(
        "in/x.yaml",
        "{apiVersion: servicebus.azure.com/v1api20211101, kind: Namespace, metadata: {name: good}, spec: {location: westus}}
---
{apiVersion: iam.gcp.upbound.io/v1beta1, kind: ServiceAccount, metadata: {name: x, namespace: good}, spec: {forProvider: {}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: yes}
---
{apiVersion: v1, kind: NamespaceList, items: [{metadata: {name: b}}]}",
    );
    files.policy("settings: {rules: [{accounts: [{name: '*', labels: {a: b}}]}]}");
    let outcome = files.run(&format!("{EVAL} --strict")).exits(0);
    assert_eq!(namespaces(&outcome), ["good", "b"]);
    assert_eq!(outcome.json()[0]["accounts"], yaml("[{name: default, labels: {a: b}}]"));
    outcome.says(&["passing over objects of kind Namespace of servicebus.azure.com"]);
}

#[test]
fn where_a_boolean_belongs_it_is_read_as_kubectl_reads_it() {
    let files = workspace();
    for (words, value) in [("y Y yes Yes YES on On ON", true), ("n N no No NO off Off OFF", false)]
    {
        for word in words.split(' ') {
            let automount = format!("automountServiceAccountToken: {word}");
            let account = format!("{{name: a, {automount}}}");
            files.policy(&format!(
                "prune: &word {word}, settings: {{ensureDefault: *word, rules: [{{accounts: [{account}]}}]}}"
            ));
            files.write("in/sa.yaml", format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: b, namespace: good}}, {automount}}}"));
            let accounts = is_clean(&files)[0]["accounts"].take();
            assert_eq!(accounts[0], json!({"name": "a", "automountServiceAccountToken": value}));
            assert_eq!(accounts[1].is_object(), value, "{word}");
        }
    }
    files.write("tests/a.yaml", "cases: [{name: no, namespace: {name: on, labels: {a: no}}, settings: {ensureDefault: off}, expect: {inScope: yes, accounts: []}}]");
    assert_eq!(files.run("policy test").exits(0).says(&["a.yaml: no"]).stderr, "");
    for word in ["'yes'", "yEs", "!!str yes"] {
        files.policy(&format!("prune: {word}"));
        files.run(EVAL).refuses(&["spec.prune", "expected a boolean"]);
    }
}

#[test]
fn text_stays_text_and_a_word_in_a_modules_own_settings_is_named() {
    let files = workspace();
    files.policy("settings: {rules: [{accounts: [{name: on, labels: {prune: no}}]}]}");
    let outcome =
        warns(&files, &["policy.yaml: spec.settings.rules[0].accounts[0].name", "write 'no'"]);
    assert_eq!(outcome.json()[0]["accounts"][1], json!({"name": "on", "labels": {"prune": "no"}}));
    files.policy("settings: {rules: [{accounts: [{name: 'on', labels: {'y': 'no'}}]}]}");
    is_clean(&files);

    files.policy("settings: {rules: no}");
    files
        .run(EVAL)
        .exits(2)
        .says(&["spec.settings.rules: an unquoted no is read as false", "`false`"]);
}

#[test]
fn a_kyverno_file_is_imported_as_kubectl_would_read_it() {
    let files = workspace();
    files.write(
        "kyverno.yaml",
        r#"{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {background: no, rules: [{
  name: r, match: {any: [{resources: {kinds: [Namespace]}}]},
  generate: {apiVersion: v1, kind: ServiceAccount, name: ci, namespace: "{{request.object.metadata.name}}",
    synchronize: yes, generateExisting: On,
    data: {automountServiceAccountToken: no, metadata: {labels: {country: no, 'on': 'y'}}}}}]}}"#,
    );
    let imported =
        files.run("policy import kyverno.yaml").exits(0).says(&["labels.country"]).stdout;
    let path = files.write("policy.yaml", &imported);
    let expected = json!({"name": "ci", "automountServiceAccountToken": false, "labels": {"country": "no", "on": "y"}});
    assert_eq!(is_clean(&files)[0]["accounts"][0], expected);

    let arguments = ["label", "--local", "-o", "json", "-f", &path, "a=b"];
    let sent = Outcome::of(tool("kubectl").args(arguments), b"").exits(0).json();
    let generate = &sent["spec"]["settings"]["policies"][0]["spec"]["rules"][0]["generate"];
    assert_eq!(generate["synchronize"], true);
    assert_eq!(generate["data"]["metadata"]["labels"], expected["labels"]);
}

fn bind_group(files: &Workspace, name: &str) {
    let subject = json!({"kind": "Group", "name": name});
    files.policy(&format!(
        "settings: {{rules: [{{bindings: [{{name: b, clusterRole: edit, subjects: [{subject}]}}]}}]}}"
    ));
}

#[test]
fn a_subject_with_a_stray_character_is_reported_and_shown_escaped() {
    let files = workspace();
    for (name, shown) in [
        ("oidc:web ", "\"Group/oidc:web \""),
        (" oidc:web", "\"Group/ oidc:web\""),
        ("oidc: web", "a space after its prefix"),
        ("oidc:web\n", "oidc:web\\n"),
        ("oidc:w\u{200b}eb", "w<zero-width space U+200B>eb"),
        ("oidc:web\u{a0}", "U+00A0"),
        ("oidc:\u{202e}web", "\\u{202e}"),
        ("oidc:web\u{feff}", "U+FEFF"),
        ("oidc:web\u{e0041}", "U+E0041"),
        ("oidc:", "is only a prefix"),
    ] {
        bind_group(&files, name);
        warns(&files, &[shown]);
    }
    for name in ["Domain Admins", "oidc:équipe", "CN=a, OU=b"] {
        bind_group(&files, name);
        is_clean(&files);
    }
}

#[test]
fn a_subject_that_is_only_its_grants_prefix_needs_an_exact_grant() {
    let files = workspace();
    bind_group(&files, "oidc:");
    let eval = format!("{EVAL} --strict --allow-subject Group/oidc:*");
    let refused =
        files.run(&eval).exits(2).says(&["Flux", "--allow-subject Group/oidc: to permit"]);
    assert_eq!(refused.json()[0]["bindings"], Value::Null);
    let allowed = files.run(&format!("{eval} --allow-subject Group/oidc:")).exits(0).json();
    assert_eq!(allowed[0]["bindings"][0]["subjects"][0]["name"], "oidc:");
}
