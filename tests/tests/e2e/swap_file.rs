//! Swaps through `--policy FILE`.

use crate::NO_WRITES;
use sakeeper_tests::guests::puppet;
use sakeeper_tests::process::Signal;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::{Controller, Plane};
use std::io::Write;

pub const ACCEPTED: [&str; 2] = ["sakeeper_policy_swaps_total", "accepted"];
const REFUSED: [&str; 2] = ["sakeeper_policy_swaps_total", "refused"];

pub fn wanting(account: &str) -> String {
    format!("settings: {{rules: [{{accounts: [{{name: {account}}}]}}]}}")
}

fn compilations(controller: &Controller) -> f64 {
    controller.metric(&["sakeeper_module_compilations_total"])
}

#[test]
fn a_swap_reconciles_only_what_changed_and_new_settings_do_not_recompile() {
    let plane = Plane::start();
    plane.create_namespace("chosen", "pick: x");
    plane.create_namespace("other", "");
    plane.files.policy("");
    let controller = plane.files.start("--policy policy.yaml");
    controller.settle(&plane);
    let turns = || controller.lines_with(&["reconciled", "namespace=other"]).len();
    let before = turns();
    let swap = |number: f64, spec: &str| {
        plane.writes_after(&controller, || {
            plane.files.policy(spec);
            controller.wait_for_metric(&ACCEPTED, number);
        })
    };
    let picky = "settings: {rules: [{match: {selector: pick}, accounts: [{name: extra}]}]}";
    assert_eq!(swap(1.0, picky), ["create serviceaccounts chosen/extra 201"]);
    assert_eq!(swap(2.0, &picky.replace("selector: pick", "names: [chosen]")), NO_WRITES);
    assert_eq!((turns(), compilations(&controller)), (before, 1.0));

    (0..5).for_each(|edit| plane.files.policy(&wanting(&format!("edit-{edit}"))));
    plane.wait_for_account("other", "edit-4");
    plane.create_namespace("new", "");
    controller.settle(&plane);
    assert_eq!(plane.account_names("new"), ["default", "edit-4"]);

    controller.signal(Signal::HUP);
    controller.wait_for_line(&["the policy is unchanged"]);
}

#[test]
fn a_bad_candidate_is_refused_with_its_reason_while_the_old_policy_serves() {
    let plane = Plane::start();
    plane.create_namespace("trap", "trick: panic");
    plane.create_namespace("spin", "trick: loop");
    plane.files.policy(&wanting("old"));
    let controller = plane.files.start("--policy policy.yaml");
    let tricky = |tricks: &str| {
        format!("module: {}, settings: {{tricks: [{tricks}], accounts: [{{name: new}}]}}", puppet())
    };
    let candidates = [
        (Some("settings: {oops: 1}".to_owned()), "settings.oops"),
        (Some("module: ./absent.wasm".to_owned()), "absent.wasm"),
        (Some(tricky("panic")), "no luck in trap"),
        (Some(tricky("loop")), "in namespace spin"),
        (None, "cannot read it"),
    ];
    for (index, (spec, reason)) in candidates.into_iter().enumerate() {
        match spec {
            Some(spec) => plane.files.policy(&spec),
            None => std::fs::remove_file(plane.files.path("policy.yaml")).unwrap(),
        }
        controller.wait_for_line(&["refused the new policy", reason]);
        plane.create_namespace(&format!("n{index}"), "");
        plane.wait_for_account(&format!("n{index}"), "old");
    }
    assert_eq!(
        (controller.metric(&REFUSED), controller.page("/readyz").0, plane.count_accounts("new")),
        (5.0, 200, 0)
    );

    // A namespace that both fail on does not count against the candidate.
    plane.label("trap", "trick: null");
    plane.files.policy(&tricky("panic"));
    plane.wait_for_account("trap", "new");
    plane.label("trap", "trick: panic");
    controller.wait_for_metric(&["sakeeper_namespaces_failing"], 1.0);
    plane.files.policy(&tricky("panic").replace("name: new", "name: newer"));
    plane.wait_for_account("spin", "newer");
    assert_eq!(compilations(&controller), 2.0);
}

#[test]
fn a_half_written_document_waits_and_a_changed_module_is_picked_up() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    plane.files.write("policy.wasm", sakeeper_sandbox::BUILTIN);
    plane.files.policy("module: ./policy.wasm, settings: {scope: {names: [none]}}");
    let controller = plane.files.start("--policy policy.yaml");

    // The first half is a valid document that would serve every namespace.
    let mut file = std::fs::File::create(plane.files.path("policy.yaml")).unwrap();
    write!(file, "apiVersion: sakeeper.dev/v1alpha1\nkind: ServiceAccountPolicy\nspec:\n  module: ./policy.wasm\n").unwrap();
    controller.wait_for_line(&["waiting for a writer"]);
    writeln!(file, "  settings: {{accounts: [{{name: puppet}}]}}").unwrap();
    drop(file);
    controller.wait_for_line(&["refused", "settings.accounts"]);

    let module = std::fs::read(puppet()).unwrap();
    std::fs::write(plane.files.path("policy.wasm"), &module[..module.len() / 2]).unwrap();
    controller.wait_for_line(&["refused", "not a usable WebAssembly component"]);
    std::fs::write(plane.files.path("policy.wasm"), module).unwrap();
    plane.wait_for_account("a", "puppet");
    assert_eq!(plane.count_accounts("default"), 0);
}

#[test]
fn a_mounted_config_maps_symlink_flip_is_followed() {
    let plane = Plane::start();
    let (files, link) = (&plane.files, std::os::unix::fs::symlink);
    let publish = |version: &str| {
        files.write(&format!("mount/..{version}/policy.yaml"), document(&wanting(version)));
        link(format!("..{version}"), files.path("mount/..data_tmp")).unwrap();
        std::fs::rename(files.path("mount/..data_tmp"), files.path("mount/..data")).unwrap();
    };
    publish("v1");
    link("..data/policy.yaml".into(), files.path("mount/policy.yaml")).unwrap();
    let _controller = files.start("--policy mount/policy.yaml");
    for (old, new) in [("v1", "v2"), ("v2", "v3")] {
        plane.wait_for_account("default", old);
        publish(new);
        std::fs::remove_dir_all(files.path(&format!("mount/..{old}"))).unwrap();
    }
    plane.wait_for_account("default", "v3");
}

#[test]
fn a_swap_in_mid_sweep_leaves_no_namespace_behind_and_no_account_mixed() {
    let plane = Plane::start();
    plane.create_namespaces("n", 150, "");
    let version = |v: &str| {
        format!(
            "maxRemovals: 999, settings: {{rules: [{{accounts: [{{name: a, labels: {{v: {v}}}, imagePullSecrets: [{v}]}}]}}]}}"
        )
    };
    plane.files.policy(&version("one"));
    let controller = plane.files.start("--policy policy.yaml --kube-api-qps 100");
    plane.files.policy(&version("two"));
    controller.wait_for_metric(&ACCEPTED, 1.0);
    controller.settle(&plane);
    let accounts = plane.list("/api/v1/serviceaccounts?labelSelector=v=two");
    assert_eq!(
        accounts.iter().filter(|a| sakeeper_tests::api::pull_secrets(a) == ["two"]).count(),
        154
    );
    for body in plane
        .audit()
        .iter()
        .map(|call| &call["requestObject"])
        .filter(|body| body["imagePullSecrets"].is_array())
    {
        assert_eq!(body["metadata"]["labels"]["v"], body["imagePullSecrets"][0]["name"]);
    }
}
