//! What the commands show of objects of any kind, and of copies of ConfigMaps.

use sakeeper_tests::api::{NAMESPACES, RBAC};
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, wait_until, yaml};
use serde_json::{Value, json};

/// The server gives the NetworkPolicy `policyTypes`, and stores `1000m` as `1`.
pub const GUARDRAILS: &str = "settings: {rules: [{match: {selector: team},
    objects: [
      {apiVersion: v1, kind: ResourceQuota, metadata: {name: tier, labels: {tier: basic}}, spec: {hard: {requests.cpu: 1000m}}},
      {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}},
      {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {team: '${namespace.labels.team}'}, ifNotPresent: true}],
    configMaps: [{from: infra/ca, keys: [ca.crt]}]}]}";
pub const GRANTS: &str = "--allow-resource resourcequotas --allow-resource networkpolicies.networking.k8s.io \
    --allow-resource configmaps/notes --allow-configmap infra/ca";

pub fn network_policies(namespace: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")
}

pub fn quotas(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/resourcequotas")
}

pub fn config_maps(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/configmaps")
}

/// With the ConfigMap that `GUARDRAILS` copies.
pub fn plane_with_source() -> Plane {
    let plane = Plane::start();
    plane.create_namespace("infra", "");
    plane.create(
        &config_maps("infra"),
        yaml("{metadata: {name: ca}, data: {ca.crt: one, other: two}}"),
    );
    plane
}

/// Those of the one change to an object of this kind in a plan.
#[track_caller]
fn edits(plan: &Outcome, namespace: &str, kind: &str) -> Value {
    let mut changes = plan.json()["changes"].as_array().unwrap().clone();
    changes.retain(|change| change["namespace"] == namespace && change["kind"] == kind);
    assert_eq!(changes.len(), 1, "{}", plan.stdout);
    changes[0]["edits"].take()
}

#[test]
fn eval_shows_objects_and_copies_in_each_format() {
    let files = Workspace::new();
    let secret = "secrets: [{from: infra/tls, name: trust, keys: [ca.crt], labels: {use: ca}, copyMetadata: true}]";
    files.policy(&GUARDRAILS.replace("configMaps:", &format!("{secret}, configMaps:")));
    files.write(
        "ns.yaml",
        "{kind: Namespace, metadata: {name: a, labels: {team: web}}}\n---\n\
         {kind: Namespace, metadata: {name: b}}\n---\n\
         {kind: Namespace, metadata: {name: kube-public, labels: {team: web}}}",
    );
    let eval = |flags: &str| files.run(&format!("eval --policy . -f ns.yaml {flags}")).exits(0);

    let entries = eval("-o json").json();
    let expected = yaml(
        "{namespace: a, inScope: true, accounts: [{name: default}], problems: [],
          secrets: [{name: trust, from: infra/tls, keys: [ca.crt], labels: {use: ca}, copyMetadata: true}],
          configMaps: [{name: ca, from: infra/ca, keys: [ca.crt]}],
          objects: [
            {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {team: web}, ifNotPresent: true},
            {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}},
            {apiVersion: v1, kind: ResourceQuota, metadata: {name: tier, labels: {tier: basic}}, spec: {hard: {requests.cpu: 1000m}}}]}",
    );
    assert_eq!(entries[0], expected);
    assert_eq!(
        entries[1],
        yaml("{namespace: b, inScope: true, accounts: [{name: default}], problems: []}")
    );

    for format in ["text", "markdown"] {
        eval(&format!("-o {format}")).says(&[
            "  ResourceQuota tier",
            "    labels[tier]: \"basic\"\n    spec.hard[requests.cpu]: \"1000m\"\n",
            "  ConfigMap ca, a copy of infra/ca",
            "    labels[use]: \"ca\"\n    keys: ca.crt\n    copyMetadata: true\n",
            "    data.team: \"web\"\n    ifNotPresent: true\n",
            "  skipped: NetworkPolicy deny is not written",
        ]);
    }
    files
        .run("eval --policy . -f ns.yaml --strict --allow-resource resourcequotas --allow-configmap infra/other")
        .exits(2)
        .says(&["--allow-resource networkpolicies.networking.k8s.io", "--allow-configmap infra/ca"]);
}

