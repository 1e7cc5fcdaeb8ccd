//! How long others wait under the whole job: for an account, with the webhook on and off, and for a
//! new namespace. These are runs of their own, because the probes would slow the sweep that is timed.

use crate::contender::{milliseconds, wait_for_writes};
use crate::job::{PROBES, completions};
use crate::job_setup::{self, OBJECTS, start_pod};
use crate::observer::Observer;
use crate::report::Measure::*;
use crate::report::Who::{self, Bare, Sakeeper, WebhookOff};
use crate::report::{Results, percentile};
use sakeeper_tests::api::{accounts, pull_secrets};
use sakeeper_tests::process::Signal;
use sakeeper_tests::{Plane, wait_until};
use serde_json::json;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The accounts are spread over so many namespaces, so that none of those gets large.
const HOMES: usize = 50;
const ACCOUNTS: usize = 300;

pub fn compare(order: &[Who], namespaces: usize, results: &mut Results) {
    for who in order {
        // The webhook is off in the bare client's turn.
        match who {
            Bare => probe(WebhookOff, namespaces, results),
            Sakeeper => probe(Sakeeper, namespaces, results),
            _ => {}
        }
    }
}

fn probe(who: Who, namespaces: usize, results: &mut Results) {
    let has_webhook = who == Sakeeper;
    let plane = job_setup::plane(&format!("webhook: {{enabled: {has_webhook}}}"));
    plane.create_namespaces("home", HOMES, "");
    let (controller, _) = start_pod(&plane);
    wait_for_writes(&controller, &[], HOMES * OBJECTS.len());
    results.add(AccountIdleTail, who, create_accounts(&plane, "idle", has_webhook));
    controller.stop(Signal::TERM);

    plane.create_namespaces("n", namespaces, "");
    let observer = completions(&plane);
    let _pod = start_pod(&plane);
    observer.wait_until(|seen| seen.swept > namespaces / 100);
    results.add(AccountSweepTail, who, create_accounts(&plane, "busy", has_webhook));
    if has_webhook {
        create_namespaces(&plane, &observer, results);
    }
    assert!(observer.look(|seen| seen.swept < namespaces), "the sweep ended before the probes");
}

/// The p99 of creating one after another, in milliseconds.
fn create_accounts(plane: &Plane, prefix: &str, has_webhook: bool) -> f64 {
    let is_amended = |path: String, name: String| {
        let account = plane.create(&path, json!({"metadata": {"name": name}}));
        !pull_secrets(&account).is_empty()
    };
    wait_until("the API server has the webhook's configuration", || {
        is_amended(format!("{}?dryRun=All", accounts("home-0")), "trial".into()) == has_webhook
    });
    let mut times = Vec::new();
    for index in 0..ACCOUNTS {
        sleep(Duration::from_millis(10));
        let path = accounts(&format!("home-{}", index % HOMES));
        let sent = Instant::now();
        assert_eq!(is_amended(path, format!("{prefix}-{index}")), has_webhook);
        times.push(milliseconds(sent.elapsed()));
    }
    percentile(&times, 99)
}

fn create_namespaces(plane: &Plane, observer: &Observer, results: &mut Results) {
    let mut creating = Vec::new();
    let mut whole = Vec::new();
    for index in 0..PROBES {
        let (name, sent) = (format!("probe-{index}"), Instant::now());
        plane.create_namespace(&name, "");
        creating.push(milliseconds(sent.elapsed()));
        whole.push(milliseconds(observer.arrival(&name) - sent));
    }
    results.add(JobSweepTail, Sakeeper, percentile(&whole, 99));
    results.add(JobSweepCreate, Sakeeper, percentile(&creating, 99));
}
