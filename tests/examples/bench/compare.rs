//! The side-by-side rounds.

use crate::contender::{self, UNTHROTTLED, cpu_seconds, fresh_plane, mebibytes};
use crate::evaluate;
use crate::observer::Observer;
use crate::report::{Measure, Results, Who, percentile};
use sakeeper_tests::process::{Process, Signal};
use sakeeper_tests::{Controller, Plane};
use std::thread::sleep;
use std::time::{Duration, Instant};

const IDLE_PROBES: usize = 1000;

pub fn run(rounds: usize, namespaces: usize) {
    let mut results = Results::default();
    for round in 0..rounds {
        let mut order = [Who::Sakeeper, Who::Peer, Who::Ceiling];
        order.rotate_left(round % 3);
        for who in order {
            eprintln!("round {} of {rounds}: {who:?}", round + 1);
            cold_start(who, namespaces, &mut results);
            if who != Who::Ceiling {
                latency_in_sweep(who, namespaces, &mut results);
            }
        }
        cold_start(Who::PeerAtDefaults, namespaces / 10, &mut results);
        results.add(Measure::Evaluation, Who::Sakeeper, evaluate::microseconds()[0]);
    }
    results.print();
    let chart = sakeeper_tests::tools::build_dir().join("performance.svg");
    std::fs::write(&chart, results.chart()).unwrap();
    println!("\nThe chart is in {}", chart.display());
}

enum Running {
    Sakeeper(Controller),
    Peer(Process),
}

impl Running {
    fn start(who: Who, plane: &Plane) -> Self {
        match who {
            Who::Sakeeper => Self::Sakeeper(contender::sakeeper(plane, "")),
            Who::Peer => Self::Peer(contender::peer(plane, &UNTHROTTLED)),
            _ => Self::Peer(contender::peer(plane, &[])),
        }
    }

    fn process(&self) -> &Process {
        match self {
            Self::Sakeeper(controller) => controller,
            Self::Peer(process) => process,
        }
    }
}

pub fn cold_start(who: Who, namespaces: usize, results: &mut Results) {
    let plane = fresh_plane(namespaces);
    let observer = Observer::start(&plane);
    let started = Instant::now();
    let running = (who != Who::Ceiling).then(|| Running::start(who, &plane));
    if running.is_none() {
        contender::bare_client(&plane, namespaces);
    }
    observer.wait_until(|seen| seen.swept == namespaces);
    let (first, last) =
        observer.look(|seen| (*seen.first.values().min().unwrap(), seen.last_swept.unwrap()));
    results.add(Measure::Throughput, who, namespaces as f64 / (last - started).as_secs_f64());
    results.add(Measure::FirstAccount, who, milliseconds(first - started));
    let Some(running) = running else { return };
    results.add(Measure::Cpu, who, cpu_seconds(running.process()));
    results.add(Measure::Memory, who, mebibytes(running.process(), "VmHWM"));
    if who == Who::PeerAtDefaults {
        return;
    }

    sleep(Duration::from_secs(2));
    let probe = |index| {
        sleep(Duration::from_millis(10));
        let (name, sent) = send_probe(&plane, index);
        milliseconds(observer.arrival(&name) - sent)
    };
    let times: Vec<f64> = (0..IDLE_PROBES).map(probe).collect();
    results.add(Measure::IdleMedian, who, percentile(&times, 50));
    results.add(Measure::IdleTail, who, percentile(&times, 99));
    if let Running::Sakeeper(controller) = running {
        drop(controller);
        restart_swap_and_fail_over(&plane, &observer, results);
    }
}

/// A run of its own, because the probes would slow the sweep that `cold_start` times.
fn latency_in_sweep(who: Who, namespaces: usize, results: &mut Results) {
    let plane = fresh_plane(namespaces);
    let observer = Observer::start(&plane);
    let _running = Running::start(who, &plane);
    observer.wait_until(|seen| seen.swept > 0);
    let mut probes = Vec::new();
    while observer.look(|seen| seen.swept < namespaces) {
        probes.push(send_probe(&plane, probes.len()));
        sleep(Duration::from_millis(20));
    }
    let times: Vec<f64> =
        probes.iter().map(|(name, sent)| milliseconds(observer.arrival(name) - *sent)).collect();
    results.add(Measure::SweepTail, who, percentile(&times, 99));
}

fn restart_swap_and_fail_over(plane: &Plane, observer: &Observer, results: &mut Results) {
    let timed = |action: &dyn Fn(), done: &dyn Fn() -> bool| {
        let started = Instant::now();
        action();
        while !done() {
            sleep(Duration::from_millis(10));
        }
        milliseconds(started.elapsed())
    };
    let events = observer.look(|seen| seen.events);
    plane.files.policy("");
    let flags = "--policy policy.yaml --leader-elect";
    let started = Instant::now();
    let leader = contender::sakeeper(plane, flags);
    timed(&|| (), &|| leader.page("/readyz").0 == 200);
    results.add(Measure::Restart, Who::Sakeeper, milliseconds(started.elapsed()));
    leader.wait_until_idle();

    // An added custom section makes it another module, which has to be compiled.
    plane.files.write("same.wasm", [sakeeper::sandbox::BUILTIN, b"\0\x02\x01x"].concat());
    let swap = || plane.files.policy("module: ./same.wasm");
    results.add(
        Measure::Swap,
        Who::Sakeeper,
        timed(&swap, &|| leader.lines_with(&["is active"]).len() == 2),
    );
    leader.wait_until_idle();
    let calls = ["create", "patch", "delete"]
        .map(|verb| leader.metric(&["api_requests", verb, "serviceaccounts"]));
    let writes = calls.iter().sum::<f64>().max((observer.look(|seen| seen.events) - events) as f64);
    results.add(Measure::NeedlessWrites, Who::Sakeeper, writes);

    let standby = contender::sakeeper(plane, flags);
    standby.wait_for_line(&["standing by"]);
    let started = Instant::now();
    leader.stop(Signal::TERM);
    let (name, _) = send_probe(plane, IDLE_PROBES);
    results.add(Measure::Takeover, Who::Sakeeper, milliseconds(observer.arrival(&name) - started));
}

fn send_probe(plane: &Plane, index: usize) -> (String, Instant) {
    let (name, sent) = (format!("probe-{index}"), Instant::now());
    plane.create_namespace(&name, "");
    (name, sent)
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
