//! GeneratingPolicy and MutatingPolicy. Each is named p.

use super::helpers::{import, import_ignoring, load_settings, run, yaml};
use sakeeper_guest::v2::*;
use serde_json::Value;

fn policy(kind: &str, resource: &str, spec: Value) -> Value {
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
        "resources": [resource],
    });
    let mut policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p"},
        "spec": spec,
    });
    let rules = &mut policy["spec"]["matchConstraints"]["resourceRules"];
    if rules.is_null() {
        *rules = json!([rule]);
    }
    policy
}

fn generating(spec: Value) -> Value {
    policy("GeneratingPolicy", "namespaces", spec)
}

fn applying(objects: &str) -> Value {
    let expression = format!("generator.Apply(object.metadata.name, {objects})");
    generating(json!({"generate": [{"expression": expression}]}))
}

fn templating(value: &str) -> Value {
    generating(json!({"generate": [{"template": {"interpolate": "cel", "value": value}}]}))
}

fn mutating(mutations: &[Value]) -> Value {
    policy("MutatingPolicy", "serviceaccounts", json!({"mutations": mutations}))
}

fn merging(expression: &str) -> Value {
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
}

fn patching(expression: &str) -> Value {
    json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})
}

fn decide(policy: &Value) -> Decision {
    run(&load_settings(&json!({"policies": [policy]})).unwrap())
}

#[test]
fn expressions_generate_and_clone_and_their_grants_are_known() {
    let policy = generating(yaml(
        r#"
evaluation: {synchronize: {enabled: true}}
matchConditions: [{name: has-team, expression: "object != null && 'team' in object.metadata.labels"}]
variables:
  - {name: here, expression: string(object.metadata.name)}
  - {name: unused, expression: object.metadata.labels.missing}
  - {name: team, expression: object.metadata.labels.team.lowerAscii()}
  - {name: source, expression: 'resource.get("v1", "secrets", "infra", "pull")'}
  - name: access
    expression: >-
      variables.team == 'none' ? [] : [{
        'apiVersion': 'rbac.authorization.k8s.io/v1', 'kind': dyn('RoleBinding'),
        'metadata': {'name': 'team', 'namespace': 'lost'},
        'roleRef': {'kind': 'ClusterRole', 'name': 'edit'},
        'subjects': [{'kind': 'Group', 'name': 'oidc:' + variables.team}]}]
generate:
  - expression: generator.apply(variables.here, [dyn(variables.source)] + variables.access)
  - expression: >-
      object.metadata.annotations['a.io/apps'].split(',').all(app, generator.Apply(request.name,
        [{'apiVersion': 'v1', 'kind': 'LimitRange', 'metadata': {'name': app}}]))
"#,
    ));
    let decision = decide(&policy);
    assert_eq!(decision.problems, []);
    assert_eq!(decision.secrets, [SecretCopy::of("infra/pull").copy_metadata().because("rule p")]);
    let binding = Binding::to_cluster_role("team", "edit").group("oidc:web");
    assert_eq!(decision.bindings, [binding.because("rule p")]);
    let range = |name| Object::new("v1", "LimitRange", name).because("rule p");
    assert_eq!(decision.objects, ["cart", "shop"].map(range));

    let report = import(&[policy]);
    assert_eq!(report["forNewNamespaces"], json!(["p"]));
    assert_eq!(
        report["grants"],
        json!({
            "roles": ["ClusterRole/edit"], "subjects": ["Group/oidc:*"], "secrets": ["infra/pull"],
            "configMaps": [], "objects": [{"group": "", "kind": "LimitRange", "name": null}],
        })
    );
}

#[test]
fn a_template_splices_whole_values_and_fills_in_text() {
    let decision = decide(&templating(
        r#"
apiVersion: example.com/v1
kind: Route
metadata:
  name: (( object.metadata.name ))-(( size(")") + (1) ))
  namespace: (( namespaceObject.metadata.name ))
spec:
  apps: (( object.metadata.annotations['a.io/apps'].split(',') ))
  plain: [no, 0644, '\((a))']
---
"#,
    ));
    let spec = json!({"apps": ["shop", "cart"], "plain": ["no", 420, "((a))"]});
    let route = Object::new("example.com/v1", "Route", "web-prod-2").field("spec", spec);
    assert_eq!(decision.objects, [route.if_not_present().because("rule p")]);
}

