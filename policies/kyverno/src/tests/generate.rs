use super::helpers::{ON_NAMESPACE, cluster_policy, decide, import};
use sakeeper_guest::v2::*;

#[test]
fn generate_runs_with_context_preconditions_and_foreach() {
    let context = "context: [
        {name: ns, variable: {jmesPath: request.object.metadata.name}},
        {name: unused, variable: {jmesPath: request.object.metadata.labels.none}},
        {name: tier, variable: {jmesPath: request.object.metadata.labels.tier, default: free}},
        {name: roles, variable: {value: {free: view}}}]";
    let preconditions = r#"preconditions: [
        {key: "{{request.operation || 'BACKGROUND'}}", operator: NotEquals, value: DELETE}]"#;
    let accounts = r#"
        list: 'split(request.object.metadata.annotations."a.io/apps", `","`)',
        kind: ServiceAccount, name: "{{element}}", namespace: "{{ns}}",
        preconditions: {any: [{key: "{{elementIndex}}", operator: Equals, value: 1}]},
        data: {metadata: {name: lost, labels: {tier: "{{tier}}"}}}"#;
    let secrets = r#"
        list: "['a', 'b']",
        kind: Secret, name: "{{element}}", namespace: '{{request.object.metadata.name}}',
        clone: {namespace: infra, name: "{{element}}-source"}"#;
    let bindings = r#"
        list: "['x']",
        kind: RoleBinding, name: b, namespace: '{{request.object.metadata.name}}',
        data: {
            roleRef: {kind: ClusterRole, name: "{{roles.{{tier}}}}"},
            subjects: [
                {kind: Group, name: "oidc:{{ns}}"},
                {kind: ServiceAccount, name: ci, namespace: "{{ns}}"}]}"#;
    let generate =
        format!("generate: {{foreach: [{{{accounts}}}, {{{secrets}}}, {{{bindings}}}]}}");
    let rule = format!("{ON_NAMESPACE}, {context}, {preconditions}, {generate}");

    let decision = decide(&[&rule]);
    let reason = "rule p/r0";
    assert_eq!(decision.accounts, [Account::new("cart").label("tier", "free").because(reason)]);
    assert_eq!(decision.problems, []);
    assert_eq!(
        decision.secrets,
        [
            SecretCopy::of("infra/a-source").named("a").copy_metadata().because(reason),
            SecretCopy::of("infra/b-source").named("b").copy_metadata().because(reason),
        ]
    );
    assert_eq!(
        decision.bindings,
        [Binding::to_cluster_role("b", "view")
            .group("oidc:web-prod")
            .account_in("web-prod", "ci")
            .because(reason)]
    );

    let report = import(&[cluster_policy(&[&rule])]);
    assert_eq!(report["grants"]["secrets"], json!(["infra/a-source=a", "infra/b-source=b"]));
    assert_eq!(report["grants"]["subjects"], json!(["Group/oidc:*"]));
    assert!(report["notes"].to_string().contains("for each ClusterRole/*"), "{report}");
}