#[test]
fn test_cases_expect_objects_and_copies_and_a_mismatch_is_a_diff() {
    let files = Workspace::new();
    files.policy(GUARDRAILS);
    let case = "cases:\n- name: web\n  namespace: {name: a, labels: {team: web}}\n";
    let expect = "  expect: {configMaps: [{name: ca, from: infra/ca, keys: [ca.crt]}], objects: [
        {kind: ResourceQuota, apiVersion: v1, spec: {hard: {requests.cpu: 1000m}}, metadata: {name: tier, labels: {tier: basic}}},
        {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {team: web}, ifNotPresent: true},
        {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}}]}\n";
    let test = |expect: &str, flags: &str| {
        files.write("tests/cases.yaml", format!("{case}{expect}"));
        files.run(&format!("policy test {flags}"))
    };
    test(expect, GRANTS).exits(0).says(&["1 passed"]);
    test(expect, "--allow-resource resourcequotas")
        .exits(1)
        .says(&["NetworkPolicy deny is refused"]);
    test(&expect.replace(", keys: [ca.crt]", ""), "").exits(1).says(&["ca.crt"]);
    test(&expect.replace("{name: deny}", "{name: deny, namespace: a}"), "").exits(1).says(&[
        "cases.yaml",
        "expect.objects[2].metadata",
        "namespace",
    ]);

    let report = test(&expect.replace("1000m", "2000m"), "").exits(1).stdout;
    let mut differing: Vec<String> =
        report.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    differing.retain(|line| line.starts_with(['-', '+']) && line.contains("requests.cpu"));
    assert_eq!(differing, ["- requests.cpu: 2000m", "+ requests.cpu: 1000m"], "{report}");

    test("", "--update").exits(0).says(&["1 updated"]);
    assert_mentions(&files.read("tests/cases.yaml"), &["configMaps:", "kind: NetworkPolicy"]);
    files.run("policy test").exits(0).says(&["1 passed"]);
}

#[test]
fn plan_and_explain_show_what_the_server_would_change_or_reject() {
    let plane = plane_with_source();
    plane.create_namespace("a", "team: web");
    plane.files.policy(GUARDRAILS);
    let run = |command: &str| plane.files.run(&format!("{command} --policy policy.yaml {GRANTS}"));

    run("plan --strict").exits(1).says(&[
        "+ ResourceQuota tier in a\n    + labels[tier]: \"basic\"\n    + spec.hard[requests.cpu]: \"1000m\"",
        "+ ConfigMap ca in a\n    + from: \"infra/ca\"\n    + data[ca.crt]: \"one\"\n",
    ]);
    run("explain a").exits(0).says(&["NetworkPolicy deny", ": missing"]);
    assert!(plane.list(&quotas("a")).is_empty());
    run("run --once").exits(0);
    run("plan --strict").exits(0).says(&["No changes"]);
    let explained = run("explain a").exits(0).stdout;
    assert_eq!(explained.matches(": exists").count(), 5, "{explained}");

    // Only the server can tell the tenant's rule from its own default.
    let deny = format!("{}/deny", network_policies("a"));
    let opened = plane.patch(&deny, yaml("{spec: {ingress: [{}]}}"));
    let plan = run("plan -o json").exits(1);
    assert_eq!(
        edits(&plan, "a", "NetworkPolicy"),
        json!([{"field": "spec.ingress[0]", "from": {}}])
    );
    run("explain a").exits(0).says(&[": differs", "- spec.ingress[0]: {}"]);
    assert_eq!(plane.get(&deny), Some(opened));

    // A reviewer who may only read still gets a plan.
    plane.grant(
        "reader",
        None,
        "[{apiGroups: ['', networking.k8s.io], resources: ['*'], verbs: [list, get, watch]}]",
    );
    let reader = format!("plan --strict --kubeconfig {}", plane.kubeconfig("limited"));
    run(&reader).exits(1).says(&["- spec.ingress[0]: {}", "has not checked all networkpolicies"]);

    plane.files.policy(&GUARDRAILS.replace("1000m", "'2'").replace("podSelector", "podSelecter"));
    let plan = run("plan -o json").exits(1);
    assert_eq!(
        edits(&plan, "a", "ResourceQuota"),
        json!([{"field": "spec.hard[requests.cpu]", "from": "1", "to": "2"}])
    );
    assert_mentions(
        &plan.json()["notes"].to_string(),
        &["NetworkPolicy deny would be rejected", "podSelecter"],
    );

    plane.create_namespace("b", "team: data");
    plane.create(&quotas("b"), yaml("{metadata: {name: tier}}"));
    run("explain b").exits(0).says(&[
        ": someone else's",
        "sakeeper adopt",
        "deny would be rejected",
    ]);
    run("plan --strict").exits(2).says(&["ObjectConflict in b", "2 failing"]);
}

