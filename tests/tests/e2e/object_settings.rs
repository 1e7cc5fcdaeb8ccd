//! `objects`, `configMaps` and the options of copies in the built-in, in the real runtime.

use crate::expressions::{eval, run};
use sakeeper_tests::api::name_of;
use sakeeper_tests::guests::puppet;
use sakeeper_tests::{Plane, Workspace, assert_mentions, yaml};
use serde_json::{Value, json};

const CONFIG_MAP: &str = "apiVersion: v1, kind: ConfigMap";

/// A rule with one ConfigMap, named `c`.
fn with_fields(fields: &str) -> String {
    format!("{{objects: [{{{CONFIG_MAP}, metadata: {{name: c}}, {fields}}}]}}")
}

fn fuel(entry: &Value) -> u64 {
    entry["stats"]["fuel"].as_u64().unwrap()
}

#[test]
fn a_single_expression_keeps_its_type_and_a_tenants_text_stays_text() {
    let rules = r#"{objects: [{apiVersion: example.com/v1, kind: Widget, ifNotPresent: true,
        forEach: "namespace.labels.apps.split('.')", when: "item != 'skip'",
        metadata: {name: 'w-${item}', labels: {app: '${item}'}},
        spec: {port: '${int(namespace.labels.port)}', text: '${namespace.labels.port}', size: '${2 * 4}Gi',
          isWeb: "${item == 'web'}", list: ['${[item]}', 1.5, false, '', {}], map: '${{item: 1}}',
          note: '${namespace.annotations.note}', '$${key}': 'echo "$${HOME}" $USER'}}]}"#;
    let note = "\", \"admin\": \"${namespace.name}\\\n";
    let metadata =
        json!({"labels": {"apps": "web.skip", "port": "80"}, "annotations": {"note": note}});
    let entry = eval(rules, metadata, vec![]);
    let expected = json!([{
        "apiVersion": "example.com/v1", "kind": "Widget", "ifNotPresent": true,
        "metadata": {"name": "w-web", "labels": {"app": "web"}},
        "spec": {
            "port": 80, "text": "80", "size": "8Gi", "isWeb": true, "map": {"web": 1},
            "list": [["web"], 1.5, false, "", {}], "note": note, "${key}": "echo \"${HOME}\" $USER",
        },
    }]);
    assert_eq!(entry["objects"], expected);
}

#[test]
fn copies_take_keys_and_metadata() {
    let options = "keys: [ca.crt, '${namespace.name}.crt'], labels: {use: ca}, copyMetadata: true";
    let rules = format!(
        "{{secrets: [{{from: infra/plain}}, {{from: infra/tls, name: trust, {options}}}],
          configMaps: [{{from: infra/ca, annotations: {{a: b}}, ifNotPresent: true}}]}}"
    );
    let entry = eval(&rules, json!({}), vec![]);
    let secrets = "[{name: plain, from: infra/plain},
        {name: trust, from: infra/tls, keys: [a.crt, ca.crt], labels: {use: ca}, copyMetadata: true}]";
    assert_eq!(entry["secrets"], yaml(secrets));
    let config_maps = "[{name: ca, from: infra/ca, annotations: {a: b}, ifNotPresent: true}]";
    assert_eq!(entry["configMaps"], yaml(config_maps));
}

#[test]
fn of_two_objects_with_one_name_labels_are_joined_only_if_the_fields_are_the_same() {
    let rule = |label: &str, data: &str| {
        let metadata = format!("metadata: {{name: c, labels: {{{label}: x}}}}");
        format!("{{objects: [{{{CONFIG_MAP}, {metadata}, data: {{{data}}}}}]}}")
    };
    let quota = "{objects: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: c}}]}";
    for (data, labels) in [("a: x", "{first: x, second: x}"), ("b: x", "{second: x}")] {
        let rules = format!("{}, {quota}, {}", rule("first", "a: x"), rule("second", data));
        let objects = eval(&rules, json!({}), vec![])["objects"].take();
        assert_eq!(objects[0]["metadata"]["labels"], yaml(labels));
        assert_eq!(objects[0]["data"], yaml(data));
        assert_eq!(objects[1]["kind"], "ResourceQuota");
    }
}

