//! What objects of any kind cost in memory, and what other people's cost. The cases build on each
//! other, on one control plane.

use crate::contender::{fresh_plane, mebibytes, sakeeper, wait_for_writes};
use crate::report::figure;
use sakeeper_tests::api::{NAMESPACES, in_parallel};
use sakeeper_tests::{Controller, Plane};
use serde_json::json;

const BARE: &str = "--policy policy.yaml";
/// All ConfigMaps are granted, so that the watch brings other people's too.
const WITH_OBJECTS: &str = "--policy policy.yaml --allow-resource configmaps
    --allow-resource networkpolicies.networking.k8s.io --allow-resource resourcequotas
    --allow-resource limitranges --allow-resource roles.rbac.authorization.k8s.io";
/// The ConfigMap differs in each namespace, so that nothing of it can be shared.
const OBJECTS: [&str; 5] = [
    "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny},
      spec: {podSelector: {}, policyTypes: [Ingress]}}",
    "{apiVersion: v1, kind: ResourceQuota, metadata: {name: tier},
      spec: {hard: {requests.cpu: 8000m, requests.memory: 16Gi}}}",
    "{apiVersion: v1, kind: LimitRange, metadata: {name: defaults},
      spec: {limits: [{type: Container, default: {cpu: 500m, memory: 256Mi}}]}}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader},
      rules: [{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list, watch]}]}",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {home: '${namespace.name}'}}",
];
const OTHERS_PER_NAMESPACE: usize = 2;

pub fn run(namespaces: usize) {
    println!("| Peak RSS at {namespaces} namespaces, MiB | As they are made | After a restart |");
    println!("|---|---|---|");
    let plane = fresh_plane(namespaces);

    plane.files.policy("settings: {scope: {names: ['n-*']}}");
    let controller = sakeeper(&plane, BARE);
    wait_for_writes(&controller, &[], namespaces);
    drop(row("A bare `default`", &plane, controller, BARE));

    let objects = OBJECTS.join(", ");
    plane.files.policy(&format!(
        "settings: {{scope: {{names: ['n-*']}}, rules: [{{objects: [{objects}]}}]}}"
    ));
    let controller = sakeeper(&plane, WITH_OBJECTS);
    wait_for_writes(&controller, &[], namespaces * OBJECTS.len());
    let controller = row("And five objects in each", &plane, controller, WITH_OBJECTS);

    let others = namespaces * OTHERS_PER_NAMESPACE;
    in_parallel(others, |n| {
        let config_map =
            json!({"metadata": {"name": format!("other-{n}")}, "data": {"key": "x".repeat(1024)}});
        plane.create(&format!("{NAMESPACES}/n-{}/configmaps", n % namespaces), config_map);
    });
    // A watch delivers in order, so this repair shows that all of those have arrived.
    plane.delete(&format!("{NAMESPACES}/n-0/configmaps/settings"));
    wait_for_writes(&controller, &[], 1);
    row(&format!("And {others} ConfigMaps of other people's"), &plane, controller, WITH_OBJECTS);
}

/// Measures the controller, and then another in its place, which it returns.
fn row(case: &str, plane: &Plane, controller: Controller, flags: &str) -> Controller {
    controller.wait_until_idle();
    let while_made = figure(mebibytes(&controller, "VmHWM"));
    drop(controller);

    let restarted = sakeeper(plane, flags);
    restarted.wait_until_ready();
    restarted.wait_until_idle();
    assert_eq!(restarted.metric(&["sakeeper_changes_total"]), 0.0, "a restart must write nothing");
    println!("| {case} | {while_made} | {} |", figure(mebibytes(&restarted, "VmHWM")));
    restarted
}
