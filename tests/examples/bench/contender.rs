//! What is measured, and what it costs.

use bytes::Bytes;
use reqwest::Method;
use sakeeper_tests::process::Process;
use sakeeper_tests::{Controller, Plane, Workspace};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub const PATIENCE: Duration = Duration::from_secs(1800);
const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=100000", "--kube-api-burst=100000"];
/// Where more requests in flight stopped helping.
const BARE_IN_FLIGHT: usize = 64;

/// A control plane without an audit log, with namespaces `n-0` and so on that have no accounts.
pub fn fresh_plane(namespaces: usize) -> Plane {
    let plane = Plane::launch(Workspace::new(), &[]);
    plane.create_namespaces("n", namespaces, "");
    plane
}

pub fn sakeeper(plane: &Plane, flags: &str) -> Controller {
    spawn(plane, plane.files.command(&format!("run {flags}")))
}

/// At its default log level, and with an empty module cache.
pub fn spawn(plane: &Plane, mut command: Command) -> Controller {
    command.args(std::env::var("BENCH_SAKEEPER_FLAGS").unwrap_or_default().split_whitespace());
    command.env("SAKEEPER_CACHE_DIR", plane.files.fresh_path("cache"));
    Controller::spawn(command, &plane.files)
}

pub fn peer(plane: &Plane, server: &str) -> Process {
    let master = format!("--master={server}");
    plane
        .controller_manager("serviceaccount-controller", &[UNTHROTTLED[0], UNTHROTTLED[1], &master])
}

/// One request of the bare client's.
pub struct Write {
    pub verb: Verb,
    pub path: String,
    pub body: Bytes,
}

#[derive(Clone, Copy)]
pub enum Verb {
    Create,
    Apply,
    Patch,
}

/// The API server's ceiling: a client that lists nothing, watches nothing and decides nothing.
/// It sends each namespace's writes in turn.
pub fn bare_writes(
    server: &str,
    token: &str,
    namespaces: usize,
    writes: impl Fn(&str) -> Vec<Write>,
) {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap();
    let next = AtomicUsize::new(0);
    let worker = || async {
        while let Some(index) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < namespaces)
        {
            for Write { verb, path, body } in writes(&format!("n-{index}")) {
                let (method, media_type) = match verb {
                    Verb::Create => (Method::POST, "application/json"),
                    Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
                    Verb::Patch => (Method::PATCH, "application/merge-patch+json"),
                };
                let url = format!("{server}{path}?fieldManager=sakeeper&fieldValidation=Ignore");
                let request = http.request(method, url).header("content-type", media_type);
                let response = request.bearer_auth(token).body(body).send().await.unwrap();
                let status = response.status();
                let reply = response.bytes().await.unwrap();
                assert!(status.is_success(), "{path}: {}", String::from_utf8_lossy(&reply));
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(futures::future::join_all((0..BARE_IN_FLIGHT).map(|_| worker())));
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Polls seldom, because that takes CPU from what is being measured.
pub fn wait_for_writes(controller: &Controller, parts: &[&str], count: usize) {
    let (started, parts) = (Instant::now(), [&["sakeeper_changes_total"], parts].concat());
    loop {
        let left = count as f64 - controller.metric(&parts);
        if left <= 0.0 {
            return;
        }
        assert!(started.elapsed() < PATIENCE, "{left} writes never came");
        std::thread::sleep(Duration::from_millis(if left > 5000.0 { 1000 } else { 50 }));
    }
}

/// Of kube-apiserver and etcd.
pub fn server_seconds(plane: &Plane) -> f64 {
    plane.processes().map(cpu_seconds).sum()
}

/// User and system time so far.
pub fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    ticks.map(|field| field.parse::<f64>().unwrap()).sum::<f64>()
        / rustix::param::clock_ticks_per_second() as f64
}

/// `VmHWM` is the peak of resident memory, and `VmRSS` its present size.
pub fn mebibytes(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}
