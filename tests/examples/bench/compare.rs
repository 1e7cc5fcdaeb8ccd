//! The side-by-side rounds. In each, the contenders in one part run back to back.

use crate::contender::{
    self, Verb, Write, bare_writes, cpu_seconds, fresh_plane, mebibytes, milliseconds,
    server_seconds,
};
use crate::delay::Delay;
use crate::observer::Observer;
use crate::report::Measure::*;
use crate::report::Who::{self, Bare, Peer, Sakeeper, WebhookOff};
use crate::report::{Results, percentile};
use crate::{admission, job};
use base64::prelude::*;
use sakeeper_tests::Plane;
use sakeeper_tests::api::{accounts, bindings, in_parallel};
use sakeeper_tests::process::Process;
use serde_json::json;
use std::ops::Deref;
use std::thread::sleep;
use std::time::{Duration, Instant};

const IDLE_PROBES: usize = 500;
/// At a distance the peer would need minutes for all namespaces, at a steady rate.
const DISTANT_PEER_SAMPLE: usize = 200;

type Part = fn(&[Who], usize, &mut Results);

pub fn run(rounds: usize, namespaces: usize, only: &[String]) {
    let parts: [(&str, Part); 5] = [
        ("default", bare_default),
        ("distant", distant),
        ("job", job::compare),
        ("admission", admission::compare),
        ("crowd", crowd),
    ];
    let mut results = Results::default();
    for round in 0..rounds {
        // sakeeper is next to each of the others, and who goes first alternates.
        let mut order =
            if round % 2 == 0 { vec![Bare, Sakeeper, Peer] } else { vec![Peer, Sakeeper, Bare] };
        order.retain(|who| {
            std::env::var("BENCH_ONLY").map_or(true, |only| only.contains(&format!("{who:?}")))
        });
        for (name, part) in
            parts.iter().filter(|(name, _)| only.is_empty() || only.iter().any(|it| it == name))
        {
            eprintln!("round {} of {rounds}: {name}", round + 1);
            part(&order, namespaces, &mut results);
        }
    }
    results.print();
}

/// `None` for the bare client, which has finished by then.
fn start(
    who: Who,
    plane: &Plane,
    server: &str,
    namespaces: usize,
) -> Option<Box<dyn Deref<Target = Process>>> {
    plane.kubeconfig_for("sakeeper", server, json!({"token": "sakeeper"}));
    match who {
        Sakeeper | WebhookOff => Some(Box::new(contender::sakeeper(plane, ""))),
        Peer => Some(Box::new(Box::new(contender::peer(plane, server)))),
        Bare => {
            let body = r#"{"metadata": {"name": "default"}}"#;
            bare_writes(server, "admin", namespaces, |name| {
                vec![Write { verb: Verb::Create, path: accounts(name), body: body.into() }]
            });
            None
        }
    }
}

fn rate(observer: &Observer, started: Instant, count: usize) -> f64 {
    observer.wait_until(|seen| seen.swept >= count);
    observer.look(|seen| seen.swept as f64 / (seen.last_swept.unwrap() - started).as_secs_f64())
}

fn bare_default(order: &[Who], namespaces: usize, results: &mut Results) {
    for &who in order {
        let plane = fresh_plane(namespaces);
        let (observer, before, started) =
            (Observer::start(&plane), server_seconds(&plane), Instant::now());
        let running = start(who, &plane, &plane.server, namespaces);
        results.add(Rate, who, rate(&observer, started, namespaces));
        results.add(ServerCpu, who, server_seconds(&plane) - before);
        let Some(process) = running else { continue };
        results.add(Cpu, who, cpu_seconds(&process));
        results.add(Memory, who, mebibytes(&process, "VmHWM"));
        let times = probe_when_idle(&plane, &observer, IDLE_PROBES);
        results.add(IdleMedian, who, percentile(&times, 50));
        results.add(IdleTail, who, percentile(&times, 99));
    }
}

pub fn probe_when_idle(plane: &Plane, observer: &Observer, count: usize) -> Vec<f64> {
    sleep(Duration::from_secs(1));
    let probe = |index| {
        sleep(Duration::from_millis(5));
        let (name, sent) = (format!("idle-{index}"), Instant::now());
        plane.create_namespace(&name, "");
        milliseconds(observer.arrival(&name) - sent)
    };
    (0..count).map(probe).collect()
}

fn distant(order: &[Who], namespaces: usize, results: &mut Results) {
    for &who in order {
        let plane = fresh_plane(namespaces);
        let (observer, delay, mut started) =
            (Observer::start(&plane), Delay::before(plane.port), Instant::now());
        let _running = start(who, &plane, &delay.server, namespaces);
        if who == Peer {
            // Its start is not counted against so few.
            observer.wait_until(|seen| seen.swept > 0);
            started = observer.look(|seen| *seen.complete.values().min().unwrap());
        }
        let count = if who == Peer { DISTANT_PEER_SAMPLE.min(namespaces) } else { namespaces };
        results.add(DistantRate, who, rate(&observer, started, count));
    }
}

fn crowd(order: &[Who], namespaces: usize, results: &mut Results) {
    let (namespaces, plane) = (namespaces / 10, fresh_plane(namespaces / 10));
    in_parallel(namespaces * 10, |index| {
        // Each is different, and none is `kubectl apply`'s, which sakeeper would drop.
        let mut noise = [0; 3 << 10];
        fastrand::Rng::with_seed(index as u64).fill(&mut noise);
        let (namespace, name) = (format!("n-{}", index % namespaces), format!("theirs-{index}"));
        let metadata = json!({"name": name, "annotations": {"example.com/notes": BASE64_STANDARD.encode(noise)}});
        let (role, subject) = (
            json!({"kind": "ClusterRole", "name": "view"}),
            json!({"kind": "ServiceAccount", "name": name}),
        );
        plane.create(&accounts(&namespace), json!({"metadata": metadata}));
        plane.create(
            &bindings(&namespace),
            json!({"metadata": metadata, "roleRef": role, "subjects": [subject]}),
        );
    });
    for &who in order.iter().filter(|who| **who != Bare) {
        let observer = Observer::start(&plane);
        let process: Box<dyn Deref<Target = Process>> = match who {
            Sakeeper => Box::new(contender::sakeeper(&plane, "--allow-role ClusterRole/edit")),
            _ => Box::new(Box::new(contender::peer(&plane, &plane.server))),
        };
        observer.wait_until(|seen| seen.swept == namespaces);
        results.add(CrowdMemory, who, mebibytes(&process, "VmHWM"));
        drop(process);
        in_parallel(namespaces, |index| plane.delete_account(&format!("n-{index}"), "default"));
    }
}