#[test]
fn a_policy_that_fails_keeps_its_objects_and_the_access_that_it_can_compute() {
    let decision = decide(&templating(
        "
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: b, namespace: (( object.metadata.name ))}
roleRef: {kind: ClusterRole, name: edit}
subjects: [{kind: Group, name: ops}, {kind: Group, name: (( object.metadata.labels.owner ))}]
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: (( object.metadata.name ))}}",
    ));
    assert_eq!((decision.bindings, decision.objects), (vec![], vec![]));
    let Problem { message, keeps, .. } = &decision.problems[0];
    assert!(message.contains("(( object.metadata.labels.owner )): no such key"), "{message}");
    let binding = Binding::to_cluster_role("b", "edit").group("ops");
    assert_eq!(*keeps, [Kept::Object(Object::new("v1", "LimitRange", "l")), binding.into()]);
}

#[test]
fn constraints_choose_a_namespace_by_its_own_labels_and_name() {
    let excluded = "{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']";
    for (field, value, expected) in [
        ("namespaceSelector", "{matchLabels: {team: Web}}".to_owned(), 1),
        ("namespaceSelector", "{matchLabels: {team: Data}}".to_owned(), 0),
        (
            "objectSelector",
            "{matchExpressions: [{key: team, operator: DoesNotExist}]}".to_owned(),
            0,
        ),
        ("excludeResourceRules", format!("[{excluded}, resourceNames: [web]}}]"), 1),
        ("excludeResourceRules", format!("[{excluded}, resourceNames: [web-prod]}}]"), 0),
    ] {
        let mut policy = applying("[resource.Get('v1', 'configmaps', 'infra', 'ca')]");
        policy["spec"]["matchConstraints"][field] = yaml(&value);
        assert_eq!(decide(&policy).config_maps.len(), expected, "{field}: {value}");
    }
}

#[test]
fn mutations_add_to_accounts_in_order() {
    let decision = decide(&mutating(&[
        merging(
            "has(object.automountServiceAccountToken) ? Object{} : Object{
               automountServiceAccountToken: false,
               metadata: Object.metadata{labels: {'team': namespaceObject.metadata.labels.team}}}",
        ),
        patching(
            "object.automountServiceAccountToken ? [] : [
               JSONPatch{op: 'add', path: '/imagePullSecrets',
                         value: object.?imagePullSecrets.orValue([]) + [{'name': 'pull'}]},
               JSONPatch{op: 'replace', path: '/metadata/labels/team', value: 'all'},
               JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey('a.io/b'),
                         value: object.metadata.namespace}]",
        ),
    ]));
    assert_eq!(decision.problems, []);
    let account = Account::amend("default").automount_token(false).pull_secret("pull");
    let account = account.label("team", "all").annotation("a.io/b", "web-prod");
    assert_eq!(decision.accounts, [account.because("rule p")]);
}

#[test]
fn a_policy_runs_with_the_defaults_that_the_api_server_fills_in() {
    let mut cloning = applying("[resource.Get('v1', 'secrets', 'infra', 'pull')]");
    cloning["spec"]["evaluation"] = json!({"skipBackgroundRequests": true});
    assert_eq!(decide(&cloning).secrets.len(), 1);

    let mut amending = mutating(&[merging("Object{automountServiceAccountToken: false}")]);
    amending["spec"]["evaluation"] =
        json!({"skipBackgroundRequests": true, "useServerSideApply": true});
    assert_eq!(decide(&amending).accounts.len(), 2);
}

#[test]
fn a_patch_that_empties_an_accounts_pull_secrets_is_a_problem() {
    let emptying = patching("[JSONPatch{op: 'add', path: '/imagePullSecrets', value: []}]");
    let problems = decide(&mutating(&[emptying])).problems;
    let [Problem { message, .. }] = problems.as_slice() else { panic!("{problems:?}") };
    assert!(message.contains("app: mutations[0]: it removes imagePullSecrets"), "{message}");
}

