//! The chart's rights on objects and ConfigMaps, and its admission policies for them.

use crate::OWNERSHIP;
use crate::packaging::{helm, install, may, pod_spec, run_pod, token};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, RBAC, name_of};
use sakeeper_tests::chart::HOME;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Api, Controller, Plane, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

/// `nodes` is an operator's mistake.
const GRANTS: &str = "allowedConfigMaps: [infra/ca=trust], allowedResources: [nodes,
    networkpolicies.networking.k8s.io, resourcequotas/tier, roles.rbac.authorization.k8s.io/reader]";
/// sakeeper's account may not read pods, so the Role takes `escalate`.
const POLICY: &str = r#"webhook: {enabled: false}, policy: {name: test, spec: {settings: {
    scope: {selector: team}, rules: [{configMaps: [{from: infra/ca, name: trust}], objects: [
    {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, annotations: {note: 'a "b"'}},
     spec: {podSelector: {}, policyTypes: [Ingress]}},
    {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: starter},
     spec: {podSelector: {}}, ifNotPresent: true},
    {apiVersion: v1, kind: ResourceQuota, metadata: {name: tier}, spec: {hard: {pods: '10'}}},
    {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
     rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}]}]}}}"#;

const DENY: &str = "/apis/networking.k8s.io/v1/namespaces/a/networkpolicies/deny";
const STARTER: &str = "/apis/networking.k8s.io/v1/namespaces/a/networkpolicies/starter";
const QUOTA: &str = "/api/v1/namespaces/a/resourcequotas/tier";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/reader";
const COPY: &str = "/api/v1/namespaces/a/configmaps/trust";

fn network_policies(namespace: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")
}

