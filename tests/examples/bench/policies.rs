//! Ten policies on the built-in, beside the same ten rules in one.

use crate::contender::{cpu_seconds, fresh_plane, mebibytes, sakeeper};
use crate::observer::Observer;
use crate::report::figure;
use sakeeper_tests::sakeeper::document;

const NAMESPACES: usize = 10_000;

fn documents(count: usize, title: &str) -> String {
    let rule = |n| {
        format!(
            "{{name: {title}, accounts: [{{name: default, labels: {{l{n}: '${{namespace.name}}'}}}}]}}"
        )
    };
    let rules = Vec::from_iter((0..10).map(rule));
    let documents = rules.chunks(10 / count).enumerate().map(|(n, rules)| {
        let rules = rules.join(", ").replace(title, if n == 0 { title } else { "other" });
        document(&format!("settings: {{rules: [{rules}]}}"))
            .replace("name: test", &format!("name: p{n}"))
    });
    Vec::from_iter(documents).join("---\n")
}

/// CPU seconds and peak RSS for a cold start.
fn cold_start(count: usize) -> [f64; 2] {
    let plane = fresh_plane(NAMESPACES);
    plane.files.write("policy.yaml", documents(count, "first"));
    let (observer, controller) =
        (Observer::start(&plane), sakeeper(&plane, "--policy policy.yaml"));
    observer.wait_until(|seen| seen.swept == NAMESPACES);
    controller.wait_until_idle();
    let cost = [cpu_seconds(&controller), mebibytes(&controller, "VmHWM")];
    assert_eq!(controller.metric(&["sakeeper_module_compilations_total"]), 1.0);

    let others = || controller.metric(&["sakeeper_policy_evaluations_total", "p9"]);
    let events = || observer.look(|seen| seen.events);
    let before = (others(), events());
    plane.files.write("policy.yaml", documents(count, "renamed"));
    controller.wait_for_metric(
        &["sakeeper_policy_swaps_total", "accepted"],
        if count == 1 { 1.0 } else { 11.0 },
    );
    controller.wait_until_idle();
    assert_eq!((others(), events()), before);
    cost
}

pub fn run(rounds: usize) {
    println!(
        "| Round | CPU of one, s | Of ten | Ratio | Peak RSS of one, MiB | Of ten | Ratio |\n|---|---|---|---|---|---|---|"
    );
    for round in 1..=rounds {
        let [one, ten] = [1, 10].map(cold_start);
        let figures = [one[0], ten[0], ten[0] / one[0], one[1], ten[1], ten[1] / one[1]];
        println!("| {round} | {} |", figures.map(figure).join(" | "));
    }
}
