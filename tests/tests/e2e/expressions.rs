//! `when`, `forEach`, `match` and `${…}` in the built-in, and its limits, in the real runtime.

use sakeeper_tests::{Outcome, Workspace, assert_mentions, yaml};
use serde_json::{Value, json};

pub fn run(rules: &str, metadata: Value, accounts: Vec<Value>, flags: &str) -> Outcome {
    let files = Workspace::new();
    files.policy(&format!("settings: {{ensureDefault: false, rules: [{rules}]}}"));
    let mut items = vec![json!({"kind": "Namespace", "metadata": metadata})];
    items[0]["metadata"]["name"] = "a".into();
    for mut metadata in accounts {
        metadata["namespace"] = "a".into();
        items.push(json!({"kind": "ServiceAccount", "metadata": metadata}));
    }
    files.write("in.json", json!({"kind": "List", "items": items}).to_string());
    files.run(&format!("eval --policy . -f in.json -o json --stats {flags}"))
}

#[track_caller]
pub fn eval(rules: &str, metadata: Value, accounts: Vec<Value>) -> Value {
    let outcome = run(rules, metadata, accounts, "");
    let entry = outcome.json()[0].take();
    assert_eq!((&entry["error"], outcome.code), (&Value::Null, Some(0)), "{rules}");
    entry
}

fn names(entry: &Value, list: &str) -> Vec<String> {
    let all = entry[list].as_array().into_iter().flatten();
    all.map(|object| object["name"].as_str().unwrap().to_owned()).collect()
}

const APPS: &str =
    r#"forEach: "namespace.annotations[?'apps'].orValue('').split(',').filter(a, a != '')""#;

#[test]
fn a_loop_skips_only_the_items_that_fail_and_a_tenants_text_stays_text() {
    let rules = format!(
        "{{name: apps, accounts: [{{{APPS}, when: \"item != 'skip'\", name: '${{item.trim().lowerAscii()}}', labels: {{app: '${{account.name}}'}}}}]}}"
    );
    let apps = json!({"annotations": {"apps": " Web,db,,skip,*,${namespace.name}, ,web"}});
    let entry = eval(&rules, apps, vec![json!({"name": "theirs"})]);
    assert_eq!(
        entry["accounts"],
        yaml("[{name: db, labels: {app: db}}, {name: web, labels: {app: web}}]")
    );
    assert_eq!(entry["problems"].as_array().unwrap().len(), 3);
    assert_mentions(
        &entry["problems"].to_string(),
        &[
            r#"\"*\" is not a valid name"#,
            r#"\"${namespace.name}\" is not a valid name"#,
            "rule apps skipped account ${item.trim().lowerAscii()}: ${item.trim().lowerAscii()} is empty (in name, line 1, column 15)",
        ],
    );
    assert_eq!(eval(&rules, json!({}), vec![])["problems"], json!([]));
}

#[test]
fn an_entry_chooses_accounts_by_name_label_and_annotation() {
    let rules = "{accounts: [{name: '*', match: {selector: app, exclude: ['build*']}, when: \"!('out' in account.annotations)\", imagePullSecrets: [r]},
        {name: made, labels: {app: x}}, {name: bare}]}";
    let accounts =
        "[{name: web.1, labels: {app: x}}, {name: builder, labels: {app: x}}, {name: plain},
        {name: opted, labels: {app: x}, annotations: {out: ''}}]";
    let entry = eval(rules, json!({}), yaml(accounts).as_array().unwrap().clone());
    let expected = "[{name: bare}, {name: made, labels: {app: x}, imagePullSecrets: [r]}, {name: web.1, imagePullSecrets: [r]}]";
    assert_eq!(entry["accounts"], yaml(expected));
}

#[test]
fn of_two_bindings_with_one_name_subjects_are_joined_only_if_the_role_is_the_same() {
    let binding = |role, user| {
        format!("{{name: b, clusterRole: {role}, subjects: [{{kind: User, name: {user}}}]}}")
    };
    for (second, expected) in [
        ("view", "[{kind: User, name: ada}, {kind: User, name: bob}]"),
        ("edit", "[{kind: User, name: bob}]"),
    ] {
        let rules =
            format!("{{bindings: [{}, {}]}}", binding("view", "ada"), binding(second, "bob"));
        let found = eval(&rules, json!({}), vec![])["bindings"][0].take();
        assert_eq!((&found["clusterRole"], &found["subjects"]), (&json!(second), &yaml(expected)));
    }
}