fn config_maps(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/configmaps")
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// With the record that sakeeper would give it.
fn with_record(namespace: &str, name: &str) -> Value {
    let record = format!(r#"{{"v":3,"object":"{namespace}/{name}","created":true}}"#);
    json!({"metadata": {"name": name, "annotations": {OWNERSHIP: record}}})
}

/// As a backup or `kubectl get -o yaml` has it, without what only the server sets.
fn exported(plane: &Plane, path: &str) -> Value {
    let mut object = plane.get(path).unwrap();
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
    object
}

/// The chart with these values, once the namespace `a` has everything.
fn serving(values: &str) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.create_namespace("a", "team: x");
    plane.create_namespace("infra", "");
    plane.create(&config_maps("infra"), yaml("{metadata: {name: ca}, data: {ca.crt: first}}"));
    let pod = install(&plane, &format!("{values}, {POLICY}"));
    // Nothing of the controller's may get through just because admission is not in force yet.
    let account = Api::new(plane.server.clone(), &token(&plane));
    wait_until("the admission policy is in force", || {
        let path = format!("{}?dryRun=All", config_maps(HOME));
        let (_, answer) = account.call(Method::POST, &path, Some(&with_record(HOME, "probe")));
        answer.to_string().contains("protectedNamespaces")
    });
    let controller = run_pod(&plane, &pod, "");
    wait_until("all is made", || {
        [DENY, STARTER, QUOTA, ROLE, COPY].iter().all(|path| plane.get(path).is_some())
    });
    (plane, controller)
}

/// `rest` has the verb, and any name.
fn may_in_a(plane: &Plane, resource: &str, rest: &str) -> bool {
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    may(plane, &format!("namespace: a, group: '{group}', resource: {plural}, {rest}"))
}

#[track_caller]
fn assert_refused(api: &Api, method: Method, path: &str, body: Option<Value>, why: &str) {
    let (_, answer) = api.call(method, path, body.as_ref());
    assert_mentions(&answer.to_string(), &["ValidatingAdmissionPolicy", why]);
}

#[test]
fn its_account_is_confined_to_its_own_objects_and_a_tenant_cannot_forge_one() {
    let (plane, controller) = serving(&format!("{GRANTS}, revokeResources: [limitranges]"));
    assert_its_own_work_gets_through(&plane);
    controller.stop(Signal::TERM);
    assert_the_rights_are_by_name(&plane);
    assert_its_account_is_confined(&plane);
    assert_only_forgery_is_refused(&plane);

    for (grant, why) in [("secrets/x", "allowedSecrets"), ("NetworkPolicy", "allowedResources")] {
        helm(&plane, "template", &format!("allowedResources: [{grant}]")).exits(1).says(&[why]);
    }
}

fn assert_its_own_work_gets_through(plane: &Plane) {
    let opened = yaml(
        "{metadata: {name: deny}, spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{}]}}",
    );
    plane.must(Method::PUT, DENY, Some(&opened));
    plane.patch(ROLE, json!({"rules": []}));
    plane.patch(&format!("{}/ca", config_maps("infra")), yaml("data: {ca.crt: second}"));
    wait_until("all is repaired, also what has lost its record", || {
        let deny = plane.get(DENY).unwrap();
        deny["spec"]["ingress"].is_null()
            && deny["metadata"]["annotations"][OWNERSHIP].is_string()
            && plane.get(ROLE).unwrap()["rules"][0]["verbs"] == json!(["get"])
            && plane.get(COPY).unwrap()["data"]["ca.crt"] == "second"
    });

    // A manifest with a new field is tried by a dry run, and a quota's scopes are immutable.
    let scoped = POLICY.replace("{pods: '10'}", "{pods: '10'}, scopes: [BestEffort]");
    let values = format!("{GRANTS}, revokeResources: [limitranges], {scoped}");
    helm(plane, "upgrade", &values).exits(0);
    wait_until("the new version has passed its dry run, and the quota is made again", || {
        plane.get(QUOTA).is_some_and(|quota| quota["spec"]["scopes"] == json!(["BestEffort"]))
    });
}

fn assert_the_rights_are_by_name(plane: &Plane) {
    for (resource, rest) in [
        ("resourcequotas", "verb: list"),
        ("resourcequotas", "verb: create, name: other"),
        ("resourcequotas", "verb: update, name: tier"),
        ("resourcequotas", "verb: patch, name: tier, subresource: status"),
        ("configmaps", "verb: get, name: ca"),
        ("roles.rbac.authorization.k8s.io", "verb: escalate, name: other"),
        ("roles.rbac.authorization.k8s.io", "verb: bind, name: reader"),
        ("limitranges", "verb: create"),
    ] {
        assert!(!may_in_a(plane, resource, rest), "{resource}, {rest}");
    }
    assert!(!may(plane, "namespace: infra, resource: configmaps, name: ca, verb: patch"));
}

fn assert_its_account_is_confined(plane: &Plane) {
    let account = Api::new(plane.server.clone(), &token(plane));
    let only_its_own = "only the objects that it created";
    plane.create(&network_policies("a"), named("theirs"));
    for name in ["theirs", "starter"] {
        let path = format!("{}/{name}", network_policies("a"));
        assert_refused(&account, Method::DELETE, &path, None, only_its_own);
        assert_refused(&account, Method::PATCH, &path, Some(with_record("a", name)), only_its_own);
    }
    // As under Argo CD, where the right to delete outlasts the grant.
    let limit_ranges = format!("{NAMESPACES}/a/limitranges");
    plane.create(&limit_ranges, named("theirs"));
    assert_refused(&account, Method::DELETE, &format!("{limit_ranges}/theirs"), None, only_its_own);

    let no_record = json!({"metadata": {"annotations": {OWNERSHIP: null}}});
    assert_refused(&account, Method::PATCH, DENY, Some(no_record), "must carry its record");
    let create =
        |path: &str, body, why| assert_refused(&account, Method::POST, path, Some(body), why);
    create(&network_policies("a"), named("new"), "must carry its record");
    create(&network_policies("a"), with_record("b", "new"), "must carry its record");
    for namespace in ["kube-system", HOME] {
        create(&network_policies(namespace), with_record(namespace, "new"), "protectedNamespaces");
    }
    create("/api/v1/nodes", with_record("", "new"), "cluster-scoped");

    // In its own namespace it has the ConfigMaps in which it keeps modules, and no others.
    account.create(&config_maps(HOME), named("sakeeper-kept-1"));
    account.delete(&format!("{}/sakeeper-kept-1", config_maps(HOME)));
    let module = yaml("{metadata: {name: pushed}, data: {key: value}}");
    plane.create(&format!("{}?fieldManager=sakeeper", config_maps(HOME)), module);
    let pushed = format!("{}/pushed", config_maps(HOME));
    assert_refused(&account, Method::DELETE, &pushed, None, "or in its own");
}

fn assert_only_forgery_is_refused(plane: &Plane) {
    let rules = "[{apiGroups: [networking.k8s.io, ''], verbs: ['*'],
        resources: [networkpolicies, configmaps, resourcequotas, resourcequotas/status, limitranges]}]";
    plane.grant("tenant", Some("a"), rules);
    let tenant = Api::new(plane.server.clone(), "limited");
    let only_us = "only sakeeper may write the annotation";
    for path in [network_policies("a"), format!("{NAMESPACES}/a/limitranges")] {
        assert_refused(&tenant, Method::POST, &path, Some(with_record("a", "new")), only_us);
    }
    assert_refused(&tenant, Method::PATCH, COPY, Some(with_record("a", "trust")), only_us);
    // This one would make a guardrail the tenant's.
    let mut starter = exported(plane, STARTER);
    let record = starter["metadata"]["annotations"][OWNERSHIP].as_str().unwrap();
    let given_up =
        json!({"metadata": {"annotations": {OWNERSHIP: record.replace("starter", "deny")}}});
    assert_refused(&tenant, Method::PATCH, DENY, Some(given_up), only_us);

    tenant.patch(DENY, yaml("metadata: {labels: {mine: x}}"));
    tenant.patch(&format!("{QUOTA}/status"), yaml("status: {used: {pods: '1'}}"));
    tenant.delete(STARTER);
    starter["spec"]["ingress"] = json!([{}]);
    tenant.create(&network_policies("a"), starter);
    let backup = exported(plane, DENY);
    let mut renamed = backup.clone();
    renamed["metadata"]["name"] = "mine".into();
    tenant.create(&network_policies("a"), renamed);

    // As the namespace controller empties a namespace, and then as a restore fills it.
    tenant.delete(&network_policies("a"));
    assert_refused(&tenant, Method::POST, &network_policies("a"), Some(backup.clone()), only_us);
    plane.create(&network_policies("a"), backup);
}