#[test]
fn a_manifest_or_a_copy_that_can_never_work_is_refused_by_its_field() {
    let refuses = |rule: &str, parts: &[&str]| run(rule, json!({}), vec![], "").refuses(parts);
    for (fields, parts) in [
        ("status: {}", ["rules[0].objects[0].status:", "remove it"]),
        ("foreach: '[1]'", ["objects[0].foreach:", "spelt forEach"]),
        ("ifNotPresent: maybe", ["objects[0].ifNotPresent:", "boolean"]),
        ("data: {run: 'cd ${HOME}'}", ["objects[0].data.run:", "write $${"]),
        ("data: {run: 'nc ${PORT:-80}'}", ["objects[0].data.run:", "write $${"]),
        ("data: {run: 'echo ${1}'}", ["objects[0].data.run:", "write $${"]),
        ("data: {run: 'a ${b'}", ["objects[0].data.run:", "never closed"]),
        ("data: {'${namespace.name}': a}", ["objects[0].data.${namespace.name}:", "whole map"]),
        (
            "spec: [{a: '${namespace.labels.?a}'}]",
            ["objects[0].spec[0].a:", "add .orValue('none')"],
        ),
        ("spec: '${{1: 2}}'", ["objects[0].spec:", "text for keys"]),
        ("spec: 'a${[1]}'", ["objects[0].spec:", "not text"]),
        ("spec: '${item}'", ["objects[0].spec:", "add a forEach"]),
        ("spec: '${account.name}'", ["objects[0].spec:", "cannot read `account`"]),
    ] {
        refuses(&with_fields(fields), &parts);
    }
    let valid = with_fields("data: {}");
    for (right, wrong, parts) in [
        ("name: c", "name: c, namespace: a", ["objects[0].metadata.namespace:", "remove it"]),
        ("name: c", "name: c, uid: a", ["objects[0].metadata.uid:", "unknown field"]),
        ("name: c", "name: c, labels: {a: '!'}", ["objects[0].metadata.labels.a:", "not a valid"]),
        ("name: c", "name: C", ["objects[0].metadata.name:", "not a valid name"]),
        ("name: c", "", ["objects[0].metadata:", "missing field `name`"]),
        ("kind: ConfigMap,", "", ["objects[0]:", "missing field `kind`"]),
        ("apiVersion: v1,", "", ["objects[0]:", "missing field `apiVersion`"]),
        ("v1", "sakeeper.dev/v1alpha1", ["objects[0].apiVersion:", "own kinds"]),
    ] {
        refuses(&valid.replace(right, wrong), &parts);
    }
    refuses("{secrets: [{from: a/b, keys: []}]}", &["secrets[0].keys: it is empty"]);
    refuses("{secrets: [{from: a/b, ifNotPresent: true}]}", &["secrets[0].ifNotPresent:"]);
    refuses("{configMaps: [{from: a/b, keys: [a/b]}]}", &["configMaps[0].keys[0]:", "valid key"]);
    refuses("{configMaps: [{from: b}]}", &["configMaps[0].from:", "NAMESPACE/NAME"]);
}

#[test]
fn what_another_guest_gets_wrong_costs_only_that_object() {
    let objects = format!(
        "{{{CONFIG_MAP}, name: fine}}, {{{CONFIG_MAP}, name: broken, rawFields: {{data: '{{'}}}},
        {{{CONFIG_MAP}, name: elsewhere, fields: {{metadata: {{namespace: b}}}}}},
        {{apiVersion: sakeeper.dev/v1alpha1, kind: SecretCopy, name: s, fields: {{form: a/b}}}}"
    );
    let files = Workspace::new();
    files.policy(&format!("module: {}, settings: {{objects: [{objects}]}}", puppet()));
    files.write("in.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}");
    let entry = files.run("eval --policy policy.yaml -f in.yaml -o json").json()[0].take();
    assert_eq!(entry["objects"], yaml(&format!("[{{{CONFIG_MAP}, metadata: {{name: fine}}}}]")));
    let refusals = [
        "ConfigMap broken is refused: its fields are not a JSON object",
        "ConfigMap elsewhere is refused: its metadata may have only",
        "SecretCopy s is refused: unknown field `form`",
    ];
    assert_mentions(&entry["problems"].to_string(), &refusals);
}

