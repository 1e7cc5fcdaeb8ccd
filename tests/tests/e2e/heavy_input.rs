//! Modules and documents that are small to write and costly to load. Memory is read from /proc.

use crate::webhook::serving_at;
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use sakeeper_tests::guests::Wat;
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Controller, Outcome, Plane, Workspace};
use sakeeper_tests::{assert_mentions, wait_for, wait_until};
use serde_json::json;
use std::fs;
use std::process::Command;

const NAMESPACE: &[u8] = b"{kind: Namespace, metadata: {name: team-1}}";
const COMPILATIONS: [&str; 1] = ["sakeeper_module_compilations_total"];
const TOO_LARGE: &str = "too large or too deeply nested";

/// Each component instantiates the one before it twice.
pub fn doubling_component(levels: usize) -> Vec<u8> {
    let mut text = "(component $top (component $c0)".to_owned();
    for level in 1..=levels {
        text += &format!(
            "(component $c{level} (alias outer $top $c{} (component $inner))
               (instance (instantiate $inner)) (instance (instantiate $inner)))",
            level - 1
        );
    }
    wat::parse_str(format!("{text} (instance (instantiate $c{levels})))")).unwrap()
}

/// The most memory that a running process has had, in MiB.
fn peak_memory(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? / 1024)
}

#[track_caller]
fn assert_within_100_mib(controller: &Controller, idle: u64, input: &str) {
    let peak = peak_memory(controller.id()).unwrap();
    println!("{input}: {idle} MiB idle, {peak} MiB at the peak");
    assert!(peak <= idle + 100, "{input} took the controller from {idle} to {peak} MiB");
}

/// Zombies included.
pub fn children(controller: &Controller) -> Vec<u32> {
    let mut all = Vec::new();
    for thread in fs::read_dir(format!("/proc/{}/task", controller.id())).unwrap().flatten() {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        all.extend(listed.split_whitespace().map(|child| child.parse::<u32>().unwrap()));
    }
    all
}

pub fn signal(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

/// Waits until the controller's child runs the compiler.
pub fn compiler_of(controller: &Controller) -> u32 {
    wait_for("the compiler runs", || {
        let child = children(controller).pop()?;
        let arguments = fs::read_to_string(format!("/proc/{child}/cmdline")).ok()?;
        arguments.contains(sakeeper_sandbox::COMPILE_COMMAND).then_some(child)
    })
}

/// Returns the reference to it.
fn publish(plane: &Plane, name: &str, module: &[u8]) -> String {
    let file = plane.files.write("module.wasm", module);
    plane.kubectl(&format!("create configmap {name} --from-file=m={file}"), "").exits(0);
    format!("module: 'configmap://default/{name}/m'")
}

fn eval_module(module: &[u8], flags: &str) -> Outcome {
    let files = Workspace::new();
    files.write("policy.wasm", module);
    files.policy("module: ./policy.wasm");
    let arguments = format!("eval --policy policy.yaml --no-cache {flags}");
    Outcome::of(&mut files.command(&arguments), NAMESPACE)
}

#[test]
fn a_module_that_takes_too_much_to_compile_is_refused_alone_and_once() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_named_policy("good", "settings: {rules: [{name: r, accounts: [{name: a}]}]}");
    plane.set_policy("");
    let flags = "--all-policies --max-compile-memory 128Mi";
    let controller = plane.files.start(flags);
    let idle = peak_memory(controller.id()).unwrap();

    let heavy = publish(&plane, "heavy", &doubling_component(26));
    plane.set_policy(&heavy);
    let status = plane.wait_for_verdict("LoadFailed");
    assert_mentions(&status.to_string(), &["more than 128 MiB of memory", "--max-compile-memory"]);
    assert_within_100_mib(&controller, idle, "the module");
    assert_eq!(children(&controller), [0; 0]);

    let compilations = controller.metric(&COMPILATIONS);
    plane.set_policy(&format!("{heavy}, prune: true"));
    plane.wait_for_verdict("LoadFailed");
    assert_eq!(controller.metric(&COMPILATIONS), compilations);

    controller.stop(Signal::TERM);
    let _restarted = plane.files.start(flags);
    plane.create_namespace("later", "");
    plane.wait_for_account("later", "a");
}

#[test]
fn a_slow_module_holds_up_no_compiled_one_and_its_compiler_ends_with_the_controller() {
    let plane = Plane::start();
    plane.install_crd();
    let compiled = publish(&plane, "compiled", &Wat::default().component());
    plane.set_policy(&compiled);
    let controller = plane.files.start("--all-policies --no-cache --max-compile-memory 2Gi");

    plane.set_named_policy("slow", &publish(&plane, "slow", &doubling_component(26)));
    let compiler = compiler_of(&controller);
    signal(compiler, Signal::STOP);
    plane.set_policy(&format!("{compiled}, prune: true"));
    plane.wait_for_status(|status| status["accepted"]["spec"]["prune"] == true);
    assert_eq!(children(&controller), [compiler]);

    signal(compiler, Signal::CONT);
    controller.stop(Signal::KILL);
    wait_until("the compiler ends", || peak_memory(compiler).is_none());
}

