//! A tenant who inflates an object keeps no access by it, loses no data, and takes little memory.

use crate::OWNERSHIP;
use sakeeper_tests::api::{NAMESPACES, accounts, bindings, pull_secrets, secrets};
use sakeeper_tests::{Controller, Plane, wait_until};
use serde_json::{Value, json};

const POLICY: &str =
    "settings: {rules: [{match: {selector: team}, secrets: [{from: infra/registry}],
    accounts: [{name: 'app-*', annotations: {role: admin}, imagePullSecrets: [registry]}],
    bindings: [{name: team, clusterRole: edit, subjects: [{kind: Group, name: team}]}]}]}";
const FLAGS: &str = "--policy policy.yaml --allow-role ClusterRole/edit --allow-subject Group/team \
    --allow-secret infra/registry";

/// With the namespace `web`, in which the policy has given `app-0` and so on all that it wants.
fn start(account_count: usize) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.create_registry_secret();
    plane.create_namespace("web", "team: a");
    plane.files.policy(POLICY);
    let controller = plane.files.start(FLAGS);
    for number in 0..account_count {
        plane.create_account("web", &format!("app-{number}"), "");
        plane.wait_for_pull_secrets("web", &format!("app-{number}"), &["registry"]);
    }
    controller.settle(&plane);
    (plane, controller)
}

fn account_path(number: usize) -> String {
    format!("{}/app-{number}", accounts("web"))
}

fn binding_path() -> String {
    format!("{}/team", bindings("web"))
}

fn many_keys(count: usize, value: Value) -> Value {
    (0..count).map(|number| (format!("k{number}"), value.clone())).collect()
}

/// Ours is the last.
fn many_pull_secrets(count: usize) -> Value {
    let theirs = (0..count).map(|number| json!({"name": format!("{number:x}")}));
    theirs.chain([json!({"name": "registry"})]).collect()
}

fn has_role(account: &Value) -> bool {
    !account["metadata"]["annotations"]["role"].is_null()
}

#[test]
fn inflated_accounts_lose_our_annotation_and_nothing_of_their_own() {
    let (plane, controller) = start(5);
    let padded_record = json!({
        "v": 3,
        "object": "web/app-4",
        "annotations": {"role": {"set": "admin"}},
        "labels": many_keys(10_000, json!({"set": ""})),
    });
    let labels: Value = (0..10_000).map(|number| (format!("f:k{number}"), json!({}))).collect();
    let managers = json!([{
        "manager": "tenant", "operation": "Apply", "apiVersion": "v1",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": labels}},
    }]);
    let inflations = [
        json!({"imagePullSecrets": many_pull_secrets(60_000)}),
        json!({"metadata": {"labels": many_keys(5000, json!(""))}}),
        json!({"metadata": {"annotations": many_keys(5000, json!(""))}}),
        json!({"metadata": {"managedFields": managers}}),
        json!({"metadata": {"annotations": {OWNERSHIP: padded_record.to_string()}}}),
    ];
    for (number, inflation) in inflations.iter().enumerate() {
        plane.patch(&account_path(number), inflation.clone());
    }
    controller.settle(&plane);
    plane.label("web", "team: null");
    for number in 0..inflations.len() {
        wait_until("the annotation is gone", || {
            !has_role(&plane.get(&account_path(number)).unwrap())
        });
    }

    let account = |number| plane.get(&account_path(number)).unwrap();
    assert_eq!(account(0)["imagePullSecrets"], inflations[0]["imagePullSecrets"]);
    assert_eq!(account(1)["metadata"]["labels"], inflations[1]["metadata"]["labels"]);
    assert_eq!(account(2)["metadata"]["annotations"], inflations[2]["metadata"]["annotations"]);
    assert!(pull_secrets(&account(1)).is_empty());
    controller.wait_for_line(&["app-0 is left over", "too many pull secrets"]);
    plane.patch(&account_path(0), json!({"imagePullSecrets": many_pull_secrets(1)}));
    plane.wait_for_pull_secrets("web", "app-0", &["0"]);

    plane.patch(&account_path(0), json!({"imagePullSecrets": many_pull_secrets(2000)}));
    plane.label("web", "team: a");
    controller.wait_for_line(&["app-0", "is refused", "too many pull secrets"]);
    wait_until("the annotation is back", || has_role(&account(0)));
    assert_eq!(account(0)["imagePullSecrets"], many_pull_secrets(2000));
}

#[test]
fn an_inflated_binding_and_copy_are_repaired_and_an_inflated_namespace_is_served() {
    let (plane, controller) = start(1);
    let ours = plane.get(&binding_path()).unwrap()["subjects"].take();
    let users: Value =
        (0..20_000).map(|number| json!({"kind": "User", "name": number.to_string()})).collect();
    plane.patch(&binding_path(), json!({"subjects": users}));
    wait_until("the binding is repaired", || {
        plane.get(&binding_path()).unwrap()["subjects"] == ours
    });

    let source = plane.secret("infra", "registry").unwrap();
    plane.patch(
        &format!("{}/registry", secrets("web")),
        json!({"data": many_keys(5000, json!("eA=="))}),
    );
    wait_until("the copy is repaired", || {
        plane.secret("web", "registry").is_some_and(|copy| copy["data"] == source["data"])
    });

    let labels = many_keys(20_000, json!(""));
    plane.patch(&format!("{NAMESPACES}/web"), json!({"metadata": {"labels": labels}}));
    controller.settle(&plane);
    assert!(plane.get(&binding_path()).is_some());
    plane.label("web", "team: null");
    wait_until("its access is gone", || {
        plane.get(&binding_path()).is_none() && !has_role(&plane.get(&account_path(0)).unwrap())
    });
    assert!(controller.log().lines().all(|line| line.len() < 5000));
}

/// What the heap and the stacks hold, in MiB.
#[cfg(target_os = "linux")]
fn memory(controller: &Controller) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_number_of_inflated_accounts() {
    let (plane, controller) = start(12);
    let idle = memory(&controller);
    let list = many_pull_secrets(60_000);
    let inflate = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            plane.patch(&account_path(number), json!({"imagePullSecrets": list}));
        }
        controller.settle(&plane);
        memory(&controller)
    };
    // The allocator may keep what it took to read one.
    let with_two = inflate(0..2);
    let with_twelve = inflate(2..12);
    println!("{idle} MiB idle, {with_two} MiB with two, {with_twelve} MiB with twelve");
    // Cached whole, the ten lists take 32 MiB.
    assert!(with_twelve <= with_two + 15, "it grew from {with_two} to {with_twelve} MiB");
}
