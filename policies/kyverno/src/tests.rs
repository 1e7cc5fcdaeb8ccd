use crate::conditions::holds;
use crate::objects::Object;
use crate::scope::Scope;
use crate::{Kyverno, Outcome};
use sakeeper_guest::v2::*;
use serde_json::{Value, json};

const ON_NAMESPACE: &str = "match: {any: [{resources: {kinds: [Namespace]}}]}";
const ON_ACCOUNT: &str = "match: {resources: {kinds: [v1/ServiceAccount]}}";
const HERE: &str = "namespace: '{{request.object.metadata.name}}'";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The rules are named r0, r1 and so on.
fn load(rules: &[&str]) -> Outcome<Kyverno> {
    let rules = Vec::from_iter(
        rules.iter().enumerate().map(|(n, it)| yaml(&format!("{{name: r{n}, {it}}}"))),
    );
    let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p", "creationTimestamp": null}, "spec": {"rules": rules}});
    let configured: Kyverno =
        sakeeper_guest::configure(&json!({"policies": [policy]}).to_string())?;
    Kyverno::restore(&configured.prepare(String::new())?)
}

fn namespace() -> Namespace {
    Namespace::new("web-prod")
        .with_label("team", "Web")
        .with_label("blank", "")
        .with_annotation("a.io/apps", "shop,cart")
}

/// With only the inputs that the policy asks for, as the host would give it.
fn decide(rules: &[&str]) -> Decision {
    let policy = load(rules).unwrap();
    let (mut request, mut app, inputs) =
        (Request::new(namespace()), ExistingAccount::new("app"), policy.inputs());
    let pick = |map: &mut sakeeper_guest::StringMap, keys: &Keys| {
        map.retain(|key, _| keys.as_ref().is_none_or(|it| it.contains(key)))
    };
    app.labels.insert("tier".into(), "own".into());
    if inputs.account_fields {
        (app.automount_token, app.image_pull_secrets) = (Some(true), vec!["own".into()]);
    }
    pick(&mut app.labels, &inputs.account_labels);
    pick(&mut request.namespace.labels, &inputs.namespace_labels);
    pick(&mut request.namespace.annotations, &inputs.namespace_annotations);
    request.existing = vec![app, ExistingAccount::new("default")];
    policy.evaluate(&request)
}

fn accounts(rules: &[&str]) -> Vec<Account> {
    let decision = decide(rules);
    assert_eq!(decision.problems, []);
    decision.accounts.into_iter().map(|it| it.because("")).collect()
}

fn account_named(name: &str) -> String {
    format!("generate: {{kind: ServiceAccount, name: \"{name}\", {HERE}}}")
}

#[test]
fn match_and_exclude_choose_as_kyverno_does() {
    for (resources, matches) in [
        ("name: 'web-*'", true),
        ("names: [a, 'w??-prod']", true),
        ("names: [web]", false),
        ("namespaces: [web-prod]", true),
        ("namespaces: [other]", false),
        ("selector: {matchLabels: {'te*': 'W?*'}}", true),
        ("selector: {matchLabels: {blank: '?*'}}", false),
        ("selector: {matchLabels: {blank: '*'}}", true),
        ("selector: {matchExpressions: [{key: team, operator: NotIn, values: [Web]}]}", false),
        ("selector: {}", true),
        ("namespaceSelector: {matchLabels: {team: Web}}", false),
        ("annotations: {'a.io/*': 'shop*'}", true),
        ("annotations: {a.io/apps: shop}", false),
        ("operations: [CREATE, UPDATE]", true),
    ] {
        let applies =
            |filter: String| accounts(&[&format!("{filter}, {}", account_named("x"))]).len() == 1;
        let (block, miss) = (
            format!("{{resources: {{kinds: ['*/Namespace'], {resources}}}}}"),
            "{resources: {kinds: [/v1/Namespace], name: x}}",
        );
        assert_eq!(applies(format!("match: {block}")), matches, "{resources}");
        assert_eq!(applies(format!("match: {{any: [{miss}, {block}]}}")), matches, "{resources}");
        assert!(!applies(format!("match: {{all: [{miss}, {block}]}}")));
        assert_eq!(
            applies(format!(
                "{ON_NAMESPACE}, exclude: {{any: [{miss}, {{resources: {{{resources}}}}}]}}"
            )),
            !matches,
            "{resources}"
        );
        assert!(applies(format!("{ON_NAMESPACE}, exclude: {{all: [{miss}, {block}]}}")));
    }
    let stored = format!(
        "{ON_NAMESPACE}, exclude: {{resources: {{}}}}, validate: {{}}, mutate: {{}}, {}",
        account_named("x")
    );
    assert_eq!(accounts(&[&stored]), [Account::new("x")]);
    assert!(
        load(&[&stored])
            .unwrap()
            .evaluate(&Request::new(Namespace::new("kube-system")))
            .out_of_scope
            .is_some()
    );
}