#[test]
fn a_controller_compiles_after_its_binary_is_replaced() {
    let plane = Plane::start();
    plane.files.policy("");
    let original = plane.files.command("run --policy policy.yaml --no-cache");
    let folder = tempfile::tempdir_in(sakeeper_tests::tools::build_dir()).unwrap();
    let binary = folder.path().join("sakeeper");
    // Another process copies it, because no process may have it open for writing when it starts.
    Outcome::of(Command::new("cp").arg(original.get_program()).arg(&binary), b"").exits(0);
    let controller = Controller::spawn(like(&original, Command::new(&binary)), &plane.files);
    controller.wait_until_ready();

    fs::remove_file(&binary).unwrap();
    fs::write(&binary, "not a program").unwrap();
    plane.files.write("policy.wasm", Wat::default().component());
    plane.files.policy("module: ./policy.wasm");
    controller.wait_for_metric(&["swaps_total", "accepted"], 1.0);
}

/// Gives `command` the arguments, the environment and the folder of `original`.
fn like(original: &Command, mut command: Command) -> Command {
    command.args(original.get_args()).current_dir(original.get_current_dir().unwrap()).env_clear();
    command.envs(original.get_envs().filter_map(|(key, value)| Some((key, value?))));
    command
}

#[test]
fn each_limit_on_compiling_is_named_with_its_flag() {
    let heavy = doubling_component(26);
    eval_module(&heavy, "--max-compile-memory 100Mi").refuses(&["100 MiB", "--max-compile-memory"]);
    eval_module(&heavy, "--compile-timeout 20ms").refuses(&["20ms", "--compile-timeout"]);

    // Two bytes that are 15 MiB apart become an image of that size.
    let sparse =
        r#"(core module (memory 256) (data (i32.const 0) "a") (data (i32.const 15728640) "a"))"#;
    let large = wat::parse_str(format!("(component {})", sparse.repeat(11))).unwrap();
    eval_module(&large, "").refuses(&["160 MiB once compiled", "--max-compile-memory"]);
}

#[test]
fn a_module_that_is_cheap_to_compile_and_huge_to_instantiate_is_refused() {
    let passive = |count: usize| {
        let extra = format!("(func $f) (elem func {})", "$f ".repeat(count));
        eval_module(&Wat { extra: &extra, ..Wat::default() }.component(), "")
    };
    passive(1000).exits(0);
    passive(10_001).refuses(&["more than 10000 elements in passive segments"]);

    let instances = "(core instance (instantiate $m))".repeat(129);
    let many = wat::parse_str(format!("(component (core module $m) {instances})")).unwrap();
    eval_module(&many, "").refuses(&["128"]);
}

fn with_settings(settings: &str) -> String {
    document(&format!("settings: {settings}"))
}

