//! A ClusterPolicy's `generate` of any kind, and what decides where it runs.

use super::helpers::{
    ON_ACCOUNT, ON_NAMESPACE, OWN_NAMESPACE, accounts, cluster_policy, decide, generate_account,
    load_settings, run,
};
use sakeeper_guest::v2::*;

fn generate(fields: &str) -> String {
    format!("{ON_NAMESPACE}, generate: {{name: x, {OWN_NAMESPACE}, {fields}}}")
}

#[test]
fn any_kind_is_made_from_data_and_only_once_unless_it_is_synchronized() {
    let decision = decide(&[
        &generate("kind: NetworkPolicy, synchronize: true, data: {spec: {podSelector: {}}}"),
        &generate(
            r#"apiVersion: example.com/v2, kind: Queue, data: {
                metadata: {name: lost, labels: {"{{request.name}}": a}},
                status: {},
                spec: {
                    apps: "{{split(request.object.metadata.annotations.\"a.io/apps\", ',')}}",
                    script: 'echo $(date +%s) \$(HOME) \{{ a }}'}}"#,
        ),
        &generate("kind: ConfigMap, clone: {namespace: infra, name: ca}"),
    ]);
    assert_eq!(decision.problems, []);
    let spec = json!({"apps": ["shop", "cart"], "script": "echo $(date +%s) $(HOME) {{ a }}"});
    let queue = Object::new("example.com/v2", "Queue", "x").label("web-prod", "a");
    let deny = Object::new("networking.k8s.io/v1", "NetworkPolicy", "x");
    assert_eq!(
        decision.objects,
        [
            deny.field("spec", json!({"podSelector": {}})).because("rule p/r0"),
            queue.field("spec", spec).if_not_present().because("rule p/r1"),
        ]
    );
    let copy = ConfigMapCopy::of("infra/ca").named("x").copy_metadata().if_not_present();
    assert_eq!(decision.config_maps, [copy.because("rule p/r2")]);
}

#[test]
fn a_rule_that_fails_keeps_its_object() {
    let pods = "{{request.object.metadata.labels.pods}}";
    let data = format!("data: {{spec: {{hard: {{pods: '{pods}'}}}}}}");
    let decision = decide(&[&generate(&format!("kind: ResourceQuota, {data}"))]);
    assert_eq!(decision.objects, []);
    assert_eq!(decision.problems[0].keeps, [Kept::Object(Object::new("v1", "ResourceQuota", "x"))]);
}

#[test]
fn guards_against_deletions_and_updates_hold() {
    for preconditions in [
        r#"preconditions: [
            {key: "{{request.object.metadata.deletionTimestamp || ''}}", operator: Equals, value: ''},
            {key: "{{request.object.status.phase}}", operator: NotEquals, value: Terminating}]"#,
        r#"preconditions: {any: [
            {key: "{{request.operation}}", operator: NotEquals, value: UPDATE},
            {key: "{{request.oldObject.metadata.labels.team}}", operator: Equals, value: ''}]}"#,
        r#"celPreconditions: [
            {name: a, expression: "!has(object.metadata.deletionTimestamp)"},
            {name: b, expression: "request.operation != 'UPDATE' || !has(oldObject.metadata.labels)"}]"#,
    ] {
        let rule = format!("{ON_NAMESPACE}, {preconditions}, {}", generate_account("x"));
        assert_eq!(accounts(&[&rule]), [Account::new("x")], "{preconditions}");
    }
}

#[test]
fn a_target_may_name_the_triggers_namespace_in_any_way() {
    let in_one = "match: {resources: {kinds: [ServiceAccount], namespaces: [web-prod]}}";
    for (trigger, namespace) in [
        (ON_ACCOUNT, "{{ request.object.metadata.namespace || request.namespace }}"),
        (ON_NAMESPACE, "{{ request.object.metadata.namespace || request.object.metadata.name }}"),
        (ON_NAMESPACE, "{{ request.name | to_lower(@) }}"),
        (in_one, "web-prod"),
    ] {
        let target = format!("{{kind: ServiceAccount, name: default, namespace: '{namespace}'}}");
        let patch = "patchStrategicMerge: {automountServiceAccountToken: false}";
        let rule = format!("{trigger}, mutate: {{targets: [{target}], {patch}}}");
        assert_eq!(accounts(&[&rule]), [Account::amend("default").automount_token(false)]);
    }
}

#[test]
fn resource_filters_hide_triggers() {
    let patch = "mutate: {patchStrategicMerge: {automountServiceAccountToken: false}}";
    let policy = cluster_policy(&[
        &format!("{ON_NAMESPACE}, {}", generate_account("x")),
        &format!("{ON_ACCOUNT}, {patch}"),
    ]);
    for (filters, expected) in [
        ("[Pod/*,*,*] [*/status,*,*] [*/*,web,*]", Some("app default x")),
        ("[Namespace,web-*,*]", Some("app default")),
        ("[Namespace,,web-prod]\n[ServiceAccount/*,*,app]", Some("default")),
        ("[Event,*,*][*/*,web-*,*]", None),
    ] {
        let settings = json!({"policies": [policy], "resourceFilters": filters});
        let decision = run(&load_settings(&settings).unwrap());
        let names: Vec<&str> = decision.accounts.iter().map(|account| &*account.name).collect();
        assert_eq!(decision.out_of_scope.is_none(), expected.is_some(), "{filters}");
        assert_eq!(names.join(" "), expected.unwrap_or_default(), "{filters}");
    }
}

#[test]
fn a_rule_skips_the_namespaces_and_objects_that_are_listed_for_it() {
    let entry = "list: \"['a', 'b']\", kind: LimitRange, name: '{{element}}'";
    let rule = format!("{ON_NAMESPACE}, generate: {{foreach: [{{{entry}, {OWN_NAMESPACE}}}]}}");
    let with_skipped = |skipped| {
        load_settings(&json!({"policies": [cluster_policy(&[&rule])], "skipExisting": skipped}))
    };
    for (entry, expected) in [("web", "a b"), ("web-prod/LimitRange/a", "b"), ("web-prod", "")] {
        let decision = run(&with_skipped(json!({"p/r0": [entry]})).unwrap());
        let names: Vec<&str> = decision.objects.iter().map(|object| &*object.name).collect();
        assert_eq!(names.join(" "), expected);
    }
    let refusal = with_skipped(json!({"p/old": []})).err().unwrap();
    assert!(refusal.contains("no rule p/old generates"), "{refusal}");
}
