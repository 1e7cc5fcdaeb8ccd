//! Each helper here makes a rule that is fine but for the part that it is given.

use super::helpers::{ON_ACCOUNT, ON_NAMESPACE, OWN_NAMESPACE, generate_account, load};

fn with_generate(fields: &str) -> String {
    format!("{ON_NAMESPACE}, generate: {{name: x, {OWN_NAMESPACE}, {fields}}}")
}

fn with_field(field: &str) -> String {
    format!("{}, {field}", with_generate("kind: ServiceAccount"))
}

fn with_name(account_name: &str) -> String {
    format!("{ON_NAMESPACE}, {}", generate_account(account_name))
}

fn with_mutate(fields: &str) -> String {
    format!("{ON_ACCOUNT}, mutate: {{{fields}}}")
}

fn with_match(clause: &str) -> String {
    format!("match: {clause}, {}", generate_account("x"))
}

#[test]
fn anything_else_is_refused_by_rule_and_cause() {
    let patch = "patchStrategicMerge: {automountServiceAccountToken: false}";
    for (rule, cause) in [
        (format!("{ON_NAMESPACE}, validate: {{message: no}}"), "validate"),
        (with_generate("kind: ClusterRole"), "it has no namespace"),
        (with_generate("kind: Queue"), "without an apiVersion"),
        (
            with_generate("kind: RoleBinding, apiVersion: authorization.openshift.io/v1"),
            "openshift",
        ),
        (with_generate("kind: Role, data: {kind: ConfigMap}"), "data.kind"),
        (with_generate("kind: Role, data: {ifNotPresent: true}"), "data.ifNotPresent"),
        (with_generate("kind: Role, data: {metadata: {finalizers: [a]}}"), "metadata.finalizers"),
        (with_generate("kind: ConfigMap, data: {data: {a: b}}, clone: {name: a}"), "both"),
        (with_generate("data: {rules: [a]}, foreach: [{list: a}]"), "generate.data"),
        (with_generate("foreach: [{list: a, synchronize: true}]"), "synchronize"),
        (
            with_generate("preconditions: [{key: a, operator: Equals}], foreach: [{list: a}]"),
            "generate.preconditions",
        ),
        (with_name("x").replace("metadata.name}}", "metadata.namespace}}"), "own namespace"),
        (
            with_field(
                "preconditions: [{key: \"{{request.object.metadata.deletionTimestamp || ''}}\", operator: NotEquals, value: ''}]",
            ),
            "an update or a deletion",
        ),
        (with_generate("kind: Secret, data: {data: {a: b}}"), "Secret from data"),
        (with_generate("kind: RoleBinding, clone: {namespace: a, name: b}"), "by clone"),
        (with_generate("cloneList: {namespace: a}"), "cloneList"),
        (with_generate("kind: ServiceAccount, data: {secrets: [{name: a}]}"), "data.secrets"),
        (with_generate("kind: ServiceAccount, data: {metadata: {labels: {a: true}}}"), "not text"),
        (with_generate("kind: ServiceAccount, synchronise: true"), "synchronise"),
        (with_name("x").replace("{{request.object.metadata.name}}", "argocd"), "own namespace"),
        (with_name("x").replace("name}}", "labels.home || request.name}}"), "own namespace"),
        (with_name("{{request.userInfo.username}}"), "request.userInfo"),
        (with_name("{{request.object.metadata.uid || 'x'}}"), "metadata.uid"),
        (with_name("{{request.oldObject.metadata.name}}"), "oldObject"),
        (with_name("{{to_string(request.object)}}"), "request.object is not known"),
        (with_name("{{serviceAccountName}}"), "serviceAccountName"),
        (with_name("{{element}}"), "element"),
        (with_name("{{random('[a-z]')}}"), "function random"),
        (with_name("{{split('a')}}"), "2 arguments"),
        (with_name("{{a b}}"), "{{ a b }}"),
        (with_name("{{request.name"), "no closing"),
        (with_name("$(./../x)"), "reference"),
        (with_field("context: [{name: a, apiCall: {urlPath: /x}}]"), "apiCall"),
        (with_field("context: [{name: a, configMap: {name: b}}]"), "configMap"),
        (with_field("exclude: {any: [{subjects: [{kind: User, name: a}]}]}"), "subjects"),
        (with_field("exclude: {clusterRoles: [admin]}"), "clusterRoles"),
        (with_field("celPreconditions: [{name: a}]"), "celPreconditions"),
        (with_field("preconditions: {all: [{key: a, operator: Like, value: b}]}"), "operator Like"),
        (
            with_field(
                "preconditions: {any: [{key: '{{request.operation}}', operator: Equals, value: DELETE}]}",
            ),
            "request.operation",
        ),
        (with_match("{resources: {kinds: [Namespace, Pod]}}"), "kind Pod"),
        (with_match("{resources: {kinds: ['*']}}"), "kind *"),
        (with_match("{resources: {kinds: [ServiceAccount]}}"), "only on a Namespace"),
        (with_match("{resources: {kinds: [Namespace], operations: [DELETE]}}"), "operations"),
        (
            with_match(
                "{resources: {kinds: [Namespace], selector: {matchExpressions: [{key: a, operator: In, values: ['*']}]}}}",
            ),
            "matchExpressions",
        ),
        (format!("{ON_NAMESPACE}, mutate: {{{patch}}}"), "kind Namespace"),
        (with_mutate("patchStrategicMerge: {metadata: {(name): default}}"), "(name)"),
        (
            with_mutate("patchStrategicMerge: {metadata: {labels: {a: null, b: c}}}"),
            "removes metadata.labels.a",
        ),
        (
            with_mutate("patchesJson6902: '[{op: remove, path: /imagePullSecrets}]'"),
            "remove of /imagePullSecrets",
        ),
        (with_mutate("foreach: [{list: a}]"), "foreach"),
        (with_mutate(&format!("targets: [{{kind: Secret}}], {patch}")), "kind Secret"),
        (
            format!(
                "match: {{resources: {{kinds: [Namespace], name: a}}}}, mutate: {{targets: [{{kind: ServiceAccount}}], {patch}}}"
            ),
            "beyond",
        ),
    ] {
        let Err(refusal) = load(&[&with_name("fine"), &rule]) else {
            panic!("{rule} is accepted");
        };
        assert!(refusal.contains("rule p/r1 cannot run"), "{rule}: {refusal}");
        assert!(refusal.contains(cause), "{rule}: {refusal}");
    }
}