fn revoking_roles(plane: &Plane, path: &str) -> Vec<String> {
    let mut roles = plane.list(path);
    roles.retain(|role| name_of(role).starts_with("sakeeper-revoke:"));
    for role in &roles {
        let options = &role["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
        assert_eq!(options, "Prune=false");
    }
    roles.iter().map(name_of).collect()
}

/// The grant of NetworkPolicies is narrowed to the name `starter`, and all the others are dropped.
fn assert_one_upgrade_cleans_up(namespaces: &str, roles: &str) {
    let (plane, old) = serving(&format!("{GRANTS}, namespaces: {namespaces}"));
    plane.wait_for_status(|status| status["resources"]["configmaps/trust"] == 1);
    plane.patch(ROLE, yaml("metadata: {finalizers: [example.com/stay]}"));
    let narrowed = format!(
        "allowedResources: [networkpolicies.networking.k8s.io/starter], namespaces: {namespaces}, {POLICY}"
    );
    // The second comes before any new pod has run.
    helm(&plane, "upgrade", &narrowed).exits(0);
    helm(&plane, "upgrade", &narrowed).exits(0);
    old.stop(Signal::TERM);
    wait_until("the rights to write are gone", || {
        !may_in_a(&plane, "resourcequotas", "name: tier, verb: patch")
    });
    plane.delete(STARTER);
    let new = run_pod(&plane, &pod_spec(&plane), "");
    wait_until("only what is still granted is there", || {
        [DENY, QUOTA, ROLE, COPY].iter().all(|path| plane.get(path).is_none())
            && plane.get(STARTER).is_some()
    });
    let remaining = json!({"networkpolicies.networking.k8s.io/starter": 0});
    plane.wait_for_status(|status| status["resources"] == remaining);
    new.stop(Signal::TERM);

    helm(&plane, "upgrade", &narrowed).exits(0);
    let expected = ["sakeeper-revoke:networkpolicies.networking.k8s.io:starter"];
    assert_eq!(revoking_roles(&plane, &format!("{RBAC}/{roles}")), expected);
    assert!(!pod_spec(&plane).to_string().contains("--revoke-resource"));
}

#[test]
fn one_upgrade_that_drops_grants_deletes_their_objects_and_the_next_ends_the_rights() {
    assert_one_upgrade_cleans_up("[]", "clusterroles");
}

#[test]
fn so_it_does_with_rights_only_in_listed_namespaces() {
    assert_one_upgrade_cleans_up("[a]", "namespaces/a/roles");
}