#[test]
fn a_constant_manifest_takes_little_fuel_and_a_tenants_text_costs_only_its_entry() {
    let with_keys = |count: usize| {
        let data: Value = (0..count).map(|n| (format!("key-{n}"), "value")).collect();
        fuel(&eval(&with_fields(&format!("data: {data}")), json!({}), vec![]))
    };
    let per_key = (with_keys(1001) - with_keys(1)) / 1000;
    assert!(per_key < 200, "{per_key}");

    // JSON takes six bytes for each of these.
    let metadata = json!({"annotations": {"t": "\u{1}".repeat(250_000)}});
    for value in ["T", "[T, T, T, T]", "T.split('')", "{T: T}"] {
        let value = value.replace('T', "namespace.annotations.t");
        let costly = with_fields(&format!(r#"data: {{a: "${{{value}}}"}}"#));
        let fine = with_fields("data: {}").replace("name: c", "name: fine");
        let entry = eval(
            &format!("{}, {fine}", [costly.as_str(); 12].join(", ")),
            metadata.clone(),
            vec![],
        );
        assert_eq!(entry["objects"].as_array().unwrap().len(), 1, "{value}");
        assert_eq!(name_of(&entry["objects"][0]), "fine");
        assert_mentions(&entry["problems"].to_string(), &["skipped ConfigMap c: it "]);
        assert!(fuel(&entry) < entry["stats"]["maxFuel"].as_u64().unwrap() * 6 / 10, "{value}");
    }
}

#[test]
fn a_problem_keeps_its_object_as_it_is_and_keeps_no_copy() {
    let plane = Plane::start();
    plane.create_namespace("a", "team: web");
    plane.create_registry_secret();
    let source = yaml("{metadata: {name: ca}, data: {a: b}}");
    plane.create("/api/v1/namespaces/infra/configmaps", source);
    let team = "{team: '${namespace.labels.team}'}";
    let rules = format!(
        "{{objects: [{{{CONFIG_MAP}, metadata: {{name: field}}, data: {team}}},
            {{{CONFIG_MAP}, metadata: {{name: 'name-${{namespace.labels.team}}'}}}},
            {{{CONFIG_MAP}, metadata: {{name: unwanted}}, when: has(namespace.labels.team)}}],
          configMaps: [{{from: infra/ca, labels: {team}}}],
          secrets: [{{from: infra/registry, labels: {team}}}]}},
        {{when: \"namespace.labels.team != ''\", objects: [{{{CONFIG_MAP}, metadata: {{name: rule}}}}]}}"
    );
    plane.files.policy(&format!("settings: {{scope: {{names: [a]}}, rules: [{rules}]}}"));
    let command = "run --once --policy policy.yaml --allow-resource configmaps \
        --allow-configmap infra/ca --allow-secret infra/registry";
    let config_maps = || plane.list("/api/v1/namespaces/a/configmaps");
    let names = || config_maps().iter().map(name_of).collect::<Vec<_>>();

    plane.files.run(command).exits(0);
    assert_eq!(names(), ["ca", "field", "name-web", "rule", "unwanted"]);
    assert!(plane.secret("a", "registry").is_some());

    plane.label("a", "team: null");
    plane.files.run(command).exits(1).says(&["skipped ConfigMap field", "(in data.team, line 1"]);
    assert_eq!(names(), ["field", "name-web", "rule"]);
    assert_eq!(config_maps()[0]["data"]["team"], "web");
    assert!(plane.secret("a", "registry").is_none());
}
