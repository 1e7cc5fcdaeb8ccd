use super::helpers::{ON_NAMESPACE, OWN_NAMESPACE, cluster_policy, generate_account, import};
use serde_json::json;

#[test]
fn each_difference_is_named_for_its_rule() {
    let clone = "kind: Secret, clone: {namespace: infra, name: a}, synchronize: true";
    let entry = format!("{{list: \"['a']\", kind: Role, name: b, {OWN_NAMESPACE}}}");
    let mut policy = cluster_policy(&[
        &format!(
            "{ON_NAMESPACE}, generate: {{name: a, {OWN_NAMESPACE}, {clone}, generateExisting: true}}"
        ),
        &format!("{ON_NAMESPACE}, generate: {{name: unused, foreach: [{entry}]}}"),
    ]);
    policy["apiVersion"] = json!("kyverno.io/v2beta1");
    policy["spec"]["useServerSideApply"] = json!(true);
    let report = import(&[policy]);
    assert_eq!(report["forNewNamespaces"], json!(["p/r1"]));
    let notes = report["notes"].as_array().unwrap();
    let expected = [
        "p/r0 differs from Kyverno: when the source is deleted",
        "p/r0 differs from Kyverno: when the rule is removed",
        "p/r0 differs from Kyverno: useServerSideApply",
        "p/r1 differs from Kyverno: existing namespaces are served too",
        "p/r1 differs from Kyverno: an object that is deleted is made again",
        "p/r1 differs from Kyverno: useServerSideApply",
        "p/r1: as in Kyverno, generate.name has no effect",
    ];
    assert_eq!(notes.len(), expected.len(), "{notes:?}");
    for (note, expected) in notes.iter().zip(expected) {
        assert!(note.as_str().unwrap().contains(expected), "{note}");
    }
}

#[test]
fn kyvernos_config_map_replaces_the_default_exclusions() {
    let policy = cluster_policy(&[&format!("{ON_NAMESPACE}, {}", generate_account("x"))]);
    let requirements = json!([
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["policy"]},
        {"key": "control-plane", "operator": "DoesNotExist"},
    ]);
    let webhooks = json!([{"namespaceSelector": {"matchExpressions": requirements}}]);
    let data = json!({"resourceFilters": "[*,old-*,*]", "webhooks": webhooks.to_string()});
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data});

    let report = import(&[other, config.clone(), policy.clone()]);
    assert_eq!(report["passedOver"], json!([0]));
    assert_eq!(
        report["settings"],
        json!({"policies": [policy], "resourceFilters": "[*,old-*,*]", "excludeNamespaces": ["policy"]})
    );
    assert!(report["notes"].to_string().contains("of the selectors in webhooks"), "{report}");
    let twice = import(&[config.clone(), config]);
    assert!(twice["refusals"].to_string().contains("the second with resourceFilters"), "{twice}");
}

#[test]
fn an_exception_stops_the_import_only_if_it_limits_a_rule_that_runs() {
    let policy = cluster_policy(&[&format!("{ON_NAMESPACE}, {}", generate_account("x"))]);
    for (policy_name, rule_name, stops) in
        [("p", "r0", true), ("p", "r*", true), ("p", "r1", false), ("other", "*", false)]
    {
        let exception = json!({
            "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "e"},
            "spec": {"exceptions": [{"policyName": policy_name, "ruleNames": [rule_name]}]},
        });
        let report = import(&[policy.clone(), exception]);
        let refusals = report["refusals"].to_string();
        assert_eq!(refusals.contains("PolicyException e limits rule p/r0"), stops, "{report}");
        assert_eq!(report["passedOver"], if stops { json!([]) } else { json!([1]) });
        assert_eq!(report["settings"]["policies"], json!([policy]));
    }
}

#[test]
fn a_missing_namespace_is_refused_with_what_to_write() {
    let policy = cluster_policy(&[&format!("{ON_NAMESPACE}, generate: {{kind: Role, name: a}}")]);
    let refusals = import(&[policy])["refusals"].to_string();
    assert!(refusals.contains("generate.namespace is missing; write {{ request"), "{refusals}");
}
