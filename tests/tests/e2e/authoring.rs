//! Writing and testing a policy without a cluster.

use crate::swap_file::ACCEPTED;
use sakeeper_tests::guests::{self, Wat, puppet};
use sakeeper_tests::tools::{repository, tool};
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, yaml};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

/// A copy of an example's document and cases, without its module.
fn copy_example(files: &Workspace, name: &str) {
    for file in ["policy.yaml", "tests/cases.yaml"] {
        files.write(
            &format!("{name}/{file}"),
            fs::read(repository().join("policies").join(name).join(file)).unwrap(),
        );
    }
}

fn with_cases(cases: &str) -> Workspace {
    let files = Workspace::new();
    files.policy("settings: {rules: [{accounts: [{name: ci, labels: {team: \"${namespace.labels['team']}\"}}]}]}");
    files.write("tests/cases.yaml", cases);
    files
}

#[test]
fn the_examples_pass_their_cases() {
    let files = Workspace::new();
    copy_example(&files, "default");
    copy_example(&files, "kyverno");
    for name in ["workload-identity", "tenant-tiers"] {
        copy_example(&files, name);
        guests::build(&format!("policies/{name}"), &files.path(&format!("{name}/policy.wasm")));
    }
    files
        .run("policy test default kyverno workload-identity tenant-tiers")
        .exits(0)
        .says(&["22 passed, 0 failed"]);
    let about = files.run("policy inspect tenant-tiers -o json").exits(0).json();
    let module = fs::read(files.path("tenant-tiers/policy.wasm")).unwrap();
    let expected = serde_json::json!({
        "name": "tenant-tiers", "version": env!("CARGO_PKG_VERSION"), "interfaceVersion": "2.0.0",
        "digest": sakeeper_engine::model::text::digest(&module), "size": module.len(), "imports": ["sakeeper:policy/log@2.0.0"],
    });
    assert_eq!(about, expected);
}

#[test]
fn frozen_test_files_still_pass_and_the_interface_is_unedited() {
    let (files, frozen) = (Workspace::new(), repository().join("tests/frozen"));
    // That guest was the built-in of its time, and its interface is no longer run.
    let document = fs::read_to_string(frozen.join("1.0.0/policy.yaml")).unwrap();
    files.write("1.0.0/policy.yaml", document.replace("./policy.wasm", "builtin"));
    files.write("1.0.0/tests/cases.yaml", fs::read(frozen.join("1.0.0/tests/cases.yaml")).unwrap());
    let folders = [frozen.join("2.0.0"), frozen.join("release-1")];
    Outcome::of(files.command("policy test 1.0.0").args(folders), b"").exits(0).says(&[
        "1.0.0/tests",
        "2.0.0/tests",
        "release-1/tests",
    ]);
    let [then, now] = [frozen, repository().join("wit")]
        .map(|dir| fs::read(dir.join("2.0.0/policy.wit")).unwrap());
    assert!(then == now, "the WIT was edited");
}

#[test]
fn a_python_policy_passes_its_cases_and_is_swapped_in_live() {
    let plane = Plane::start();
    let files = &plane.files;
    copy_example(files, "previews");
    let mut build = tool("componentize-py");
    build.args(
        "-d wit/2.0.0 -w policy componentize --stub-wasi -p policies/previews app -o".split(' '),
    );
    Outcome::of(build.arg(files.path("previews/policy.wasm")).current_dir(repository()), b"")
        .exits(0);
    files.run("policy test previews --cache-dir cache").exits(0).says(&["3 passed"]);

    files.policy("");
    let controller = files.start("--policy policy.yaml --cache-dir cache");
    plane.create_namespace("shop-pr-7", "");
    files.write("policy.yaml", files.read("previews/policy.yaml").replace("./", "./previews/"));
    assert_eq!(
        plane.wait_for_account("shop-pr-7", "preview")["metadata"]["labels"],
        yaml("{app: shop, number: '7', sakeeper.dev/created: 'true'}")
    );
    // The new document has another name, so the old one's deletion is a swap too.
    controller.wait_for_metric(&ACCEPTED, 2.0);
}

#[test]
fn settings_for_the_built_in_are_tested_with_no_rust_installed() {
    let files = Workspace::new();
    files.run("policy new --builtin My_Rules").exits(0);
    files.run("policy test My_Rules").exits(0).says(&["2 passed, 0 failed"]);
    assert_mentions(&files.read("My_Rules/policy.yaml"), &["name: \"my-rules\""]);
    files.run("policy new My_Rules").refuses(&["is not empty"]);
    files.run("policy build My_Rules").refuses(&["no Cargo.toml"]);
}

