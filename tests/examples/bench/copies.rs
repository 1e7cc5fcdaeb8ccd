//! A 100 KiB Secret copied to 2,000 namespaces: memory, and the speed of a rotation.

use crate::contender::{
    Verb, Write, bare_writes, cpu_seconds, fresh_plane, mebibytes, sakeeper, wait_for_writes,
};
use crate::observer::Observer;
use crate::report::{figure, percentile};
use base64::prelude::*;
use sakeeper_tests::api::{in_parallel, secrets};
use sakeeper_tests::{Controller, Plane};
use serde_json::{Value, json};
use std::time::Instant;

const NAMESPACES: usize = 2000;
const UNRELATED: usize = 10_000;
const FLAGS: &str = "--policy policy.yaml --allow-secret infra/registry";

fn data(seed: u64) -> Value {
    let mut bytes = vec![0; 100 << 10];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    json!({"data": {"key": BASE64_STANDARD.encode(bytes)}})
}

fn path(namespace: &str) -> String {
    format!("{}/registry", secrets(namespace))
}

fn row(measure: &str, value: f64) {
    println!("| {measure} | {} |", figure(value));
}

/// From a cold start until every namespace has its account.
fn converged(secrets_of_rule: &str, flags: &str) -> (Plane, Controller) {
    let plane = fresh_plane(NAMESPACES);
    plane.create_namespace("infra", "");
    let mut source = data(0);
    source["metadata"] = json!({"name": "registry"});
    plane.create(&secrets("infra"), source);
    plane.files.policy(&format!(
        "settings: {{scope: {{names: ['n-*', 'probe-*']}}, rules: [{{secrets: [{secrets_of_rule}],
         accounts: [{{name: '*', imagePullSecrets: [registry]}}]}}]}}"
    ));
    let controller = sakeeper(&plane, flags);
    wait_for_writes(&controller, &["ServiceAccount", "create"], NAMESPACES);
    (plane, controller)
}

fn restart(plane: &Plane, case: &str) {
    let (started, controller) = (Instant::now(), sakeeper(plane, FLAGS));
    controller.wait_until_ready();
    row(&format!("Restart{case}, s to ready"), started.elapsed().as_secs_f64());
    controller.wait_until_idle();
    row(&format!("Restart{case}, CPU s"), cpu_seconds(&controller));
    row(&format!("Restart{case}, peak RSS MiB"), mebibytes(&controller, "VmHWM"));
}

pub fn run(rounds: usize) {
    println!("| Measure | Result |\n|---|---|");
    row(
        "Peak RSS without copies, MiB",
        mebibytes(&converged("", "--policy policy.yaml").1, "VmHWM"),
    );
    for round in 0..rounds {
        let (plane, controller) = converged("{from: infra/registry}", FLAGS);
        let started = Instant::now();
        plane.patch(&path("infra"), data(1));
        wait_for_writes(&controller, &["Secret", "update"], NAMESPACES);
        let ours = NAMESPACES as f64 / started.elapsed().as_secs_f64();
        row("Peak RSS with copies and a rotation, MiB", mebibytes(&controller, "VmHWM"));
        drop(controller);
        let body = bytes::Bytes::from(data(2).to_string());
        let started = Instant::now();
        bare_writes(&plane.server, "admin", NAMESPACES, |name| {
            vec![Write { verb: Verb::Patch, path: path(name), body: body.clone() }]
        });
        let bare = NAMESPACES as f64 / started.elapsed().as_secs_f64();
        println!(
            "| Rotation, copies a second | {}, or {:.0}% of the bare client's {} |",
            figure(ours),
            100.0 * ours / bare,
            figure(bare)
        );
        if round == 0 {
            new_namespaces_in_a_rotation(&plane);
            restart(&plane, "");
            in_parallel(UNRELATED, |n| {
                let secret = json!({"metadata": {"name": format!("other-{n}")}, "stringData": {"key": "x".repeat(1024)}});
                plane.create(&secrets(&format!("n-{}", n % NAMESPACES)), secret);
            });
            restart(&plane, " among 10,000 other Secrets");
        }
    }
}

/// The bare client has changed every copy, so a start rotates them all back.
fn new_namespaces_in_a_rotation(plane: &Plane) {
    let (observer, controller) = (Observer::start(plane), sakeeper(plane, FLAGS));
    wait_for_writes(&controller, &["Secret", "update"], 1);
    let (started, mut times) = (Instant::now(), Vec::new());
    while controller.metric(&["sakeeper_changes_total", "Secret", "update"]) < NAMESPACES as f64 {
        let (name, sent) = (format!("probe-{}", times.len()), Instant::now());
        plane.create_namespace(&name, "");
        times.push((observer.arrival(&name) - sent).as_secs_f64() * 1e3);
    }
    let [median, tail] = [50, 99].map(|percent| figure(percentile(&times, percent)));
    let took = figure(started.elapsed().as_secs_f64());
    println!("| New namespace during a rotation of {took} s, p50 and p99 ms | {median}, {tail} |");
}
