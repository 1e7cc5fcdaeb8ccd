//! The whole job's first sweep beside the bare client, and then a restart and a swap.

use crate::compare::probe_when_idle;
use crate::contender::{
    Verb, Write, bare_writes, cpu_seconds, mebibytes, milliseconds, server_seconds, wait_for_writes,
};
use crate::job_setup::{self, OBJECTS, is_ready, set_delivery, start_pod};
use crate::observer::Observer;
use crate::report::Measure::*;
use crate::report::Who::{self, Bare, Sakeeper};
use crate::report::{Results, percentile};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, RBAC};
use sakeeper_tests::chart::token;
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Controller, Plane};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub const PROBES: usize = 100;
/// The namespace whose objects the bare client copies. A policy reads the part after the dash.
const SAMPLE: &str = "sample-00000";

pub fn compare(order: &[Who], namespaces: usize, results: &mut Results) {
    for who in order {
        match who {
            Bare => bare_client(namespaces, results),
            Sakeeper => controller(namespaces, results),
            _ => {}
        }
    }
}

/// It has the chart's account, so the same rights and admission policies are checked.
fn bare_client(namespaces: usize, results: &mut Results) {
    let plane = job_setup::plane("");
    let bodies = sample_bodies(&plane);
    plane.create_namespaces("n", namespaces, "");
    let token = token(&plane);
    let (before, started) = (server_seconds(&plane), Instant::now());
    bare_writes(&plane.server, &token, namespaces, |namespace| {
        let writes = OBJECTS.iter().zip(&bodies).map(|(object, body)| Write {
            verb: object.verb,
            path: match object.verb {
                Verb::Create => object.collection(namespace),
                _ => object.path(namespace),
            },
            body: body.replace(SAMPLE, namespace).into(),
        });
        writes.collect()
    });
    let writes = namespaces * OBJECTS.len();
    results.add(JobRate, Bare, writes as f64 / started.elapsed().as_secs_f64());
    results.add(JobServerCpu, Bare, server_seconds(&plane) - before);
}

/// What sakeeper writes in one namespace, records included, without what only the server sets.
fn sample_bodies(plane: &Plane) -> [String; OBJECTS.len()] {
    plane.create_namespace(SAMPLE, "");
    let (controller, _) = start_pod(plane);
    wait_for_writes(&controller, &[], OBJECTS.len());
    controller.stop(Signal::TERM);
    OBJECTS.map(|object| {
        let mut body = plane.get(&object.path(SAMPLE)).unwrap();
        let metadata = body["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
        body.to_string()
    })
}

fn controller(namespaces: usize, results: &mut Results) {
    let plane = job_setup::plane("");
    plane.create_namespaces("n", namespaces, "");
    let writes = namespaces * OBJECTS.len();
    let before = server_seconds(&plane);
    let (controller, started) = start_pod(&plane);
    wait_for_writes(&controller, &[], writes);
    results.add(JobRate, Sakeeper, writes as f64 / started.elapsed().as_secs_f64());
    results.add(JobServerCpu, Sakeeper, server_seconds(&plane) - before);
    results.add(JobCpu, Sakeeper, cpu_seconds(&controller));
    results.add(JobMemory, Sakeeper, mebibytes(&controller, "VmHWM"));
    plane.wait_for_status_of("delivery", is_ready);
    assert_eq!(changes(&controller), writes as f64, "each object takes one write");
    assert_eq!(attempts(&controller), (5 * namespaces) as f64, "three accounts and two bindings");

    let idle = probe_when_idle(&plane, &completions(&plane), PROBES);
    results.add(JobIdleTail, Sakeeper, percentile(&idle, 99));
    controller.stop(Signal::TERM);
    restart_and_swap(&plane, results);
}

fn changes(controller: &Controller) -> f64 {
    controller.metric(&["sakeeper_changes_total"])
}

/// Also the writes that failed. The other kinds' counts have dry runs and the webhook's Secret in them.
fn attempts(controller: &Controller) -> f64 {
    let kinds = ["\"serviceaccounts\"", "rolebindings"];
    let of = |verb| kinds.map(|kind| controller.metric(&["api_requests", verb, kind]));
    ["create", "patch", "delete"].map(of).as_flattened().iter().sum()
}

/// The two bindings are written last.
pub fn completions(plane: &Plane) -> Observer {
    Observer::of(plane, &format!("{RBAC}/rolebindings"), 2)
}

fn restart_and_swap(plane: &Plane, results: &mut Results) {
    // The first is to warm the server's caches for both.
    listing(plane);
    results.add(Listing, Bare, milliseconds(listing(plane)));
    let (controller, started) = start_pod(plane);
    controller.wait_until_ready();
    results.add(Restart, Sakeeper, milliseconds(started.elapsed()));
    controller.wait_until_idle();
    let started = Instant::now();
    set_delivery(plane, "maxRemovals: 51,", "");
    plane.wait_for_status_of("delivery", is_ready);
    results.add(Swap, Sakeeper, milliseconds(started.elapsed()));
    controller.wait_until_idle();
    assert_eq!(changes(&controller), 0.0, "a restart and a swap must write nothing");
    assert_eq!(attempts(&controller), 0.0, "nor may they try");
}

/// All kinds at once, in pages of 500, without parsing them.
fn listing(plane: &Plane) -> Duration {
    let mut paths = BTreeSet::from_iter(OBJECTS.map(|object| object.everywhere()));
    paths.insert(format!("{NAMESPACES}?"));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for path in &paths {
            scope.spawn(move || list(plane, path));
        }
    });
    started.elapsed()
}

fn list(plane: &Plane, path: &str) {
    let mut token = Some(String::new());
    while let Some(from) = token {
        let request = plane.request(Method::GET, &format!("{path}limit=500&continue={from}"));
        let page = request.send().unwrap().error_for_status().unwrap().bytes().unwrap();
        let head = String::from_utf8_lossy(&page[..page.len().min(1000)]);
        let after_key = head.split("\"continue\":\"").nth(1);
        token = after_key.and_then(|rest| Some(rest.split_once('"')?.0.to_owned()));
    }
}