#[test]
fn build_names_the_fix_when_the_wasm_target_is_missing() {
    let files = Workspace::new();
    files.run("policy new p").exits(0);
    files.run("policy test p").exits(1).says(&["sakeeper policy build"]);
    // A real rustc, looking at a sysroot that has no targets.
    let tools = Workspace::on_disk();
    let script = format!(
        "#!/bin/sh\nexec {:?} --sysroot {:?} \"$@\"\n",
        tool("rustc").get_program(),
        tools.dir()
    );
    let rustc = tools.write("rustc", script);
    fs::set_permissions(&rustc, Permissions::from_mode(0o755)).unwrap();
    let mut build = files.command("policy build p");
    Outcome::of(build.envs(std::env::vars()).env("RUSTC", rustc), b"")
        .refuses(&["rustup target add wasm32-unknown-unknown"]);
}

#[test]
fn a_wrong_expectation_fails_with_a_diff_and_nothing_passes_by_accident() {
    let case = |rest: &str| {
        format!("cases:\n  - {{name: c, namespace: {{name: a, labels: {{team: web}}}}, {rest}}}\n")
    };
    let right = "accounts: [{name: default}, {name: ci, labels: {team: web}}]";
    with_cases(&case(&format!("expect: {{{right}}}"))).run("policy test").exits(0);
    for (cases, part) in [
        (
            case(&format!("expect: {{{}}}", right.replace("web", "data"))),
            "-     team: data\n        +     team: web",
        ),
        (case("expect: {accounts: [{name: default}, {name: ci}]}"), "+   labels:"),
        (case("expect: {accounts: [{name: default}]}"), "+ - name: ci"),
        (case("expect: {inScope: false}"), "+ inScope: true"),
        (case("expect: {problems: [oops]}"), "- - oops"),
        (case("expect: {settingsError: oops}"), "- settingsError: oops"),
        (case("expect: {inScope: true}").replace("team", "other"), "has no label"),
        (case("settings: {oops: 1}, expect: {inScope: true}"), "refused its settings"),
        (case("expect: {}"), "expects nothing"),
        (case("existing: []"), "expects nothing"),
        (case("expect: {inScope: true, accounts: }"), "cases[0].expect.accounts has no value"),
        (case("expect: {inscope: true}"), "cases[0].expect.inscope: unknown field"),
        (case("expect: {inScope: true}").replace("name: a", "name: A"), "cases[0].namespace.name"),
        ("cases: []".to_owned(), "no cases"),
        (String::new(), "no cases"),
    ] {
        with_cases(&cases).run("policy test").exits(1).says(&[part, "0 passed, 1 failed"]);
    }
    let files = with_cases(&case("expect: {inScope: true}"));
    files.run("policy test --filter other").exits(1).says(&["no case's name contains"]);
    fs::remove_dir_all(files.path("tests")).unwrap();
    files.run("policy test").exits(1).says(&["no cases found"]);
}

#[test]
fn a_failure_shows_the_guests_log_also_in_junit() {
    let files = with_cases(
        "cases:\n- {name: 'fine', namespace: {name: a}, expect: {problems: [hello]}}\n\
         - {name: '<bad> & é', namespace: {name: a}, expect: {inScope: false}}\n",
    );
    files.policy(&format!("module: {}, settings: {{say: hello}}", puppet()));
    files.run("policy test --filter fine").exits(0).says(&["1 passed, 0 failed"]);
    files.run("policy test --junit report.xml").exits(1).says(&["log info: hello"]);
    let parts = [
        r#"<testsuites tests="2" failures="1">"#,
        r#"name="&lt;bad&gt; &amp; é"><failure>"#,
        "log info: hello",
    ];
    assert_mentions(&files.read("report.xml"), &parts);
}

#[test]
fn the_guests_log_shows_in_plain_eval_and_under_a_case_that_passes() {
    let files =
        with_cases("cases:\n- {name: fine, namespace: {name: a}, expect: {problems: [hello]}}\n");
    files.policy(&format!("module: {}, settings: {{say: hello}}", puppet()));
    files
        .run("policy test --junit report.xml")
        .exits(0)
        .says(&[": fine\n        log info: hello\n"]);
    assert_mentions(&files.read("report.xml"), &["<system-out>info: hello</system-out>"]);
    assert_eq!(files.run("policy test -o json").json()[0]["log"][0], "info: hello");

    files.write("in.yaml", "{kind: Namespace, metadata: {name: a}}");
    files.run("eval --policy . -f in.yaml").exits(0).says(&["\n  log info: hello\n"]);
    let as_json = files.run("eval --policy . -f in.yaml -o json").exits(0);
    assert_eq!(as_json.json()[0]["namespace"], "a");
    assert_mentions(&as_json.stderr, &["a: log info: hello"]);
}

