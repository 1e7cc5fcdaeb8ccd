//! Churn, swaps and API server restarts, to see that it ends converged with flat memory.

use crate::contender::{fresh_plane, mebibytes, sakeeper};
use crate::report::{figure, percentile};
use sakeeper_tests::wait_until;
use std::time::{Duration, Instant};

const NAMESPACES: usize = 1000;
const FLAGS: &str = "--policy policy.yaml --allow-role ClusterRole/edit";
const SWAP_EVERY: Duration = Duration::from_secs(15);
const RESTART_EVERY: Duration = Duration::from_secs(70);

pub fn run(minutes: usize) {
    let mut plane = fresh_plane(NAMESPACES);
    // Each version is a new module, and changes one account in every namespace.
    let publish = |files: &sakeeper_tests::Workspace, version: u8| {
        files.write(
            &format!("{version}.wasm"),
            [sakeeper::sandbox::BUILTIN, &[0, 3, 1, b'x', version]].concat(),
        );
        files.policy(&format!(
            "module: ./{version}.wasm, prune: true, maxRemovals: 99999, settings: {{rules: [{{accounts: [
                {{name: ci, imagePullSecrets: [v{version}], roleBindings: [{{clusterRole: edit}}]}}]}}]}}"
        ));
    };
    publish(&plane.files, 0);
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
            publish(&plane.files, swaps as u8);
        }
        if started.elapsed() > RESTART_EVERY * (restarts + 1) {
            restarts += 1;
            plane.kill_server();
            plane.start_server();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    wait_until("it has converged", || plane.files.run(&format!("plan {FLAGS}")).code == Some(0));
    let accepted = controller.metric(&["sakeeper_policy_swaps_total", "accepted"]);
    println!(
        "Converged after {churned} namespaces replaced, {accepted} swaps and {restarts} API server restarts."
    );
    let medians: Vec<String> = memory.iter().map(|minute| figure(percentile(minute, 50))).collect();
    println!("Median RSS in each minute, MiB: {}", medians.join(", "));
}
