//! What users wrote for release 1, and what it stored, still opens.

use crate::frozen::{assert_only_records_changed, put_back};
use sakeeper_tests::api::{accounts, bindings};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::tools::{free_port, repository};
use sakeeper_tests::{Plane, Workspace, wait_until, yaml};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FOLDER: &str = "tests/frozen/release-1";
const ROLES: &str = "--allow-role ClusterRole/edit --allow-role Role/releaser";
const SERVED: [&str; 4] = ["ops", "team-a", "team-b", "team-c"];

fn written(name: &str) -> String {
    std::fs::read_to_string(repository().join(FOLDER).join(name)).unwrap()
}

fn recorded(name: &str) -> Value {
    serde_json::from_str(&written(&format!("recorded/{name}.json"))).unwrap()
}

/// Equal, except that objects may have gained keys.
#[track_caller]
fn assert_extends(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            for (key, then) in then {
                assert_extends(&now[key], then, &format!("{at}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_extends(now, then, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn eval_prints_the_same_for_its_document() {
    let files = Workspace::new();
    files.write("policy.yaml", written("policy.yaml"));
    files.write("original.yaml", written("original.yaml"));
    for (case, flags) in [
        ("plain", "--policy ."),
        ("reasons", "--policy . --reasons --allow-role Role/releaser"),
        ("flags", "--namespace-selector env=dev --system-namespace ops"),
    ] {
        let now = files.run(&format!("eval -f original.yaml -o json {flags}")).json();
        assert_extends(&now, &recorded("eval")[case], case);
    }
}

fn objects(plane: &Plane) -> Vec<Value> {
    let lists = SERVED.iter().flat_map(|namespace| [accounts(namespace), bindings(namespace)]);
    lists.flat_map(|path| plane.list(&path)).collect()
}

/// The cluster as release 1 left it, with each object's `managedFields`.
fn plane_after_release_1() -> Plane {
    let stored = recorded("cluster");
    let plane = Plane::start();
    for namespace in written("original.yaml").split("---").filter(|d| d.contains("Namespace,")) {
        plane.kubectl("create -f -", namespace).exits(0);
    }
    for object in stored["objects"].as_array().unwrap() {
        let mut object = object.clone();
        object["kind"] =
            if object["roleRef"].is_object() { "RoleBinding" } else { "ServiceAccount" }.into();
        put_back(&plane, &object);
    }
    plane.kubectl("apply -f -", &written("crd.yaml")).exits(0);
    wait_until("the CRD is served", || plane.answers(POLICIES));
    plane.set_policy("");
    let path = format!("{POLICIES}/test");
    plane.patch(&path, json!({"spec": stored["policy"]["spec"]}));
    plane.patch(&format!("{path}/status"), json!({"status": stored["policy"]["status"]}));
    plane
}

#[test]
fn its_records_are_migrated_and_its_objects_are_withdrawn_to_their_original_values() {
    let plane = plane_after_release_1();
    let (before, status) = (objects(&plane), plane.policy()["status"].take());
    assert_eq!(before.len(), 11);
    // Its CRD and its status are still in place, as in the middle of an upgrade.
    let controller = plane.files.start(&format!("--policy-name test {ROLES}"));
    controller.settle(&plane);
    let has_record =
        |object: &&Value| object["metadata"]["annotations"][crate::OWNERSHIP].is_string();
    assert_only_records_changed(&plane, before.iter().filter(has_record).count());
    // It was stored a moment before the namespace with a problem was counted.
    let now = plane.wait_for_status(|status| status["failing"] == 1);
    for (key, then) in status.as_object().unwrap() {
        match key.as_str() {
            "failing" | "failures" => {}
            "conditions" => assert_eq!(now[key][0], then[0]),
            // The built-in module is rebuilt with each release.
            "activeDigest" => assert!(now[key].is_string()),
            _ => assert_extends(&now[key], then, key),
        }
    }

    plane.set_policy("prune: true, settings: {scope: {names: [none]}}");
    plane.wait_for_verdict("Accepted");
    controller.settle(&plane);
    let content = |object: &Value| {
        let metadata = &object["metadata"];
        let place = [&metadata["namespace"], &metadata["name"]].map(Value::to_string).concat();
        let fields = ["imagePullSecrets", "automountServiceAccountToken"].map(|key| &object[key]);
        (place, json!([metadata["labels"], metadata["annotations"], fields]))
    };
    let bare = |namespace| json!({"metadata": {"namespace": namespace, "name": "default"}});
    let original = written("original.yaml");
    let original = original.split("---").filter(|text| text.contains("ServiceAccount")).map(yaml);
    assert_eq!(
        objects(&plane).iter().map(content).collect::<BTreeMap<_, _>>(),
        original.chain(SERVED.map(bare)).map(|object| content(&object)).collect()
    );

    plane.files.run("policy rollback").exits(0);
    assert_eq!(plane.policy()["spec"]["settings"], status["accepted"]["spec"]["settings"]);
}

#[test]
fn its_metrics_have_their_names_types_and_labels() {
    let (plane, port) = (Plane::start(), free_port());
    plane.files.write("policy.yaml", written("policy.yaml"));
    plane.kubectl("create -f -", &written("original.yaml")).exits(0);
    let webhook =
        format!("--webhook-address 127.0.0.1:{port} --webhook-url https://127.0.0.1:{port}");
    let controller = plane.files.start(&format!("--policy . {ROLES} --leader-elect {webhook}"));
    controller.settle(&plane);
    wait_until("the webhook has been called", || {
        plane.kubectl("create sa probe -n ops --dry-run=server", "").exits(0);
        controller.metric(&["sakeeper_admission_requests_total"]) > 0.0
    });
    let mut metrics = json!({});
    for line in controller.page("/metrics").1.lines() {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|l| l.split_once(' ')) {
            metrics["types"][family] = kind.into();
        } else if !line.starts_with('#') {
            let (series, labels) = line.split_once(['{', ' ']).unwrap();
            metrics["series"][series] = json!({});
            for (label, _) in labels.split(',').filter_map(|pair| pair.split_once('=')) {
                metrics["series"][series][label] = true.into();
            }
        }
    }
    assert_extends(&metrics, &recorded("metrics"), "metrics");
}
