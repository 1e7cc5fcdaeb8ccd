//! Clusters as earlier releases left them open whole.

use crate::OWNERSHIP;
use sakeeper_tests::api::{NAMESPACES, RBAC, bindings, name_of, pull_secrets};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::tools::{repository, tool};
use sakeeper_tests::{Outcome, Plane, wait_until};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::PathBuf;

const FLAGS: &str =
    "--allow-role ClusterRole/edit --allow-subject Group/oidc:* --allow-secret infra/registry
    --leader-elect --leader-elect-resource-namespace sakeeper-system";

fn frozen(name: &str) -> PathBuf {
    repository().join("tests/frozen/release-2").join(name)
}

/// Puts an object back as it was stored, with its `managedFields`, generation and status.
pub fn put_back(plane: &Plane, stored: &Value) {
    let namespace = stored["metadata"]["namespace"].as_str().unwrap_or_default();
    let collection = match stored["kind"].as_str().unwrap() {
        "Namespace" => NAMESPACES.to_owned(),
        "ServiceAccountPolicy" => POLICIES.to_owned(),
        "RoleBinding" => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
        kind => format!("{NAMESPACES}/{namespace}/{}s", kind.to_lowercase()),
    };
    let path = format!("{collection}/{}", name_of(stored));
    let mut object = stored.clone();
    object["metadata"]["resourceVersion"].take();
    let generations = stored["metadata"]["generation"].as_u64().unwrap_or(1);
    if generations > 1 {
        object["spec"]["refresh"] = "1".into();
    }
    plane.create(&collection, object);
    for generation in 2..=generations {
        let refresh = (generation < generations).then(|| generation.to_string());
        plane.patch(&path, json!({"spec": {"refresh": refresh}}));
    }
    if collection == POLICIES {
        plane.patch(&format!("{path}/status"), json!({"status": stored["status"]}));
    }
    let managers = stored["metadata"].get("managedFields").cloned().unwrap_or(json!([{}]));
    plane.patch(&path, json!({"metadata": {"managedFields": managers}}));
}

/// The controller has written this many objects, each once, and nothing in them but the record.
#[track_caller]
pub fn assert_only_records_changed(plane: &Plane, objects: usize) {
    let mut writes = plane.writes();
    writes.sort();
    writes.dedup();
    assert_eq!((writes.len(), plane.writes().len()), (objects, objects), "{writes:#?}");
    assert!(writes.iter().all(|write| write.starts_with("patch ")), "{writes:#?}");
    let managed = ["serviceaccounts", "rolebindings", "secrets"].map(Value::from);
    let is_patch =
        |call: &Value| call["verb"] == "patch" && managed.contains(&call["objectRef"]["resource"]);
    for mut call in plane.audit().into_iter().filter(is_patch) {
        let mut patch = call["requestObject"].take();
        let record = patch["metadata"]["annotations"][OWNERSHIP].take();
        assert!(record.as_str().is_some_and(|text| text.starts_with(r#"{"v":3,"#)), "{call}");
        patch["metadata"]["resourceVersion"].take();
        patch.as_object_mut().unwrap().retain(|_key, value| *value != json!({}));
        let bare = json!({"metadata": {"annotations": {OWNERSHIP: null}, "resourceVersion": null}});
        assert_eq!(patch, bare);
    }
}

fn cluster(name: &str) -> Plane {
    let plane = Plane::start();
    plane.fill_in_edit();
    plane.kubectl(&format!("create -f {}", frozen("chart/crds").display()), "").exits(0);
    wait_until("the CRD is served", || plane.answers(POLICIES));
    let stored: Value = serde_json::from_slice(&std::fs::read(frozen(name)).unwrap()).unwrap();
    stored["items"].as_array().unwrap().iter().for_each(|object| put_back(&plane, object));
    plane
}

#[test]
fn a_hold_stays_a_hold_and_its_release_puts_back_what_records_of_version_1_saved() {
    let plane = cluster("one-policy.json");
    let held = plane.named_policy("platform").unwrap()["status"]["heldRemovals"].take();
    let controller = plane.files.start(&format!("--policy-name platform --upgrade-crd {FLAGS}"));
    controller.settle(&plane);
    // What was left over outside the scope is due now, and joins the hold.
    let status =
        plane.wait_for_status_of("platform", |status| status["conditions"][0]["reason"] == "Held");
    assert!(status["heldRemovals"].as_u64() > held.as_u64(), "{status:#}");
    assert_only_records_changed(&plane, plane.writes().len());
    assert!(plane.may_on_secrets("Group/oidc:on-call", "create", "web"));
    assert!(plane.may_on_secrets("Group/oidc:left", "create", "left"));

    plane.files.run("policy release platform --yes").exits(0);
    wait_until("it is revoked", || !plane.may_on_secrets("Group/oidc:on-call", "create", "web"));
    wait_until("so is the leftover", || !plane.may_on_secrets("Group/oidc:left", "create", "left"));
    controller.settle(&plane);
    let account = plane.account("web", "app").unwrap();
    assert_eq!(account["metadata"]["annotations"]["role-arn"], "role/theirs");
    assert_eq!(pull_secrets(&account), ["own", "registry"]);
}

#[test]
fn kept_modules_start_without_their_registry_and_records_of_version_2_are_withdrawn() {
    let plane = cluster("several-policies.json");
    Outcome::of(tool("cp").arg("-R").arg(frozen("keep-dir")).arg(plane.files.dir()), b"").exits(0);
    let key = frozen("cosign.pub");
    let controller = plane.files.start(&format!(
        "--all-policies --upgrade-crd {FLAGS} --plain-http-registry 127.0.0.1:9 --keep-dir keep-dir --module-key {}",
        key.display()
    ));
    for name in ["small", "large"] {
        let status = plane.named_policy(name).unwrap()["status"].take();
        let digest = status["activeDigest"].as_str().unwrap();
        controller.wait_for_metric(&["sakeeper_policy_info", name, digest], 1.0);
    }
    controller.settle(&plane);
    // What the orphaned policy left over goes, and all else only gets a new record.
    wait_until("the leftover is gone", || {
        plane.get(&format!("{}/sakeeper:old:clusterrole:edit", bindings("left"))).is_none()
    });
    let mut writes = plane.writes();
    writes.retain(|write| !write.contains("left/old") && !write.contains("sakeeper:old"));
    let objects = BTreeSet::from_iter(&writes);
    assert!(
        objects.len() == writes.len() && writes.iter().all(|write| write.starts_with("patch")),
        "{writes:#?}"
    );
    let all = plane.kubectl("get sa,rolebindings,secrets --all-namespaces -o json", "").stdout;
    assert!(all.contains(r#"{\"v\":3,"#) && !all.contains(r#"{\"v\":2,"#));
    plane.annotate("tenant", json!({"tenants.example.com/accounts": "api,worker"}));
    plane.wait_for_account("tenant", "worker");

    plane.delete(&format!("{POLICIES}/platform"));
    wait_until("it is withdrawn", || plane.named_policy("platform").is_none());
    let account = plane.account("web", "app").unwrap();
    assert_eq!(account["metadata"]["annotations"]["role-arn"], "role/theirs");
    assert_eq!(
        (pull_secrets(&account), &account["automountServiceAccountToken"]),
        (vec!["own"], &json!(false))
    );
    assert_eq!((plane.account("web", "deployer"), plane.secret("web", "registry")), (None, None));
    wait_until("it is revoked", || !plane.may_on_secrets("Group/oidc:web", "create", "web"));
}