#[test]
fn of_two_policies_with_one_name_either_can_be_ignored() {
    let both = [
        applying("[resource.Get('v1', 'secrets', 'infra', 'pull')]"),
        policy("MutatingPolicy", "pods", json!({})),
    ];
    let report = import_ignoring(&both, &["MutatingPolicy/p"]);
    assert_eq!(report["refusals"], json!([]));
    assert_eq!(report["grants"]["secrets"], json!(["infra/pull"]));

    let notes = import_ignoring(&both, &["p"])["notes"].to_string();
    assert!(notes.contains("leaves out each of GeneratingPolicy/p, MutatingPolicy/p"), "{notes}");
}

#[test]
fn an_exception_to_a_policy_stops_its_import() {
    let exception = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "PolicyException",
        "metadata": {"name": "e"}, "spec": {"policyRefs": [{"name": "p"}]},
    });
    let documents = [applying("[resource.Get('v1', 'secrets', 'infra', 'pull')]"), exception];
    let refusals = import(&documents)["refusals"].to_string();
    assert!(refusals.contains("PolicyException e limits rule p,"), "{refusals}");
    assert_eq!(import_ignoring(&documents, &["p"])["refusals"], json!([]));
}

#[test]
fn anything_else_is_refused_by_policy_and_cause() {
    let range = "[{'apiVersion': 'v1', 'kind': 'LimitRange', 'metadata': {'name': 'l'}}]";
    let with = |field: &str, value: &str| {
        let mut policy = applying(range);
        policy["spec"][field] = yaml(value);
        policy
    };
    let condition =
        |source: &str| with("matchConditions", &format!("[{{name: c, expression: {source:?}}}]"));
    let elsewhere = |namespace: &str| {
        with("generate", &format!("[{{expression: \"generator.Apply({namespace}, {range})\"}}]"))
    };
    let source = "resource.Get('v1', 'secrets', 'a', 'b')";
    let config_map = "'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'c'}";
    for (policy, cause) in [
        (policy("ValidatingPolicy", "pods", json!({})), "is a ValidatingPolicy"),
        (with("paramKind", "{kind: A}"), "paramKind is not supported"),
        (with("evaluation", "{admission: {enabled: false}}"), "admission.enabled"),
        (with("matchConstraints", "{resourceRules: [{resources: [pods]}]}"), "is for pods"),
        (condition("request.operation == 'UPDATE'"), "matchCondition c is for an update"),
        (condition("object.metadata.name != oldObject.metadata.name"), "is for an update"),
        (condition("request.userInfo.username == 'a'"), "userInfo"),
        (elsewhere("'argocd'"), "namespace is \"argocd\""),
        (elsewhere("object.metadata.labels.home"), "namespace is computed"),
        (elsewhere("object.metadata.name + '-dev'"), "own namespace"),
        (applying("[resource.List('v1', 'secrets', 'a')]"), "resource.List is not supported"),
        (applying("[resource.Get('v1', 'services', 'a', 'b')]"), "of services"),
        (applying(&format!("[{{{config_map}, 'data': {source}.data}}]")), "unknown field \"data\""),
        (applying(&format!("[{{{config_map}, 'data': dyn({source}).data}}]")), "cannot be read"),
        (applying("[object.metadata.annotations]"), "written out"),
        (applying(&range.replace("LimitRange", "Secret")), "Secret from data"),
        (applying(&range.replace("LimitRange", "Namespace")), "it has no namespace"),
        (applying(&range.replace("'l'", "object.metadata.uid")), "unknown field \"uid\""),
        (templating("{apiVersion: v1, kind: LimitRange, metadata: {name: l}}"), "is missing"),
        (templating("a: (( b"), "no closing"),
        (templating("(( a )): b"), "cannot have a placeholder"),
        (mutating(&[merging("Object{secrets: [Object.secrets{name: 'a'}]}")]), "Object.secrets"),
        (mutating(&[merging("Object{imagePullSecrets: []}")]), "removes imagePullSecrets"),
        (
            mutating(&[patching("[JSONPatch{op: 'remove', path: '/secrets'}]")]),
            "remove of /secrets",
        ),
    ] {
        let Err(refusal) = load_settings(&json!({"policies": [policy]})) else {
            panic!("{policy} is accepted");
        };
        assert!(refusal.contains("rule p cannot run") && refusal.contains(cause), "{refusal}");
        assert!(load_settings(&json!({"policies": [policy], "ignoreRules": ["p"]})).is_ok());
    }
}