fn list_of(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// Each has a name, its text, and a part of the refusal.
fn heavy_documents() -> Vec<(&'static str, String, &'static str)> {
    let settings = |item, count| with_settings(&format!("{{x: {}}}", list_of(item, count)));
    let mut laughs = "a0: &a0 {k: v}\n".to_owned();
    for level in 1..20 {
        laughs += &format!("a{level}: &a{level} {}\n", list_of(&format!("*a{}", level - 1), 9));
    }
    let json = list_of(r#"{"k":0}"#, 250_000);
    let chain = format!("{}v{}", "{k: ".repeat(50), "}".repeat(50));
    let anchors: String = (0..50).map(|level| format!("&a{level} [")).collect();
    let anchored = format!("{anchors}{}{}", list_of("v", 150_000), "]".repeat(50));
    let merged = format!("{{x: {}}}", list_of("{k: v}", 15_000));
    let merges = format!("{}{merged}{}", "{<<: ".repeat(50), "}".repeat(50));
    vec![
        ("small maps", settings("{k: v}", 300_000), "200000 values"),
        ("fewer small maps", settings("{k: v}", 60_000), "35000 maps"),
        ("maps in maps", settings(&chain, 10_000), "200000 values"),
        ("small lists", settings("[v]", 500_000), "200000 values"),
        ("JSON", json.clone(), "200000 values"),
        ("JSON in a row", format!("{{}} {json}"), "200000 values"),
        ("JSON that is cut off", format!("{{}} {json} ["), "not valid YAML or JSON"),
        ("aliases", laughs, TOO_LARGE),
        ("anchors in anchors", anchored, TOO_LARGE),
        ("a list as a key", format!("? {json}\n: v"), "50000 values"),
        ("merges in merges", merges, "2 levels"),
        ("deep nesting", "- ".repeat(1_000_000), "64 levels"),
        ("many documents", "---\nk: v\n".repeat(300_000), "200000 values"),
    ]
}

fn many_rules(count: usize) -> String {
    let rule = |number: usize| {
        format!(
            "    - name: team-{number}
      match: {{names: [team-{number}]}}
      accounts:
        - name: deployer
          annotations: {{example.com/role: 'role/team-{number}'}}\n"
        )
    };
    let rules: String = (0..count).map(rule).collect();
    let head = "apiVersion: sakeeper.dev/v1alpha1\nkind: ServiceAccountPolicy";
    format!("{head}\nmetadata: {{name: test}}\nspec:\n  settings:\n    rules:\n{rules}")
}

/// A new controller for each, because a process has only one peak.
fn offer(plane: &Plane, name: &str, policy: &str, verdict: &str) -> Controller {
    plane.files.policy("");
    let controller = plane.files.start("--policy policy.yaml");
    let idle = peak_memory(controller.id()).unwrap();
    plane.files.write("policy.yaml", policy);
    wait_until("the policy is judged", || controller.metric(&["swaps_total"]) > 0.0);
    assert_eq!(controller.metric(&["swaps_total", verdict]), 1.0, "{name}: {}", controller.log());
    assert_within_100_mib(&controller, idle, name);
    controller
}

#[test]
fn no_policy_file_takes_the_controller_100_mib_above_idle() {
    let plane = Plane::start();
    for (name, text, refusal) in heavy_documents() {
        offer(&plane, name, &text, "refused").wait_for_line(&["refused the new policy", refusal]);
    }
    let text = |bytes: usize| with_settings(&format!("{{x: {}}}", "x".repeat(bytes)));
    offer(&plane, "long text", &text(15 << 20), "refused").wait_for_line(&["4 MiB of text"]);

    // These are just within the limits on files, so they get as far as the module.
    offer(&plane, "the longest text", &text((4 << 20) - 1000), "refused");
    let maps = list_of("{k: v}", 34_900);
    let fullest = with_settings(&format!("{{x: {maps}, y: {}}}", list_of("[[[v]]]", 23_000)));
    offer(&plane, "the most maps and lists", &fullest, "refused");
}

#[test]
fn a_megabyte_of_rules_loads() {
    let rules = many_rules(6500);
    assert!(rules.len() > 1_000_000);
    offer(&Plane::start(), "many rules", &rules, "accepted");
}

#[test]
fn every_sort_of_file_is_refused_under_a_memory_cap() {
    let files = Workspace::new();
    files.policy("");
    let run_capped = |arguments: &str| {
        let original = files.command(arguments);
        // This limit also counts the 488 MiB that wasmtime reserves for tables and does not touch.
        let cap_in_kib = (488 + 200) << 10;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!(r#"ulimit -d {cap_in_kib} && exec "$0" "$@""#)]);
        shell.arg(original.get_program());
        Outcome::of(&mut like(&original, shell), NAMESPACE)
    };
    let text = with_settings(&format!("{{x: {}}}", list_of("{k: v}", 1_000_000)));
    files.write("bad.yaml", &text);
    files.write("tests/bad.yaml", &text);
    for command in
        ["eval --policy bad.yaml", "eval -f bad.yaml", "plan --kubeconfig bad.yaml", "policy test"]
    {
        let outcome = run_capped(command).says(&["bad.yaml", TOO_LARGE]);
        assert!(matches!(outcome.code, Some(1 | 2)), "{command}: {:?}", outcome.code);
    }
}

#[test]
fn an_export_may_have_more_values_than_any_other_file() {
    let namespace = |number: usize| {
        format!(
            "- apiVersion: v1
  kind: Namespace
  metadata:
    labels: {{kubernetes.io/metadata.name: n{number}}}
    name: n{number}
  spec: {{finalizers: [kubernetes]}}
  status: {{phase: Active}}\n"
        )
    };
    let items: String = (0..10_000).map(namespace).collect();
    let files = Workspace::new();
    files.write("all.yaml", format!("kind: List\nitems:\n{items}"));
    files.run("eval -f all.yaml").exits(0).says(&["n9999"]);
}

#[test]
fn settings_of_small_maps_in_a_resource_are_refused() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_policy("");
    let controller = plane.files.start(&format!("--all-policies {}", serving_at(free_port())));
    let misspelt = json!({"spec": {"settings": {"rulez": []}}});
    wait_until("the webhook checks policies", || {
        plane.call(Method::PATCH, &format!("{POLICIES}/test?dryRun=All"), Some(&misspelt)).0 == 403
    });
    let idle = peak_memory(controller.id()).unwrap();
    // About as much as etcd takes.
    let maps = vec![json!({"k": 1}); 170_000];
    plane.patch(&format!("{POLICIES}/test"), json!({"spec": {"settings": {"x": maps}}}));
    assert_mentions(&plane.wait_for_verdict("InvalidSpec").to_string(), &["35000 maps"]);
    assert_within_100_mib(&controller, idle, "the resource");
}
