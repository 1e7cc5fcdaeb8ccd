//! The whole job under churn, swaps, rotations and API server restarts, to see that it ends converged
//! and how its memory moves.

use crate::contender::mebibytes;
use crate::job_setup::{self, OBJECTS, start_pod};
use crate::report::{figure, percentile};
use base64::prelude::*;
use sakeeper_tests::api::{NAMESPACES, name_of, pull_secrets, secrets};
use sakeeper_tests::chart::HOME;
use sakeeper_tests::{Plane, wait_until};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

const LIVE_NAMESPACES: usize = 1000;
const SWAP_EVERY: Duration = Duration::from_secs(30);
const RESTART_EVERY: Duration = Duration::from_secs(130);
const CHURN_PAUSE: Duration = Duration::from_millis(200);

pub fn run(minutes: usize) {
    let mut plane = job_setup::plane("");
    plane.create_namespaces("n", LIVE_NAMESPACES, "");
    publish(&plane, 0);
    let (controller, started) = start_pod(&plane);
    let (mut swaps, mut restarts, mut churned) = (0, 0, 0);
    let mut memory = vec![Vec::new(); minutes];
    while let Some(minute) = memory.get_mut(started.elapsed().as_secs() as usize / 60) {
        minute.push(mebibytes(&controller, "VmRSS"));
        destroy(&plane, &format!("n-{churned}"));
        plane.create_namespace(&format!("n-{}", churned + LIVE_NAMESPACES), "");
        churned += 1;
        if started.elapsed() > SWAP_EVERY * (swaps + 1) {
            swaps += 1;
            publish(&plane, swaps);
        }
        if started.elapsed() > RESTART_EVERY * (restarts + 1) {
            restarts += 1;
            plane.kill_server();
            plane.start_server();
        }
        std::thread::sleep(CHURN_PAUSE);
    }
    wait_until("it has converged", || plane.files.run("plan --all-policies").code == Some(0));
    let checked = check_without_sakeeper(&plane, churned..churned + LIVE_NAMESPACES, swaps);
    println!(
        "{checked} objects are right after {churned} namespaces replaced, {swaps} new modules and \
         {restarts} API server restarts."
    );
    let medians: Vec<String> = memory.iter().map(|minute| figure(percentile(minute, 50))).collect();
    println!("Median RSS in each minute, MiB: {}", medians.join(", "));
}

/// Each version is a new module, and changes an account and both copies in every namespace.
fn publish(plane: &Plane, version: u32) {
    let module = [sakeeper_sandbox::BUILTIN, &[0, 6, 1, b'x'], &version.to_le_bytes()].concat();
    let file = plane.files.write("module.wasm", module);
    plane
        .kubectl(&format!("create configmap v{version} -n {HOME} --from-file=m={file}"), "")
        .exits(0);
    let spec =
        format!("module: 'configmap://{HOME}/v{version}/m', prune: true, maxRemovals: 99999,");
    job_setup::set_delivery(plane, &spec, &format!("labels: {{v{version}: x}}"));
    let data = json!({"version": version.to_string()});
    plane.patch(&format!("{}/registry", secrets("infra")), json!({"stringData": data}));
    plane.patch(&format!("{NAMESPACES}/infra/configmaps/ca"), json!({"data": data}));
}

/// Does the namespace controller's work.
fn destroy(plane: &Plane, namespace: &str) {
    plane.delete(&format!("{NAMESPACES}/{namespace}"));
    for collection in BTreeSet::from(OBJECTS.map(|object| object.collection(namespace))) {
        plane.delete(&collection);
    }
    plane.finalize(namespace);
}

/// In case sakeeper and its plan share a fault. Returns how many objects it has checked.
fn check_without_sakeeper(plane: &Plane, live: Range<usize>, version: u32) -> usize {
    let mut expected = BTreeSet::new();
    for number in live.clone() {
        expected.extend(OBJECTS.map(|object| (object.plural, number, object.name.to_owned())));
    }
    let mut found = BTreeSet::new();
    for (plural, path) in BTreeSet::from(OBJECTS.map(|object| (object.plural, object.everywhere())))
    {
        for object in plane.list(&path) {
            let namespace = object["metadata"]["namespace"].as_str().unwrap();
            let number = namespace.strip_prefix("n-").and_then(|number| number.parse().ok());
            // With no namespace controller, a write that overtakes a namespace's deletion is never collected.
            let Some(number) = number.filter(|number| live.contains(number)) else { continue };
            assert!(is_right(plural, &object, number, version), "{object}");
            found.insert((plural, number, name_of(&object)));
        }
    }
    assert_eq!(Vec::from_iter(found.symmetric_difference(&expected)).first(), None);
    found.len()
}

fn is_right(plural: &str, object: &Value, namespace: usize, version: u32) -> bool {
    let name = name_of(object);
    match plural {
        "secrets" => object["data"]["version"] == BASE64_STANDARD.encode(version.to_string()),
        "configmaps" => object["data"]["version"] == version.to_string().as_str(),
        "networkpolicies" => {
            object["spec"] == json!({"podSelector": {}, "policyTypes": ["Ingress"]})
        }
        "resourcequotas" => object["spec"] == json!({"hard": {"pods": "50"}}),
        "serviceaccounts" => {
            let labels = json!({"sakeeper.dev/created": "true", format!("v{version}"): "x"});
            pull_secrets(object) == ["registry"]
                && (name != "ci" || object["metadata"]["labels"] == labels)
        }
        _ => {
            let subject =
                if name == "team" { format!("team:{namespace}") } else { "ci".to_owned() };
            let subjects = object["subjects"].as_array().unwrap();
            object["roleRef"]["name"] == "edit"
                && subjects.len() == 1
                && subjects[0]["name"] == subject
        }
    }
}
