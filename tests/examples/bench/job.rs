//! The whole job: from three policies, a pull secret on all accounts, two more accounts, two
//! bindings and a copy in each namespace.

use crate::compare::probe_when_idle;
use crate::contender::{
    CREATE, bare_writes, cpu_seconds, fresh_plane, mebibytes, milliseconds, sakeeper,
    server_seconds, wait_for_writes,
};
use crate::observer::Observer;
use crate::report::Measure::*;
use crate::report::Who::{self, Bare, Sakeeper};
use crate::report::{Results, percentile};
use reqwest::Method;
use sakeeper_tests::api::{NAMESPACES, RBAC, accounts, bindings, secrets};
use sakeeper_tests::{Controller, Plane};
use serde_json::{Value, json};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub const FLAGS: &str = "--all-policies --allow-role ClusterRole/edit --allow-subject Group/team:* --allow-secret infra/registry";
/// With `default`.
pub const WRITES: usize = 6;
const SCOPE: &str = "scope: {exclude: [default, infra, 'kube-*']}";
const PROBES: usize = 100;

fn secret() -> Value {
    let auths = json!({"auths": {"registry.example.com": {"auth": "x".repeat(200)}}}).to_string();
    json!({"metadata": {"name": "registry"}, "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": auths}})
}

/// `more` goes into the spec, and `ci` into that account.
pub fn set_delivery(plane: &Plane, more: &str, ci: &str) {
    plane.set_named_policy("delivery", &format!(
        "{more} settings: {{{SCOPE}, ensureDefault: false, rules: [{{when: \"!namespace.name.endsWith('-old')\",
         accounts: [{{name: ci, roleBindings: [{{clusterRole: edit}}], {ci}}}]}}]}}"
    ));
}

pub fn plane(namespaces: usize) -> Plane {
    let plane = fresh_plane(namespaces);
    plane.create_namespace("infra", "");
    plane.create(&secrets("infra"), secret());
    plane.install_crd();
    plane.set_named_policy("platform", &format!(
        "settings: {{{SCOPE}, rules: [{{secrets: [{{from: infra/registry}}], accounts: [{{name: '*', imagePullSecrets: [registry]}}]}}]}}"
    ));
    set_delivery(&plane, "", "");
    plane.set_named_policy("teams", &format!(
        "settings: {{{SCOPE}, ensureDefault: false, rules: [{{accounts: [{{name: app}}], bindings: [{{name: team, clusterRole: edit,
         subjects: [{{kind: Group, name: \"team:${{namespace.name.split('-')[1]}}\"}}]}}]}}]}}"
    ));
    plane
}

fn same_by_hand(namespace: &str) -> Vec<(String, bytes::Bytes)> {
    let account = |name| {
        (
            accounts(namespace),
            json!({"metadata": {"name": name}, "imagePullSecrets": [{"name": "registry"}]}),
        )
    };
    let binding = |name, kind, subject| {
        let (role, subject) = (
            json!({"kind": "ClusterRole", "name": "edit"}),
            json!({"kind": kind, "name": subject}),
        );
        (
            bindings(namespace),
            json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]}),
        )
    };
    let all: [_; WRITES] = [
        (secrets(namespace), secret()),
        account("default"),
        account("ci"),
        account("app"),
        binding("ci", "ServiceAccount", "ci"),
        binding("team", "Group", "team:x"),
    ];
    all.map(|(path, body)| (path, body.to_string().into())).into()
}