#[test]
fn push_previews_objects_under_the_controllers_grants_and_status_reports_them() {
    let plane = plane_with_source();
    plane.install_crd();
    plane.create_namespace("a", "team: web");
    plane.create_namespace("guarded", "team: web");
    plane.files.policy(GUARDRAILS);
    // No controller has said what it grants yet.
    plane
        .files
        .run("policy push --timeout 1ms")
        .exits(2)
        .says(&["+ NetworkPolicy deny in 2 namespaces"]);

    plane.create(&quotas("a"), yaml("{metadata: {name: tier}}"));
    let _controller =
        plane.files.start(&format!("--policy-name test {GRANTS} --protected-namespaces guarded"));
    plane.wait_for_status(|status| {
        status["failing"] == 1 && status["conditions"][0]["status"] == "True"
    });
    plane
        .files
        .run("status")
        .exits(0)
        .says(&["ObjectConflict in a: ResourceQuota tier", "sakeeper adopt"]);
    plane
        .files
        .run("explain guarded --policy-name test")
        .exits(0)
        .says(&["Protected: NetworkPolicy deny"]);

    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}}";
    let next = GUARDRAILS
        .replace("keys: [ca.crt]", "keys: [ca.crt, other]")
        .replace("podSelector: {}", "podSelector: {matchLabels: {app: web}}")
        .replace("objects: [", &format!("objects: [{role},"));
    plane.files.policy(&next);
    plane.files.run("policy push").exits(0).says(&[
        "~ NetworkPolicy deny in a\n    + spec.podSelector.matchLabels.app: \"web\"",
        "+ data.other: \"two\"",
        "--allow-resource roles.rbac.authorization.k8s.io",
        "is active",
    ]);
    assert!(plane.list(&format!("{RBAC}/namespaces/a/roles")).is_empty());

    plane.files.policy(&next.replace("podSelector", "podSelecter"));
    plane
        .files
        .run("policy push")
        .exits(1)
        .says(&["deny would be rejected", "was refused (TrialFailed)"]);
    plane.files.run("status").exits(0).says(&["Refused", "podSelecter"]);
}

#[test]
fn a_custom_resource_is_planned_and_adopted_like_any_other() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    plane.files.policy(
        "settings: {rules: [{match: {selector: 'kubernetes.io/metadata.name=a'}, objects: [
           {apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {colour: red}}]}]}",
    );
    let flags = "--policy policy.yaml --allow-resource widgets.example.com";
    let run = |command: &str| plane.files.run(&format!("{command} {flags}"));
    run("plan --strict")
        .exits(2)
        .says(&["ResourceUnavailable in a", "no resource widgets.example.com"]);

    let definition = "{metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced,
        names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema:
          {type: object, properties: {spec: {type: object, properties: {colour: {type: string}, size: {type: integer, default: 3}}}}}}}]}}";
    plane.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", yaml(definition));
    let widgets = "/apis/example.com/v1/namespaces/a/widgets";
    wait_until("the CRD is served", || plane.answers(widgets));
    wait_until("it is in discovery", || {
        plane.answers("/apis/example.com") && plane.answers("/apis/example.com/v1")
    });
    plane.create(
        widgets,
        yaml(
            "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {colour: red}}",
        ),
    );
    run("adopt --selector= --kind widget --yes").exits(0).says(&["Adopted 1 object."]);
    run("run --once").exits(0);
    run("plan --strict").exits(0).says(&["No changes"]);

    plane.patch(&format!("{widgets}/w"), yaml("{spec: {size: 9}}"));
    let plan = run("plan -o json").exits(1);
    assert_eq!(edits(&plan, "a", "Widget"), json!([{"field": "spec.size", "from": 9, "to": 3}]));
}
