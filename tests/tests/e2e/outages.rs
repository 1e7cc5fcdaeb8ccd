//! A restart when a module's source is gone, or no longer holds it.

use crate::packaging::{assert_nothing_was_forbidden, install, run_pod};
use crate::signatures::Cosign;
use base64::prelude::*;
use sakeeper_engine::model::text::digest;
use sakeeper_tests::guests::{puppet, puppet_version};
use sakeeper_tests::process::Signal;
use sakeeper_tests::registry::Registry;
use sakeeper_tests::{Plane, wait_until};
use serde_json::{Value, json};

const MAPS: &str = "/api/v1/namespaces/sakeeper-system/configmaps";
const CI: &str = "settings: {accounts: [{name: ci}]}";

fn kept(plane: &Plane) -> Vec<Value> {
    plane.list(&format!("{MAPS}?labelSelector=sakeeper.dev/module%3Dkept"))
}

fn serves(plane: &Plane, namespace: &str) {
    plane.create_namespace(namespace, "");
    plane.wait_for_account(namespace, "ci");
}

#[test]
fn a_new_pod_starts_on_the_kept_module_while_the_registry_is_dead() {
    let plane = Plane::start();
    let (files, cosign, registry) =
        (&plane.files, Cosign::new(&plane.files), Registry::start(&plane.files));
    let host = registry.address.clone();
    let spec = install(&plane, "policy: {name: test, create: false}");
    let plain = format!("--plain-http-registry {host}");
    let flags = format!("{plain} --module-key a.pub --no-cache");
    let publish = |version: u8| {
        files.write("m.wasm", puppet_version(version));
        cosign.sign(
            "a",
            &files
                .run(&format!("policy push m.wasm oci://{host}/policy:{version} {plain}"))
                .exits(0)
                .stdout,
        );
        plane.set_policy(&format!("module: 'oci://{host}/policy:{version}', {CI}"));
    };
    publish(1);
    let controller = run_pod(&plane, &spec, &flags);
    plane.wait_for_verdict("Accepted");
    for version in [2, 3, 4] {
        publish(version);
        plane.wait_for_verdict("Accepted");
    }
    drop(registry);
    controller.stop(Signal::KILL);
    plane.kubectl("delete lease sakeeper -n sakeeper-system", "").exits(0);

    // With an edit in the meantime that cannot be fetched.
    plane.set_policy(&format!("module: 'oci://{host}/policy:5', {CI}"));
    let controller = run_pod(&plane, &spec, &flags);
    serves(&plane, "during");
    assert_eq!(plane.wait_for_verdict("FetchFailed")["activeDigest"], digest(&puppet_version(4)));
    wait_until("only the accepted and the previous one are kept", || kept(&plane).len() == 2);
    files.run(&format!("explain during --policy-name test {plain}")).says(&["ci", "generation 4"]);
    files.run(&format!("policy rollback {plain}")).exits(0);
    files.run(&format!("policy rollback {plain}")).exits(0).says(&[&digest(&puppet_version(3))]);
    assert_nothing_was_forbidden(&plane);
    controller.stop(Signal::TERM);

    // What is kept is trusted no more than the registry.
    let own = format!(
        "--policy-name test {plain} --no-cache --leader-elect-resource-namespace sakeeper-system"
    );
    files.run(&format!("run --once {own} --module-key a.pub")).exits(0);
    files.run(&format!("run --once {own} --module-key b.pub")).exits(2).says(&["unreachable"]);
    for mut copy in kept(&plane) {
        plane.delete(&format!("{MAPS}/{}", copy["metadata"]["name"].as_str().unwrap()));
        copy["binaryData"]["policy.wasm"] = BASE64_STANDARD.encode(puppet_version(9)).into();
        plane.create(MAPS, json!({"metadata": {"name": copy["metadata"]["name"]}, "binaryData": copy["binaryData"]}));
    }
    files
        .run(&format!("run --once {own}"))
        .exits(2)
        .says(&["ignoring sakeeper-kept-", "unreachable"]);
}

#[test]
fn a_module_too_large_for_the_cluster_is_kept_in_the_volume() {
    let plane = Plane::start();
    let (files, registry) = (&plane.files, Registry::start(&plane.files));
    let plain = format!("--plain-http-registry {}", registry.address);
    // A custom section of 2 MiB.
    files.write(
        "m.wasm",
        [puppet_version(0), vec![0, 0x80, 0x80, 0x80, 1], vec![0; 2 << 20]].concat(),
    );
    let tag = format!("oci://{}/policy:v1", registry.address);
    let pinned = files.run(&format!("policy push m.wasm {tag} {plain}")).exits(0).stdout;
    plane.install_crd();
    plane.set_policy(&format!("module: '{tag}', {CI}"));
    let flags = format!("--policy-name test {plain} --no-cache");
    files.start(&flags).wait_for_line(&["cannot keep", "--keep-dir"]);
    let controller = files.start(&format!("{flags} --keep-dir volume"));
    let folders = || files.path("volume/sakeeper").read_dir().into_iter().flatten().flatten();
    wait_until("it is kept", || folders().any(|it| it.path().join("signatures.json").exists()));
    // Only the status says which module the tag meant.
    plane.wait_for_verdict("Accepted");
    drop(registry);
    controller.stop(Signal::KILL);
    let controller = files.start(&format!("{flags} --keep-dir volume"));
    serves(&plane, "during");
    drop(controller);
    files.policy(&format!("module: '{}', {CI}", pinned.trim()));
    files.run(&format!("run --once --policy . {plain} --keep-dir volume")).exits(0);
}

#[test]
fn a_config_map_is_followed_and_a_restart_survives_a_bad_edit() {
    let plane = Plane::start();
    let spec = install(&plane, "policy: {name: test, create: false}");
    plane
        .kubectl(&format!("create configmap m -n sakeeper-system --from-file=m={}", puppet()), "")
        .exits(0);
    plane.set_policy(&format!("module: 'configmap://sakeeper-system/m/m', {CI}"));
    let controller = run_pod(&plane, &spec, "");
    plane.wait_for_verdict("Accepted");
    let edit = |bytes: &[u8]| {
        plane.patch(
            &format!("{MAPS}/m"),
            json!({"binaryData": {"m": BASE64_STANDARD.encode(bytes)}}),
        )
    };
    let swap_to = |version| {
        edit(&puppet_version(version));
        plane.wait_for_status(|status| {
            status["activeDigest"] == digest(&puppet_version(version))
                && status["conditions"][0]["status"] == "True"
        });
    };
    swap_to(1);
    edit(b"\xff not wasm");
    plane.wait_for_verdict("LoadFailed");
    controller.stop(Signal::TERM);
    let controller = run_pod(&plane, &spec, "");
    serves(&plane, "after");
    plane.files.run("explain after --policy-name test").says(&["LoadFailed", "ci"]);
    swap_to(2);
    assert_nothing_was_forbidden(&plane);
    controller.stop(Signal::TERM);

    // The rights that release 1 asked for.
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/sakeeper-system/roles/sakeeper-own";
    let mut rules = plane.get(role).unwrap()["rules"].take();
    rules
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|it| it["resources"][0] == "configmaps")
        .for_each(|it| it["verbs"] = json!(["get"]));
    plane.patch(role, json!({"rules": rules}));
    wait_until("the rights are gone", || {
        !crate::packaging::may(
            &plane,
            "namespace: sakeeper-system, resource: configmaps, verb: list",
        )
    });
    let controller = run_pod(&plane, &spec, "");
    serves(&plane, "with-get");
    swap_to(3);
    controller.wait_for_line(&["cannot keep", "configmaps"]);
}