pub fn compare(order: &[Who], namespaces: usize, results: &mut Results) {
    for &who in order.iter().filter(|who| [Bare, Sakeeper].contains(who)) {
        let (plane, writes) = (plane(namespaces), namespaces * WRITES);
        let (before, started) = (server_seconds(&plane), Instant::now());
        let controller = (who == Sakeeper).then(|| sakeeper(&plane, FLAGS));
        match &controller {
            Some(controller) => wait_for_writes(controller, &[], writes),
            None => bare_writes(&plane.server, namespaces, CREATE, same_by_hand),
        }
        results.add(JobRate, who, writes as f64 / started.elapsed().as_secs_f64());
        results.add(JobServerCpu, who, server_seconds(&plane) - before);
        let Some(controller) = controller else { continue };
        results.add(JobCpu, who, cpu_seconds(&controller));
        results.add(JobMemory, who, mebibytes(&controller, "VmHWM"));
        plane.wait_for_status_of("delivery", is_ready);
        assert_eq!(attempted_writes(&controller), writes as f64, "each object takes one write");
        let idle = probe_when_idle(&plane, &completions(&plane), PROBES);
        results.add(JobIdleTail, who, percentile(&idle, 99));
        drop(controller);
        restart_and_swap(&plane, results);
        drop(plane);
        new_namespaces(namespaces, results);
    }
}

fn is_ready(status: &Value) -> bool {
    status["conditions"][0]["status"] == "True"
}

fn attempted_writes(controller: &Controller) -> f64 {
    let kinds = ["\"serviceaccounts\"", "rolebindings", "secrets"];
    let of = |verb| kinds.map(|kind| controller.metric(&["api_requests", verb, kind]));
    ["create", "patch", "delete"].map(of).as_flattened().iter().sum()
}

/// All four kinds at once, in pages of 500, without parsing them.
fn listing(plane: &Plane) -> Duration {
    let list = |path: String| {
        let mut token = Some(String::new());
        while let Some(from) = token {
            let page = plane
                .request(Method::GET, &format!("{path}limit=500&continue={from}"))
                .send()
                .unwrap();
            let page = page.error_for_status().unwrap().bytes().unwrap();
            let head = String::from_utf8_lossy(&page[..page.len().min(1000)]);
            token = head
                .split("\"continue\":\"")
                .nth(1)
                .and_then(|rest| Some(rest.split_once('"')?.0.to_owned()));
        }
    };
    let copies = "/api/v1/secrets?fieldSelector=metadata.name%3Dregistry&".to_owned();
    let paths = [
        format!("{NAMESPACES}?"),
        "/api/v1/serviceaccounts?".into(),
        format!("{RBAC}/rolebindings?"),
        copies,
    ];
    let started = Instant::now();
    std::thread::scope(|scope| drop(paths.map(|path| scope.spawn(|| list(path)))));
    started.elapsed()
}

fn restart_and_swap(plane: &Plane, results: &mut Results) {
    // The first is to warm the server's caches for both.
    listing(plane);
    results.add(Listing, Bare, milliseconds(listing(plane)));
    let (started, controller) = (Instant::now(), sakeeper(plane, FLAGS));
    controller.wait_until_ready();
    results.add(Restart, Sakeeper, milliseconds(started.elapsed()));
    controller.wait_until_idle();
    let started = Instant::now();
    set_delivery(plane, "maxRemovals: 51,", "");
    plane.wait_for_status_of("delivery", is_ready);
    results.add(Swap, Sakeeper, milliseconds(started.elapsed()));
    controller.wait_until_idle();
    assert_eq!(attempted_writes(&controller), 0.0, "a restart and a swap must write nothing");
}

/// The two bindings are written last.
fn completions(plane: &Plane) -> Observer {
    Observer::of(plane, &format!("{RBAC}/rolebindings"), 2)
}

/// A run of its own, because the probes would slow the sweep that is timed.
fn new_namespaces(namespaces: usize, results: &mut Results) {
    let plane = plane(namespaces);
    let (observer, _controller) = (completions(&plane), sakeeper(&plane, FLAGS));
    observer.wait_until(|seen| seen.swept > namespaces / 50);
    let (mut creating, mut whole) = (Vec::new(), Vec::new());
    while whole.len() < PROBES && observer.look(|seen| seen.swept < namespaces) {
        let (name, sent) = (format!("probe-{}", whole.len()), Instant::now());
        plane.create_namespace(&name, "");
        creating.push(milliseconds(sent.elapsed()));
        whole.push(milliseconds(observer.arrival(&name) - sent));
        sleep(Duration::from_millis(50));
    }
    results.add(JobSweepTail, Sakeeper, percentile(&whole, 99));
    results.add(JobSweepCreate, Sakeeper, percentile(&creating, 99));
}
