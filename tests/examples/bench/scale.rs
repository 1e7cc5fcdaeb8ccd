//! How time and memory grow with the number of objects.

use crate::contender::{cpu_seconds, fresh_plane, mebibytes, sakeeper, wait_for_writes};
use crate::job_setup;
use crate::observer::Observer;
use crate::report::figure;
use sakeeper_tests::api::in_parallel;
use sakeeper_tests::process::Process;
use std::time::Instant;

pub fn run(namespaces: usize) {
    println!("| Case | Objects | Time, s | CPU, s | Peak RSS, MiB |\n|---|---|---|---|---|");
    [500, 5_000].into_iter().for_each(one_namespace);
    [namespaces / 10, namespaces].into_iter().for_each(whole_job);
}

fn row(case: &str, objects: usize, started: Instant, process: &Process, cpu_before: f64) {
    let figures = [
        started.elapsed().as_secs_f64(),
        cpu_seconds(process) - cpu_before,
        mebibytes(process, "VmHWM"),
    ];
    println!("| {case} | {objects} | {} |", figures.map(figure).join(" | "));
}

fn whole_job(count: usize) {
    let plane = job_setup::plane("");
    plane.create_namespaces("n", count, "");
    let (controller, started) = job_setup::start_pod(&plane);
    wait_for_writes(&controller, &[], count * job_setup::OBJECTS.len());
    row("Namespaces, the whole job", count, started, &controller, 0.0);
}

fn one_namespace(count: usize) {
    let plane = fresh_plane(1);
    plane.files.policy("settings: {ensureDefault: false, rules: [{accounts: [{name: '*', imagePullSecrets: [r]}]}]}");
    in_parallel(count, |n| drop(plane.create_account("n-0", &format!("a-{n}"), "")));
    let (observer, started) = (Observer::start(&plane), Instant::now());
    let controller = sakeeper(&plane, "--policy policy.yaml");
    observer.wait_until(|seen| seen.events == count);
    row("Accounts in one namespace, cold start", count, started, &controller, 0.0);

    // One event for each account, at a pace that gives the queue the least chance to merge them.
    let (started, cpu) = (Instant::now(), cpu_seconds(&controller));
    (0..count).for_each(|n| {
        drop(plane.patch_account("n-0", &format!("a-{n}"), "imagePullSecrets: null"))
    });
    observer.wait_until(|seen| seen.events == 3 * count);
    row("The same, drift in each in turn", count, started, &controller, cpu);
}