#[test]
fn operators_try_durations_and_quantities_before_wildcards() {
    let cases = yaml(
        r#"[[1h, Equals, 60m, true], [1h, Equals, 3600, true], [1Gi, Equals, 1024Mi, true], [100m, Equals, "0.1", true],
        [web, Equals, "w*", true], ["w*", Equals, web, false], ["12", NotEquals, "", true], ["12", Equals, "1*", false],
        [true, Equals, "true", false], [true, NotEquals, "true", true], [2, Equals, "2", true], [null, NotEquals, a, false],
        [[a], Equals, [a], true], [web, AnyIn, ["w*"], true], ["w*", AnyIn, [web], true], [web, AnyNotIn, ["w*"], false],
        [[a, b], AnyIn, [b], true], [[a, b], AllIn, [b], false], [[a, b], AnyNotIn, [b], true], [[a, b], AllNotIn, [b], false],
        [a, AnyIn, '["a"]', true], [a, AnyNotIn, b, true], [5, AnyIn, 1-10, true], [a, In, [a], true], [a, NotIn, [b], true],
        [[a], In, ["*"], false], ["10", GreaterThan, 9, true], [1Gi, LessThanOrEquals, 1G, false], [1h30m, GreaterThan, 89m, true],
        [1.10.0, GreaterThanOrEquals, 1.9.0, true], [x, LessThan, 1, false], [59, DurationLessThan, 1m, true]]"#,
    );
    for case in cases.as_array().unwrap() {
        assert_eq!(
            holds(&case[0], case[1].as_str().unwrap(), &case[2]).map(Value::from),
            Ok(case[3].clone()),
            "{case}"
        );
    }
}

#[test]
fn variables_have_kyvernos_functions_and_a_tenants_text_stays_text() {
    let hostile = namespace()
        .with_annotation("quote", "') || ('x")
        .with_annotation("braces", "{{request.name}}");
    let scope = Scope::new(&Object::of_namespace(hostile), "web-prod");
    let render = |text: &str| scope.render(&json!(text.replace('M', "request.object.metadata")));
    for (text, expected) in [
        ("a-{{ to_lower(M.labels.team) }}-{{request.namespace}}", "a-web-web-prod"),
        ("{{ M.labels.none || M.other.key || 'fallback' }}", "fallback"),
        ("{{ M.labels.blank || 'x' }}", "x"),
        (
            r#"{{ M.annotations."a.io/apps" | split(@, ',') | [?@ != 'shop'] | map(&to_upper(@), @) | join('', @) }}"#,
            "CART",
        ),
        ("{{ split('{{ request.name }}', '-')[1] }}", "prod"),
        ("{{ M.labels.{{ 'team' }} }}", "Web"),
        ("{{ M.annotations.braces }}", "{{request.name}}"),
        (r"\{{ kept }} {{ length('abc') }}", "{{ kept }} 3"),
        ("{{ replace('aaa', 'a', 'b', `2`) }} {{ replace_all('aaa', 'a', 'b') }}", "bba bbb"),
        (
            "{{ trim('-.a-b.', '.-') }} {{ trim_prefix('aab', 'a') }} {{ truncate('héllo', `2`) }}",
            "a-b ab hé",
        ),
        (
            "{{ regex_replace_all('^(.{3})-.*', request.name, '${1}x') }} {{ regex_replace_all_literal('e', 'web', '$0') }}",
            "webx w$0b",
        ),
        (
            "{{ regex_match('^web', request.name) }} {{ pattern_match('?', 'ab') }} {{ equal_fold('a', 'A') }} {{ compare('a', 'b') }}",
            "true false true -1",
        ),
        (
            "{{ base64_decode(base64_encode('é')) }} {{ to_boolean('True') }} {{ parse_json('[7]')[0] }}",
            "é true 7",
        ),
        (
            "{{ items(object_from_lists(['a'], ['b']), 'k', 'v')[0].v }} {{ lookup(M.labels, 'team') }} {{ label_match({team: 'Web'}, M.labels) }}",
            "b Web true",
        ),
    ] {
        assert_eq!(render(text), Ok(json!(expected)), "{text}");
    }
    for (text, why) in [
        ("{{ M.labels.none }}", "no key \"none\""),
        ("{{ to_lower(M.labels.none) }}", "no key"),
        ("{{ to_lower(`1`) || 'x' }}", "wrong type"),
        ("{{ to_lower('{{ M.annotations.quote }}') }}", "would change the expression"),
        ("a{{ split('a', '-')[3] }}", "is null"),
    ] {
        assert!(render(text).unwrap_err().contains(why), "{text}: {:?}", render(text));
    }
}

