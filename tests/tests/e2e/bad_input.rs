//! Every slip gets one clear message, and every harmless variation the same result.

use crate::scope::READ_NAMESPACES;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Outcome, Plane, Workspace, yaml};
use serde_json::json;

const EVAL: &str = "eval --policy policy.yaml -f in.yaml -o json";
const NAMESPACE: &str =
    "kind: Namespace\nmetadata:\n  name: a\n  labels: {ci: 'true'}\n  annotations: {note: é☃}\n";

fn workspace() -> Workspace {
    let files = Workspace::new();
    files.write("in.yaml", NAMESPACE);
    files
}

#[test]
fn a_bad_document_is_refused_with_the_file_the_field_and_the_fix() {
    let files = workspace();
    files.write("junk.wasm", "junk");
    let account = |fields: &str| format!("settings: {{rules: [{{accounts: [{{{fields}}}]}}]}}");
    for (spec, parts) in [
        ("prun: true".into(), &["spec.prun", "unknown field", "`prune`"][..]),
        ("prune: 'yes'".into(), &["spec.prune", "expected a boolean", "without quotes"]),
        ("maxRemovals: '5'".into(), &["spec.maxRemovals", "remove the quotes"]),
        ("settings: ".into(), &["spec.settings has no value"]),
        ("prune: true, prune: false".into(), &["duplicate", "prune", "line 4"]),
        ("module: bultin".into(), &["spec.module", "write builtin"]),
        ("module: 'oci://host/repo'".into(), &["spec.module", "REPO:TAG"]),
        ("module: ./none.wasm".into(), &["none.wasm", "correct the path"]),
        ("module: ./junk.wasm".into(), &["not a usable WebAssembly component", "policy build"]),
        ("settings: {scpe: {}}".into(), &["settings.scpe", "`scope`"]),
        ("settings: {scope: {selector: }}".into(), &["settings.scope.selector has no value"]),
        ("settings: {scope: {names: []}}".into(), &["settings.scope.names", "is empty"]),
        (
            "settings: {scope: {exclude: [Team-A]}}".into(),
            &["settings.scope.exclude[0]", "lower-case"],
        ),
        (
            "settings: {scope: {selector: 'a in b'}}".into(),
            &["settings.scope.selector", "parentheses"],
        ),
        (
            "settings: {scope: {selector: {matchLabel: {}}}}".into(),
            &["selector.matchLabel", "`matchLabels`"],
        ),
        (
            "settings: {scope: {selector: {matchLabels: {ci: true}}}}".into(),
            &["matchLabels.ci", "quotes"],
        ),
        (account("name: A"), &["rules[0].accounts[0].name", "lower-case"]),
        (account("name: a, secrets: [x]"), &["rules[0].accounts[0].secrets", "unknown field"]),
        (account("name: a, labels: {v: 1.10}"), &["accounts[0].labels.v", "quotes"]),
        (
            account("name: a, labels: {v: '${team}'}"),
            &["accounts[0].labels.v", "namespace.labels['key']"],
        ),
        (
            account("name: a, roleBindings: [{clusterrole: edit}]"),
            &["roleBindings[0]", "`clusterRole`"],
        ),
    ] as [(String, &[&str]); 21]
    {
        files.policy(&spec);
        files.run(EVAL).says(&["policy.yaml"]).refuses(parts);
    }
    for (text, part) in [
        (String::new(), "it is empty"),
        (NAMESPACE.into(), "write `kind: ServiceAccountPolicy`"),
        ("{apiVersion: kyverno.io/v1, kind: ClusterPolicy}".into(), "`sakeeper policy import`"),
        (document("").replace("v1alpha1", "v1"), "write `apiVersion: sakeeper.dev/v1alpha1`"),
        (document("").replace("spec: {}\n", ""), "missing field `spec`"),
        (format!("{0}---\n{0}", document("")), "2 documents"),
        ("a:\n\tb: [".into(), "line 2"),
        ("[".repeat(100_000), "not valid YAML"),
    ] {
        files.write("policy.yaml", text);
        files.run(EVAL).refuses(&["policy.yaml", part]);
    }
}

#[test]
fn ordinary_variations_of_a_file_read_the_same() {
    let files = workspace();
    let policy = "apiVersion: sakeeper.dev/v1alpha1\nkind: ServiceAccountPolicy\nspec:\n  settings:\n    rules:\n      \
        - match: {selector: {matchLabels: {ci: 'true'}}}\n        accounts:\n          - name: ci\n            \
        annotations:\n              note: \"${namespace.annotations['note']} ü\"\n";
    let ci = json!({"name": "ci", "annotations": {"note": "é☃ ü"}});
    let expected = json!([{"namespace": "a", "inScope": true, "accounts": [ci, {"name": "default"}], "problems": []}]);
    let variations: [fn(&str) -> Vec<u8>; 9] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("---\n{text}---\n# the end\n").into(),
        |text| text.replace('\n', " # ☃\n").into(),
        |text| text.trim_end().into(),
        |text| text.replace("{ci: 'true'}", "{<<: &shared {ci: &yes 'true'}, ci: *yes}").into(),
        |text| serde_json::to_string_pretty(&yaml(text)).unwrap().replace("  ", "\t").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (index, vary) in variations.iter().enumerate() {
        files.write("policy.yaml", vary(policy));
        files.write("in.yaml", vary(NAMESPACE));
        assert_eq!(files.run(EVAL).exits(0).json(), expected, "variation {index}");
    }
    files.write("in.yaml", b"kind: Namespace\nmetadata: {name: caf\xe9}");
    files.run(EVAL).refuses(&["in.yaml", "line 2 is not UTF-8"]);
    files.write("in.yaml", "kind: Namespace\nmetadata: {name: Café}");
    files.run(EVAL).refuses(&["in.yaml", "metadata.name", "lower-case"]);
}