#[test]
fn update_records_expectations_and_keeps_everything_else() {
    let before = "# top\ncases:\n  # first\n  - name: new é\n    namespace: {name: a} # why\n\n  - name: right\n    \
        namespace: {name: a, labels: {team: x}}\n    expect: {inScope: true}\n---\ncases:\n- name: stale\n  expect:\n    inScope: false\n  \
        # kept\n  namespace: {name: a, labels: {team: '007'}}\n";
    for line_end in ["\n", "\r\n"] {
        let files = with_cases(&format!("\u{feff}{}", before.replace('\n', line_end)));
        files.run("policy test --update").exits(0).says(&["1 passed, 0 failed, 2 updated"]);
        files.run("policy test").exits(0).says(&["3 passed"]);
        let after = files.read("tests/cases.yaml");
        let mut remaining = after.split(line_end);
        for line in before.lines().filter(|line| !line.contains("inScope: false")) {
            assert!(remaining.any(|kept| kept == line), "{line:?} is lost from:\n{after}");
        }
    }
    let flow = "cases: [{name: a, namespace: {name: a}}]";
    let files = with_cases(flow);
    files.run("policy test --update").exits(0);
    files.run("policy test").exits(0);
    let commented = format!("{flow} # precious");
    let files = with_cases(&commented);
    files.run("policy test --update").exits(1).says(&["would lose its comments"]);
    assert_eq!(files.read("tests/cases.yaml"), commented);
}

#[test]
fn the_module_cache_is_private_and_reused_and_damage_costs_only_a_recompile() {
    let files = Workspace::new();
    files.write("m.wasm", Wat::default().component());
    let inspect = |cache: &str| {
        files.run(&format!("policy inspect m.wasm --cache-dir {cache}")).exits(0).stdout
    };
    let first = inspect("cache");
    assert_eq!(files.path("cache").metadata().unwrap().mode() & 0o777, 0o700);
    let mut entry = files.path("cache/content-v2");
    while entry.is_dir() {
        entry = fs::read_dir(&entry).unwrap().next().unwrap().unwrap().path();
    }
    // An entry that is written again gets a new inode, as long as the old one is held open.
    let rewritten_by_a_run = || {
        let held = fs::File::open(&entry).unwrap();
        assert_eq!(inspect("cache"), first);
        held.metadata().unwrap().ino() != entry.metadata().unwrap().ino()
    };
    assert!(!rewritten_by_a_run());
    let mut bytes = fs::read(&entry).unwrap();
    bytes[5000] ^= 1;
    for damaged in [&bytes[..], &bytes[..50], b""] {
        fs::write(&entry, damaged).unwrap();
        assert!(rewritten_by_a_run());
    }
    assert_eq!(inspect("m.wasm/unwritable"), first);
    fs::create_dir(files.path("shared")).unwrap();
    fs::set_permissions(files.path("shared"), Permissions::from_mode(0o777)).unwrap();
    assert_eq!(inspect("shared"), first);
    assert_eq!(fs::read_dir(files.path("shared")).unwrap().count(), 0);
}

#[test]
fn eval_shows_usage_against_the_limits() {
    let files = Workspace::new();
    files.write("in.yaml", "{kind: Namespace, metadata: {name: a}}");
    let stats = files.run("eval -f in.yaml --stats -o json").json()[0]["stats"].take();
    let (fuel, memory) = (stats["fuel"].as_u64().unwrap(), stats["memory"].as_u64().unwrap());
    assert!(fuel > 1000 && memory >= 1 << 16, "{stats}");
    files
        .run("eval -f in.yaml --stats --max-fuel 900000")
        .says(&[&format!("fuel {fuel} of 900000"), "of 128 MiB"]);
}

#[test]
fn schemas_accept_the_examples_and_catch_slips_and_completions_load() {
    let files = Workspace::new();
    let valid = |schema: &str, text: &str| {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:schema", files.run(&format!("schema {schema}")).json()).unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        schemas.validate(&yaml(text), index).map_err(|error| format!("{error:#}"))
    };
    for example in fs::read_dir(repository().join("policies")).unwrap() {
        let folder = example.unwrap().path();
        // That is a library, which the policies share.
        if folder.ends_with("cel") {
            continue;
        }
        let read = |file| fs::read_to_string(folder.join(file)).unwrap();
        valid("policy", &read("policy.yaml")).unwrap();
        valid("test", &read("tests/cases.yaml")).unwrap();
    }
    let full = &crate::manual::blocks("docs/policy.md", "yaml")[0];
    valid("policy", full).unwrap();
    valid("policy", &full.replace("imagePullSecrets", "pullSecrets")).unwrap_err();
    valid("settings", "{rules: [{accounts: [{name: a, imagePullSecrets: [a, {name: b}]}]}]}")
        .unwrap();
    valid("settings", "{scope: {selector: 5}}").unwrap_err();
    valid("test", "{cases: [{name: a, expekt: {}}]}").unwrap_err();

    let script = files.run("completions bash").exits(0).stdout;
    let probe = format!(
        "{script}\nCOMP_WORDS=(sakeeper policy rol); COMP_CWORD=2; _sakeeper sakeeper rol policy; echo $COMPREPLY"
    );
    Outcome::of(&mut tool("bash"), probe.as_bytes()).says(&["rollback"]);
}