#[test]
fn generate_runs_with_context_preconditions_and_foreach() {
    let rule = format!(
        r#"{ON_NAMESPACE},
        context: [{{name: ns, variable: {{jmesPath: request.object.metadata.name}}}}, {{name: unused, variable: {{jmesPath: request.object.metadata.labels.none}}}},
                  {{name: tier, variable: {{jmesPath: request.object.metadata.labels.tier, default: free}}}}, {{name: roles, variable: {{value: {{free: view}}}}}}],
        preconditions: [{{key: "{{{{request.operation || 'BACKGROUND'}}}}", operator: NotEquals, value: DELETE}}],
        generate: {{foreach: [
            {{list: 'split(request.object.metadata.annotations."a.io/apps", `","`)', kind: ServiceAccount, name: "{{{{element}}}}", namespace: "{{{{ns}}}}",
              preconditions: {{any: [{{key: "{{{{elementIndex}}}}", operator: Equals, value: 1}}]}}, data: {{metadata: {{name: lost, labels: {{tier: "{{{{tier}}}}"}}}}}}}},
            {{list: "['a', 'b']", kind: Secret, name: "{{{{element}}}}", {HERE}, clone: {{namespace: infra, name: "{{{{element}}}}-source"}}}},
            {{list: "['x']", kind: RoleBinding, name: b, {HERE}, data: {{roleRef: {{kind: ClusterRole, name: "{{{{roles.{{{{tier}}}}}}}}"}},
              subjects: [{{kind: Group, name: "oidc:{{{{ns}}}}"}}, {{kind: ServiceAccount, name: ci, namespace: "{{{{ns}}}}"}}]}}}}]}}"#
    );
    let (decision, reason) = (decide(&[&rule]), "rule p/r0");
    assert_eq!(
        (decision.accounts, decision.problems),
        (vec![Account::new("cart").label("tier", "free").because(reason)], vec![])
    );
    assert_eq!(
        decision.secrets,
        ["a", "b"].map(|it| SecretCopy::of(format!("infra/{it}-source")).named(it).because(reason))
    );
    assert_eq!(
        decision.bindings,
        [Binding::to_cluster_role("b", "view")
            .group("oidc:web-prod")
            .account_in("web-prod", "ci")
            .because(reason)]
    );
    let report = crate::report::lines(&load(&[&rule]).unwrap().0.unwrap().rules).join("\n");
    let grants = "grants:\n  --allow-secret infra/a-source=a\n  --allow-secret infra/b-source=b\n  --allow-subject 'Group/oidc:*'";
    assert!(
        report.ends_with(grants)
            && report.contains("for each ClusterRole/*")
            && report.contains("existing namespaces"),
        "{report}"
    );
}