#[test]
fn an_unquoted_label_keeps_its_spelling_or_is_refused() {
    let files = workspace();
    for word in [
        "true",
        "True",
        "007",
        "no",
        "on",
        "1.10",
        "1e3",
        "0x1F",
        "0o7",
        "1_000",
        "12",
        "2024-01-02",
        "00.5",
    ] {
        let kept = json!({"v": word, word: "key"});
        let labels = format!("{{v: {word}, {word}: key}}");
        let echo = "{v: \"${namespace.labels['v']}\", WORD: \"${namespace.labels['WORD']}\"}";
        for (in_policy, in_namespace) in [
            (labels.clone(), "{}"),
            (
                echo.replace("{v", "{'v'").replace(" WORD:", " 'WORD':").replace("WORD", word),
                &*labels,
            ),
        ] {
            files.policy(&format!(
                "settings: {{rules: [{{accounts: [{{name: a, labels: {in_policy}}}]}}]}}"
            ));
            files.write(
                "in.yaml",
                format!("kind: Namespace\nmetadata: {{name: a, labels: {in_namespace}}}"),
            );
            let outcome = files.run(EVAL);
            match outcome.code {
                Some(0) => assert_eq!(outcome.json()[0]["accounts"][0]["labels"], kept),
                _ => outcome.refuses(&["labels.v", "put it in quotes"]),
            }
        }
    }
}

#[test]
fn eval_reads_what_kubectl_prints_and_takes_its_accounts_as_existing() {
    let plane = Plane::start();
    plane.create_namespace("b", "");
    plane.create_account("b", "app", "");
    plane.files.policy("settings: {scope: {names: [b]}, rules: [{accounts: [{name: 'a*', imagePullSecrets: [{name: r}]}]}]}");
    let get = |what: &str, format: &str| {
        Outcome::of(plane.admin_tool("kubectl").args(["get", what, "-A", "-o", format]), b"")
            .exits(0)
            .stdout
    };
    for input in
        [get("ns,sa", "yaml"), get("sa,ns", "json"), get("ns", "json") + &get("sa", "json")]
    {
        let result = Outcome::of(
            &mut plane.files.command("eval --policy policy.yaml -o json"),
            input.as_bytes(),
        )
        .json();
        assert_eq!(
            result[0]["accounts"],
            yaml("[{name: app, imagePullSecrets: [r]}, {name: default}]")
        );
        assert_eq!(
            result[1],
            yaml("{namespace: default, inScope: false, accounts: [], problems: []}")
        );
    }
    Outcome::of(&mut plane.files.command("eval"), b"kind: Pod")
        .refuses(&["no Namespace, only Pod"]);
    Outcome::of(&mut plane.files.command("eval"), b"kind: Namespace\nmetadata: {}")
        .refuses(&["metadata.name is missing"]);
}

#[test]
fn trouble_at_start_gets_one_message_and_writes_nothing() {
    let plane = Plane::start();
    let files = &plane.files;
    files.policy("settings: {scope: {selector: 'a in'}}");
    files
        .run("run --policy policy.yaml --admin-address 127.0.0.1:0")
        .refuses(&["policy.yaml", "bad selector"]);
    files.run("run --once --namespace-selector a=*").refuses(&["bad selector"]);
    files.run("run --once --policy none.yaml").refuses(&["none.yaml", "cannot read it"]);
    files.run("run --kubeconfig none").refuses(&["kubeconfig none", "No such file"]);
    files.run("run --context none").refuses(&["context", "none"]);
    Outcome::of(files.command("run").env_remove("KUBECONFIG"), b"")
        .refuses(&[".kube/config", "--kubeconfig"]);

    let nowhere = format!("https://127.0.0.1:{}", free_port());
    plane.kubeconfig_for("lost", &nowhere, json!({}));
    files.run("run --once --kubeconfig lost.kubeconfig").refuses(&[
        &nowhere,
        "unreachable",
        "refused",
    ]);
    plane.kubeconfig("stranger");
    files.run("run --once --kubeconfig stranger.kubeconfig").refuses(&["rejected the credentials"]);

    plane.kubeconfig("limited");
    let limited = "run --kubeconfig limited.kubeconfig --admin-address 127.0.0.1:0";
    files.run(limited).refuses(&["cannot list namespaces", "grant"]);
    plane.grant(
        "read",
        None,
        &format!(
            "[{READ_NAMESPACES}, {{apiGroups: [''], resources: [serviceaccounts], verbs: [list]}}]"
        ),
    );
    files.run(limited).refuses(&["cannot watch serviceaccounts", "grant"]);
    assert!(plane.audit().iter().all(|call| call["verb"] != "create"));
    files
        .run(&format!("{limited} --once"))
        .exits(1)
        .says(&["cannot create serviceaccounts", "grant"]);
}