#[test]
fn settings_that_can_never_work_are_refused_by_rule_field_and_position() {
    let user = "subjects: [{kind: User, name: u}]";
    for (rule, parts) in [
        ("when: 'namespace.name ==', accounts: []".to_owned(), ["rules[0].when: Syntax error", "(rule r, line 1, column 18)"]),
        ("accounts: [{name: a, labels: {k: 'x-${nope}'}}]".to_owned(), ["accounts[0].labels.k: unknown variable", "column 5"]),
        ("accounts: [{name: a}, {name: '${item}'}]".to_owned(), ["accounts[1].name:", "add a forEach"]),
        ("accounts: [{name: '${account.name}'}]".to_owned(), ["accounts[0].name:", "cannot read `account`"]),
        ("accounts: [{name: '*', match: {exclude: [Builder]}}]".to_owned(), ["accounts[0].match:", "not a valid name"]),
        ("accounts: [{name: a, when: true}]".to_owned(), ["accounts[0].when:", "put it in quotes"]),
        ("bindings: [{name: b, role: r, subjects: [{kind: User, name: '${namespace.name.lower()}'}]}]".to_owned(), ["bindings[0].subjects[0].name: unknown function", "column 18"]),
        (format!("bindings: [{{name: b, {user}}}]"), ["bindings[0].clusterRole:", "exactly one"]),
        (format!("bindings: [{{name: 'sakeeper:b', role: r, {user}}}]"), ["bindings[0].name:", "not a valid name"]),
        ("bindings: [{name: b, role: r, subjects: [{kind: Team, name: t}]}]".to_owned(), ["subjects[0].kind:", "`Group`"]),
        ("secrets: [{from: registry}]".to_owned(), ["secrets[0].from:", "NAMESPACE/NAME"]),
        ("match: {}".to_owned(), ["rules[0].accounts:", "wants nothing"]),
    ] {
        run(&format!("{{name: r, {rule}}}"), json!({}), vec![], "").refuses(&parts);
    }
}