#[test]
fn a_mutation_adds_what_is_absent_sees_earlier_ones_and_reaches_generated_accounts() {
    let absent = format!(
        "{ON_ACCOUNT}, mutate: {{patchStrategicMerge: {{metadata: {{labels: {{+(tier): base}}}}, +(automountServiceAccountToken): false, +(imagePullSecrets): [{{name: r}}]}}}}"
    );
    let later = r#"match: {resources: {kinds: [ServiceAccount], selector: {matchLabels: {tier: base}}, namespaceSelector: {matchLabels: {team: Web}}}},
        mutate: {patchesJson6902: "- {op: add, path: /imagePullSecrets/-, value: {name: s}}\n- op: add\n  path: /metadata/annotations/a.io~1b\n  value: {{ request.object.metadata.name }}"}"#;
    let whole = |it: Account| {
        let name = it.name.clone();
        it.label("tier", "base")
            .automount_token(false)
            .pull_secret("r")
            .pull_secret("s")
            .annotation("a.io/b", name)
    };
    let generated = format!("{ON_NAMESPACE}, {}", account_named("ci"));
    assert_eq!(
        accounts(&[&absent, later, &generated]),
        [Account::new("ci"), Account::amend("default")].map(whole)
    );
}

#[test]
fn match_chooses_the_trigger_and_not_the_targets() {
    let names = |filter: &str, target: &str| {
        let rule = format!(
            "{filter}, mutate: {{targets: [{{kind: ServiceAccount, {target}}}], patchStrategicMerge: {{metadata: {{labels: {{me: '{{{{target.metadata.name}}}}'}}}}}}}}"
        );
        Vec::from_iter(accounts(&[&rule]).into_iter().map(|it| it.labels["me"].clone()))
    };
    let excluding = format!("{ON_NAMESPACE}, exclude: {{resources: {{names: [web-prod]}}}}");
    assert_eq!(names(ON_NAMESPACE, HERE), ["app", "default"]);
    assert_eq!(names(&excluding, HERE), [""; 0]);
    assert_eq!(names(&excluding, "name: default"), ["default"]);
    assert_eq!(names(ON_NAMESPACE, "namespace: other"), [""; 0]);
    assert_eq!(
        names(ON_NAMESPACE, "namespace: 'web-*', selector: {matchLabels: {tier: own}}"),
        ["app"]
    );
    assert_eq!(
        names(
            ON_NAMESPACE,
            "preconditions: {all: [{key: '{{target.metadata.name}}', operator: NotEquals, value: app}]}"
        ),
        ["default"]
    );
    assert_eq!(
        names(
            "match: {resources: {kinds: [ServiceAccount], name: app}}",
            "name: default, namespace: '{{request.namespace}}'"
        ),
        ["default"]
    );
}

#[test]
fn a_rule_that_fails_keeps_only_what_it_could_have_made() {
    let failing =
        format!("{ON_NAMESPACE}, {}", account_named("ci-{{request.object.metadata.labels.none}}"));
    let pulling = format!(
        "{ON_ACCOUNT}, mutate: {{patchStrategicMerge: {{imagePullSecrets: [{{name: r}}]}}}}"
    );
    let decision = decide(&[&failing, &pulling]);
    assert_eq!(decision.accounts.len(), 2);
    assert_eq!(
        decision.problems[0].keeps,
        [Account::new("ci-*"), Account::amend("ci-*").pull_secret("r")].map(Kept::from)
    );
    let twice = ["a", "b"].map(|it| format!("{ON_NAMESPACE}, generate: {{kind: ServiceAccount, name: x, {HERE}, data: {{metadata: {{labels: {{k: {it}}}}}}}}}"));
    assert_eq!(
        decide(&[&twice[0], &twice[1]]).problems[0].message,
        "rule p/r1 failed: rule p/r0 generates a different x"
    );

    let each = format!(
        "{ON_NAMESPACE}, generate: {{foreach: [{{list: \"split(request.object.metadata.annotations.l, ',')\", kind: ServiceAccount, name: '{{{{element}}}}', {HERE}}}]}}"
    );
    for (length, why) in [(2000, "too many elements"), (100_000, "over 32 KiB")] {
        let request = Request::new(namespace().with_annotation("l", "a,".repeat(length)));
        assert!(load(&[&each]).unwrap().evaluate(&request).problems[0].message.contains(why));
    }
}

