//! The whole job under churn, swaps, rotations and API server restarts, to see that it ends converged and how its memory moves.

use crate::contender::{mebibytes, sakeeper};
use crate::job::{self, FLAGS};
use crate::report::{figure, percentile};
use sakeeper_tests::api::{RBAC, secrets};
use sakeeper_tests::{Plane, wait_until};
use serde_json::json;
use std::time::{Duration, Instant};

const NAMESPACES: usize = 1000;
const SWAP_EVERY: Duration = Duration::from_secs(15);
const RESTART_EVERY: Duration = Duration::from_secs(70);

pub fn run(minutes: usize) {
    let mut plane = job::plane(NAMESPACES);
    // Each version is a new module, and changes an account and the copy in every namespace.
    let publish = |plane: &Plane, version: u32| {
        let module = [sakeeper_sandbox::BUILTIN, &[0, 6, 1, b'x'], &version.to_le_bytes()].concat();
        let file = plane.files.write("module.wasm", module);
        plane.kubectl(&format!("create configmap v{version} --from-file=m={file}"), "").exits(0);
        let spec =
            format!("module: 'configmap://default/v{version}/m', prune: true, maxRemovals: 99999,");
        job::set_delivery(plane, &spec, &format!("labels: {{v{version}: x}}"));
        plane.patch(
            &format!("{}/registry", secrets("infra")),
            json!({"stringData": {"version": version.to_string()}}),
        );
    };
    publish(&plane, 0);
    let controller = sakeeper(&plane, FLAGS);
    let (mut swaps, mut restarts, mut churned) = (0, 0, 0);
    let mut memory = vec![Vec::new(); minutes];
    let started = Instant::now();
    while let Some(minute) = memory.get_mut(started.elapsed().as_secs() as usize / 60) {
        minute.push(mebibytes(&controller, "VmRSS"));
        plane.destroy_namespace(&format!("n-{churned}"));
        plane.create_namespace(&format!("n-{}", churned + NAMESPACES), "");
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
        std::thread::sleep(Duration::from_millis(50));
    }
    wait_until("it has converged", || plane.files.run(&format!("plan {FLAGS}")).code == Some(0));
    // Counted without sakeeper too, in case it and its plan share a fault.
    let ours = |path: &str| plane.list(&format!("{path}?labelSelector=sakeeper.dev/created")).len();
    assert_eq!(
        [ours(&format!("{RBAC}/rolebindings")), ours("/api/v1/secrets")],
        [2 * NAMESPACES, NAMESPACES]
    );
    assert_eq!(
        plane.list(&format!("/api/v1/serviceaccounts?labelSelector=v{swaps}")).len(),
        NAMESPACES
    );
    let accepted = controller.metric(&["sakeeper_policy_swaps_total", "accepted"]);
    println!(
        "Converged after {churned} namespaces replaced, {accepted} swaps and {restarts} API server restarts."
    );
    let medians: Vec<String> = memory.iter().map(|minute| figure(percentile(minute, 50))).collect();
    println!("Median RSS in each minute, MiB: {}", medians.join(", "));
}