#[test]
fn a_slip_that_would_grant_is_refused_with_its_likely_fix() {
    for (fields, parts) in [
        (r#"when: "namespace.labels.frozen != true""#, ["write != 'true'", "column 25"]),
        (r#"when: "namespace.labels.?env != 'prod'""#, ["add .orValue('')", "column 23"]),
        (r#"when: "!(namespace.labels[?'env'] in ['prod'])""#, ["add .orValue('')", "column 28"]),
        (r#"when: "dyn(namespace.labels.frozen) != true""#, ["write != 'true'", "dyn(…) does not"]),
        (
            r#"when: "!has(namespace.label.frozen)""#,
            ["when: unknown field", "did you mean labels?"],
        ),
        (
            r#"when: "namespace.labels.ci""#,
            ["when: it gives string, not true or false", "== 'true'"],
        ),
        (
            r#"forEach: "namespace.labels.apps""#,
            ["forEach: it gives string, not a list", ".split("],
        ),
        (r#"forEach: "namespace.labels", when: "item != 1""#, ["when: != does not", "!= '1'"]),
        (r#"labels: {a: "${namespace.labels.?a}"}"#, ["not text", ".orValue('none')"]),
    ] {
        let rules = format!("{{accounts: [{{name: a, {fields}}}]}}");
        run(&rules, json!({}), vec![], "").refuses(&parts);
    }
    run(
        "{when: '1', accounts: []}, {accounts: []}, {when: nope, accounts: []}",
        json!({}),
        vec![],
        "",
    )
    .refuses(&["rules[0].when: it gives int", "Also settings.rules[2].when: unknown variable"]);
}

#[test]
fn an_object_has_labels_only_if_there_are_some_and_they_can_be_read_either_way() {
    let rules = "{accounts: [{name: '*', annotations: {
        a: '${has(account.labels)} ${has(namespace.annotations)} ${[account].map(a, size(a.labels))[0]}'}}]}";
    let accounts = vec![json!({"name": "bare"}), json!({"name": "web", "labels": {"app": "x"}})];
    let expected = "[{name: bare, annotations: {a: false false 0}}, {name: web, annotations: {a: true false 1}}]";
    assert_eq!(eval(rules, json!({}), accounts)["accounts"], yaml(expected));
}

#[test]
fn a_pattern_of_many_groups_and_a_search_for_many_words_fit_the_limits() {
    let rules = r#"{accounts: [{name: groups, when: "''.matches(namespace.annotations.pattern)"}]},
        {when: "namespace.annotations.words.findAll('[a-z]+').size() == 100", accounts: [{name: words}]}"#;
    let annotations = json!({"pattern": "()".repeat(2000), "words": "abcdefghi ".repeat(100)});
    let entry = eval(rules, json!({"annotations": annotations}), vec![]);
    assert_eq!(names(&entry, "accounts"), ["groups", "words"], "{entry}");
}

/// Each is as costly as a tenant can make it. The estimates that end it have to be above the real
/// cost, or the sandbox would end the whole call first.
#[test]
fn fuel_ends_a_runaway_expression_and_it_costs_only_its_entry() {
    let digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let nested = (0..9).fold("true".to_owned(), |inner, _| format!("{digits}.all(n, {inner})"));
    let metadata = json!({"annotations": {"t": "a,".repeat(125_000), "s": "a".repeat(1500)}});
    for body in [
        nested.as_str(),
        "T.split(',').exists(a, T.split('').size() == 0)",
        "T.replace('a', T) == ''",
        "S.split('').exists(a, T.contains('a,a,a,b'))",
        "S.split('').exists(a, T.replace('', '') == '')",
        "S.split('').map(a, T).join() == ''",
        "S.split('').exists(a, T.upperAscii().lowerAscii().trim() == T + '')",
        "S.split('').exists(a, S.matches('[a-z]{1,63}x'))",
        "S.split('').exists(a, ''.matches(S + '{1,9}'))",
        "S.split('').exists(a, S.lastIndexOf(S.substring(900) + 'b') > 0)",
        "S.split('').exists(a, T.reverse().charAt(9) == strings.quote(T))",
        "S.split('').exists(a, S.split('').exists(b, namespace.labels[a + b] == ''))",
        "S.split('').exists(a, S.split('').exists(b, int(b) * 2 < 0))",
        "S.split('').exists(a, S.split('').exists(b, size(b) * 2 - 1 < 0))",
        "S.split('').exists(a, S.split('').exists(b, '%.100f'.format([1e308]) == ''))",
        "T.findAll('a').size() == 0",
        "S.split('').exists(a, S.findAll('a*b|a') == [])",
        "S.split('').exists(a, T.substring(0, 2000).findAll('a') == [])",
        "S.split('').exists(a, S.findAll(S.substring(1400) + 'b') != [])",
        "S.split('').exists(a, S.findAll('(a*b)?') == [])",
        "S.split('').exists(a, S.find('(a|b)*(a|c)*(a|d)*x') == 'x')",
        "S.split('').exists(a, ''.matches('\\\\\\\\Q' + T))",
        "S.split('').exists(a, S.split('').exists(b, ''.matches(b + '[-.,;!#%&]')))",
        "sets.intersects(T.split('', 9000), T.split('a,a,', 9000).map(a, 'x'))",
        "S.split('').transformMapEntry(i, a, S.split('').transformMap(j, b, b)).size() == 0",
        "S.split('').exists(a, S.split('').max() == string(S.split('').map(b, size(b)).sum()))",
        "S.split('').exists(a, S.split('').exists(b, string(double(size(b)) * 1.7e308) == ''))",
        "S.split('').exists(a, double('2.4703282292062327' + S.replace('a', '2') + 'e-324') < 0.0)",
        "S.split('').exists(a, '%x %s'.format([S, S.split('').transformMap(i, b, [b])]) == '')",
        "S.split('').exists(a, S.split('').map(b, {'k': [namespace, ?optional.of(namespace)]}) == [])",
    ] {
        let body =
            body.replace('T', "namespace.annotations.t").replace('S', "namespace.annotations.s");
        let costly = format!(
            r#"{{name: costly, when: "{body}"}}, {{name: late, when: "account.name == '' || ({body})"}}"#
        );
        let rules = format!(
            "{{accounts: [{}, {{name: fine, when: \"'t' in namespace.annotations\"}}]}}",
            [&costly[..]; 6].join(", ")
        );
        let entry = eval(&rules, metadata.clone(), vec![]);
        assert_eq!(names(&entry, "accounts"), ["fine"], "{body}");
        assert_mentions(
            &entry["problems"].to_string(),
            &["account costly: it used up its share of fuel", "(in when, line 1"],
        );
        let fuel = entry["stats"]["fuel"].as_u64().unwrap();
        assert!(fuel < entry["stats"]["maxFuel"].as_u64().unwrap() * 6 / 10, "{fuel} for {body}");
    }
}

#[test]
fn the_most_that_a_tenant_can_put_on_a_namespace_costs_only_the_entries_that_read_it() {
    let copies = |count| {
        let copy = |n| {
            format!("{{name: copy-{n}, annotations: {{a: \"${{namespace.annotations['big']}}\"}}}}")
        };
        (0..count).map(copy).collect::<Vec<_>>().join(", ")
    };
    let apps = |count| (0..count).map(|n| format!("a{n}")).collect::<Vec<_>>().join(",");
    let labels: Value = (0..150_000).map(|n| (format!("{n:x}"), "")).collect();
    let subjects = format!("subjects: [{{{APPS}, kind: ServiceAccount, name: '${{item}}'}}]");
    for (entries, metadata, problem) in [
        (
            format!("accounts: [{}]", copies(17)),
            json!({"annotations": {"big": "x".repeat(250 << 10)}}),
            "pass 128 KiB",
        ),
        (
            format!("accounts: [{}]", copies(300)),
            json!({"annotations": {"big": "x".repeat(100 << 10)}}),
            "--max-",
        ),
        (
            format!("accounts: [{}]", copies(60)),
            json!({"annotations": {"big": "x".repeat(70 << 10)}}),
            "--max-decision-size",
        ),
        (
            format!("accounts: [{{{APPS}, name: '${{item}}'}}]"),
            json!({"annotations": {"apps": apps(1000)}}),
            "more than 1000 accounts",
        ),
        (
            format!("accounts: [{{{APPS}, name: '${{item}}'}}]"),
            json!({"annotations": {"apps": apps(38_000)}}),
            "share of fuel",
        ),
        (
            format!("accounts: [{{{APPS}, name: '${{item}}'}}]"),
            json!({"annotations": {"apps": "!,?,".repeat(100)}}),
            "not a valid name",
        ),
        (
            format!("accounts: [{{{APPS}, name: '${{item}}'}}]"),
            json!({"annotations": {"apps": "\u{1}".repeat(250_000)}}),
            "not a valid name",
        ),
        (
            format!("bindings: [{{name: b, role: r, {subjects}}}]"),
            json!({"annotations": {"apps": apps(1001)}}),
            "over 1000 subjects",
        ),
        (
            format!("bindings: [{{{APPS}, name: '${{item}}', role: r, {subjects}}}]"),
            json!({"annotations": {"apps": apps(900)}}),
            "--max-",
        ),
        (
            "accounts: [{name: x, when: \"namespace.labels.exists(k, k == 'z')\"}]".to_owned(),
            json!({"labels": labels}),
            "share of fuel",
        ),
    ] {
        let rules = format!(
            "{{{entries}}}, {{accounts: [{{name: fine, labels: {{a: '${{namespace.name}}'}}}}]}}"
        );
        let entry = eval(&rules, metadata, vec![]);
        assert!(names(&entry, "accounts").contains(&"fine".to_owned()), "{problem}");
        assert_mentions(&entry["problems"].to_string(), &[problem]);
    }
    let most = eval(
        &format!("{{accounts: [{{{APPS}, name: '${{item}}'}}]}}"),
        json!({"annotations": {"apps": apps(1000)}}),
        vec![],
    );
    assert_eq!(names(&most, "accounts").len(), 1000);
}

#[test]
fn ten_thousand_accounts_of_any_size_are_served_and_each_costs_only_itself() {
    let mut accounts =
        Vec::from_iter((0..10_000).map(|n| json!({"name": format!("{}{n}", "a".repeat(249))})));
    for account in &mut accounts[..20] {
        account["annotations"] = json!({"list": "a,".repeat(125_000)});
    }
    accounts[20]["labels"] = (0..150_000).map(|n| (format!("{n:x}"), "")).collect();
    let rules = r#"{accounts: [{name: '*', imagePullSecrets: [r], annotations: {role: 'role/${account.name}'}},
        {name: 'a*', when: "!('x' in account.annotations[?'list'].orValue('').split(',')) && size(account.labels) >= 0", automountServiceAccountToken: false},
        {name: '*', annotations: {copy: '${namespace.annotations.big}'}}, {name: zz}],
        bindings: [{name: b, role: r, subjects: [{kind: User, name: u}]}]}"#;
    let entry = eval(rules, json!({"annotations": {"big": "x".repeat(100 << 10)}}), accounts);
    let all = entry["accounts"].as_array().unwrap();
    let having = |field: &str| all.iter().filter(|account| !account[field].is_null()).count();
    assert_eq!((all.len(), having("imagePullSecrets")), (10_001, 10_001));
    assert_eq!(having("automountServiceAccountToken"), 9980);
    assert_eq!(names(&entry, "bindings"), ["b"]);
}