#[test]
fn anything_else_is_refused_by_rule_and_cause() {
    let generating = |rest: &str| format!("{ON_NAMESPACE}, generate: {{name: x, {HERE}, {rest}}}");
    let with = |rest: &str| format!("{}, {rest}", generating("kind: ServiceAccount"));
    let named = |name: &str| format!("{ON_NAMESPACE}, {}", account_named(name));
    let patching = |rest: &str| format!("{ON_ACCOUNT}, mutate: {{{rest}}}");
    let matching = |rest: &str| format!("match: {rest}, {}", account_named("x"));
    let patch = "patchStrategicMerge: {automountServiceAccountToken: false}";
    for (rule, cause) in [
        (format!("{ON_NAMESPACE}, validate: {{message: no}}"), "validate"),
        (generating("kind: Role"), "kind Role"),
        (generating("kind: ServiceAccount, apiVersion: iam.example.com/v1"), "iam.example.com"),
        (generating("kind: Secret, data: {data: {a: b}}"), "Secret from data"),
        (generating("kind: RoleBinding, clone: {namespace: a, name: b}"), "by clone"),
        (generating("cloneList: {namespace: a}"), "cloneList"),
        (generating("kind: ServiceAccount, data: {secrets: [{name: a}]}"), "data.secrets"),
        (generating("kind: ServiceAccount, data: {metadata: {labels: {a: true}}}"), "not text"),
        (generating("kind: ServiceAccount, synchronise: true"), "synchronise"),
        (named("x").replace("{{request.object.metadata.name}}", "argocd"), "own namespace"),
        (named("x").replace("name}}", "labels.home || request.name}}"), "own namespace"),
        (named("{{request.userInfo.username}}"), "request.userInfo"),
        (named("{{request.object.metadata.uid || 'x'}}"), "metadata.uid"),
        (named("{{request.oldObject.metadata.name}}"), "oldObject"),
        (named("{{to_string(request.object)}}"), "request.object is not known"),
        (named("{{serviceAccountName}}"), "serviceAccountName"),
        (named("{{element}}"), "element"),
        (named("{{random('[a-z]')}}"), "function random"),
        (named("{{split('a')}}"), "2 arguments"),
        (named("{{a b}}"), "{{ a b }}"),
        (named("{{request.name"), "no closing"),
        (named("$(./../x)"), "reference"),
        (with("context: [{name: a, apiCall: {urlPath: /x}}]"), "apiCall"),
        (with("context: [{name: a, configMap: {name: b}}]"), "configMap"),
        (with("exclude: {any: [{subjects: [{kind: User, name: a}]}]}"), "subjects"),
        (with("exclude: {clusterRoles: [admin]}"), "clusterRoles"),
        (with("celPreconditions: [{name: a}]"), "celPreconditions"),
        (with("preconditions: {all: [{key: a, operator: Like, value: b}]}"), "operator Like"),
        (
            with(
                "preconditions: {any: [{key: '{{request.operation}}', operator: Equals, value: DELETE}]}",
            ),
            "request.operation",
        ),
        (matching("{resources: {kinds: [Namespace, Pod]}}"), "kind Pod"),
        (matching("{resources: {kinds: ['*']}}"), "kind *"),
        (matching("{resources: {kinds: [ServiceAccount]}}"), "only on a Namespace"),
        (matching("{resources: {kinds: [Namespace], operations: [DELETE]}}"), "operations"),
        (
            matching(
                "{resources: {kinds: [Namespace], selector: {matchExpressions: [{key: a, operator: In, values: ['*']}]}}}",
            ),
            "matchExpressions",
        ),
        (format!("{ON_NAMESPACE}, mutate: {{{patch}}}"), "kind Namespace"),
        (patching("patchStrategicMerge: {metadata: {(name): default}}"), "(name)"),
        (
            patching("patchStrategicMerge: {metadata: {labels: {a: null, b: c}}}"),
            "removes metadata.labels.a",
        ),
        (
            patching("patchesJson6902: '[{op: remove, path: /imagePullSecrets}]'"),
            "remove of /imagePullSecrets",
        ),
        (patching("foreach: [{list: a}]"), "foreach"),
        (patching(&format!("targets: [{{kind: Secret}}], {patch}")), "kind Secret"),
        (
            format!(
                "match: {{resources: {{kinds: [Namespace], name: a}}}}, mutate: {{targets: [{{kind: ServiceAccount}}], {patch}}}"
            ),
            "beyond",
        ),
    ] {
        let refusal =
            load(&[&named("fine"), &rule]).err().unwrap_or_else(|| panic!("{rule} is accepted"));
        assert!(
            refusal.contains("rule p/r1 cannot run") && refusal.contains(cause),
            "{rule}: {refusal}"
        );
    }
}
