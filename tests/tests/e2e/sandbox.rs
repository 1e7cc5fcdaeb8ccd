//! Each limit from both sides, with small hostile guests.

use fastrand::Rng;
use sakeeper_engine::model::{Meta, Namespace, Wanted};
use sakeeper_sandbox::{BUILTIN, Limits, Phase, PolicyError, Runtime, Size};
use sakeeper_tests::guests::{Wat, puppet, repeat};
use sakeeper_tests::{Outcome, Plane, Workspace, assert_mentions, yaml};
use serde_json::json;

fn run_with(
    limits: Limits,
    module: &[u8],
    settings: &str,
    labels: &str,
) -> Result<Wanted, PolicyError> {
    let module = Runtime::new(limits, None)?.compile(module)?;
    let guest = module.with_settings(&yaml(settings))?;
    let labels = serde_json::from_value(yaml(labels)).unwrap();
    guest.evaluate(None, &Namespace::new(Meta::named("a"), labels, Default::default()), &[]).0
}

fn run(guest: Wat) -> Result<Wanted, PolicyError> {
    run_with(Limits::DEFAULT, &guest.component(), "{}", "{}")
}

fn evaluating(code: &str) -> Result<Wanted, PolicyError> {
    run(Wat { evaluate: code, ..Wat::default() })
}

#[track_caller]
fn assert_refused(result: Result<Wanted, PolicyError>, expected: PolicyError, fix: &str) {
    assert_eq!(result, Err(expected.clone()));
    assert!(expected.is_guest_fault());
    assert_mentions(&expected.to_string(), &[fix]);
}

#[test]
fn an_endless_loop_runs_out_of_fuel_in_every_phase_and_a_long_one_does_not() {
    let (endless, long) = ("(loop (br 0))", &*repeat(10_000_000, ""));
    for (phase, guest) in [
        (Phase::Instantiate, Wat { start: endless, ..Wat::default() }),
        (Phase::Configure, Wat { configure: endless, ..Wat::default() }),
        (Phase::Describe, Wat { describe: endless, ..Wat::default() }),
        (Phase::Evaluate, Wat { evaluate: endless, ..Wat::default() }),
    ] {
        assert_refused(
            run(guest),
            PolicyError::OutOfFuel(phase, Limits::DEFAULT.max_fuel),
            "--max-fuel",
        );
    }
    run(Wat { start: long, configure: long, evaluate: long, ..Wat::default() }).unwrap();
    // Few instructions, each of them slow.
    let fill = "(drop (memory.grow (i32.const 1000))) (loop (memory.fill (i32.const 0) (i32.const 0) (i32.const 60000000)) (br 0))";
    assert!(matches!(evaluating(fill), Err(PolicyError::OutOfFuel(..))));
}

#[test]
fn memory_and_tables_grow_to_their_limits_and_no_further() {
    let too_much = |phase| PolicyError::OutOfMemory(phase, Size(128 << 20));
    evaluating("(drop (memory.grow (i32.const 2047)))").unwrap();
    assert_refused(
        evaluating("(drop (memory.grow (i32.const 2048)))"),
        too_much(Phase::Evaluate),
        "--max-memory",
    );
    run(Wat { extra: "(memory 2047)", ..Wat::default() }).unwrap();
    assert_refused(
        run(Wat { extra: "(memory 2048)", ..Wat::default() }),
        too_much(Phase::Instantiate),
        "--max-memory",
    );
    assert!(
        run(Wat { extra: "(memory 1) (memory 1)", ..Wat::default() }).unwrap_err().is_guest_fault()
    );

    let grow = |by: u32| {
        evaluating(&format!("(drop (table.grow $table (ref.null func) (i32.const {by})))"))
    };
    // The component's own glue has a table too.
    grow(99_990).unwrap();
    for by in [100_001, 2_000_000_000] {
        let limits = Limits { max_fuel: u64::MAX >> 1, ..Limits::DEFAULT };
        let code = format!("(drop (table.grow $table (ref.null func) (i32.const {by})))");
        let result =
            run_with(limits, &Wat { evaluate: &code, ..Wat::default() }.component(), "{}", "{}");
        assert_refused(
            result,
            PolicyError::TableTooLarge(Phase::Evaluate, 100_000),
            "--max-table-elements",
        );
    }
}

#[test]
fn deep_recursion_works_and_endless_recursion_overflows() {
    let extra = "(func $down (param i32) (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))))";
    run(Wat { extra, evaluate: "(call $down (i32.const 1000))", ..Wat::default() }).unwrap();
    let result = run(Wat { extra, evaluate: "(call $down (i32.const -1))", ..Wat::default() });
    assert_refused(result, PolicyError::StackOverflow(Phase::Evaluate), "recursion");
}

#[test]
fn output_and_log_are_bounded() {
    let reason = |length: u32| {
        evaluating(&format!(
            "(drop (memory.grow (i32.const 100))) (i32.store (i32.const 68) (i32.const 65536))
             (i32.store (i32.const 72) (i32.const {length}))"
        ))
    };
    assert!(reason(4 << 20).unwrap().out_of_scope.unwrap().len() < 3000);
    assert_refused(
        reason((4 << 20) + 1),
        PolicyError::OutputTooLarge(Phase::Evaluate, Size(4 << 20)),
        "--max-decision-size",
    );

    let log = |lines| {
        evaluating(&repeat(lines, "(call $log (i32.const 0) (i32.const 5000) (i32.const 60000))"))
    };
    log(100).unwrap();
    assert_refused(log(101), PolicyError::LogFlood(Phase::Evaluate, 100), "--max-log-lines");

    for nonsense in [
        "unreachable",
        "(i32.store (i32.const 64) (i32.const 9))",
        "(i64.store (i32.const 68) (i64.const 0x1ffffff00))",
    ] {
        assert!(
            matches!(evaluating(nonsense), Err(PolicyError::Crashed(Phase::Evaluate, _))),
            "{nonsense}"
        );
    }
}

#[test]
fn module_settings_and_accounts_are_accepted_at_their_limits_and_refused_past_them() {
    let module = Wat::default().component();
    let sized = |most| {
        run_with(Limits { max_module_size: Size(most), ..Limits::DEFAULT }, &module, "{}", "{}")
    };
    sized(module.len()).unwrap();
    assert_refused(
        sized(module.len() - 1),
        PolicyError::ModuleTooLarge(Size(module.len() - 1)),
        "--max-module-size",
    );

    let puppet = Runtime::new(Limits::DEFAULT, None)
        .unwrap()
        .compile(&std::fs::read(puppet()).unwrap())
        .unwrap();
    let padded = |total: usize| puppet.with_settings(&json!({"say": "x".repeat(total - 10)})).err();
    assert_eq!(padded(1 << 20), None);
    assert_eq!(padded((1 << 20) + 1), Some(PolicyError::SettingsTooLarge(Size(1 << 20))));

    let guest = puppet.with_settings(&json!({"tricks": ["many", "count", "recurse"]})).unwrap();
    let trick = |trick: &str, size: &str| {
        let labels = serde_json::from_value(json!({"trick": trick, "size": size})).unwrap();
        guest.evaluate(None, &Namespace::new(Meta::named("a"), labels, Default::default()), &[]).0
    };
    assert_eq!(trick("many", "1000").unwrap().accounts.len(), 1000);
    assert_refused(
        trick("many", "1001"),
        PolicyError::TooManyAccounts(1001, 1000),
        "--max-accounts",
    );
    assert_mentions(&trick("recurse", "0").unwrap_err().to_string(), &["stack"]);
    // Nothing carries over from one evaluation to the next.
    for _ in 0..20 {
        assert_eq!(trick("count", "0").unwrap().accounts[0].name, "after-0-calls");
    }
}

#[test]
fn a_module_of_the_wrong_sort_is_told_what_to_do() {
    let load = |bytes: &[u8]| run_with(Limits::DEFAULT, bytes, "{}", "{}");
    let wasi =
        wat::parse_str(r#"(component (import "wasi:cli/environment@0.2.0" (instance)))"#).unwrap();
    assert_refused(
        load(&wasi),
        PolicyError::ForbiddenImport("wasi:cli/environment@0.2.0".into()),
        "without WASI",
    );
    for version in ["0.9.0", "1.1.0", "3.0.0"] {
        let result = run(Wat { version: Some(version), ..Wat::default() });
        assert_refused(result, PolicyError::UnsupportedVersion(version.into()), "upgrade sakeeper");
    }
    assert_refused(
        load(&Wat::default().core_module()),
        PolicyError::CoreModule,
        "sakeeper policy build",
    );
    assert!(matches!(
        load(&wat::parse_str("(component)").unwrap()),
        Err(PolicyError::NotAPolicy(_))
    ));
}

#[test]
fn truncated_random_and_corrupted_bytes_are_the_guests_fault() {
    let (runtime, mut rng) = (Runtime::new(Limits::DEFAULT, None).unwrap(), Rng::with_seed(4));
    let good = Wat::default().component();
    for _ in 0..100 {
        let random: Vec<u8> = (0..rng.usize(..200)).map(|_| rng.u8(..)).collect();
        for bytes in
            [&BUILTIN[..rng.usize(..BUILTIN.len() / 2)], &random, &[&good[..8], &random].concat()]
        {
            assert!(runtime.compile(bytes).err().unwrap().is_guest_fault());
        }
        let mut corrupted = good.clone();
        corrupted[rng.usize(..good.len())] = rng.u8(..);
        let outcome =
            runtime.compile(&corrupted).and_then(|module| module.with_settings(&json!({})));
        assert!(outcome.err().is_none_or(|error| error.is_guest_fault()));
    }
}

#[test]
fn limits_are_flags_and_a_panic_reaches_the_user() {
    let files = Workspace::new();
    files.policy(&format!("module: {}, settings: {{tricks: [panic]}}", puppet()));
    let input = b"kind: Namespace\nmetadata: {name: a, labels: {trick: panic}}\n---\nkind: Namespace\nmetadata: {name: b}";
    let eval = |flags: &str| {
        Outcome::of(&mut files.command(&format!("eval --policy policy.yaml {flags}")), input)
    };
    let outcome = eval("").exits(1).says(&[
        "a: failed: the policy crashed in evaluate",
        "src/lib.rs",
        "no luck in a",
        "b: in scope",
    ]);
    assert!(!outcome.stdout.contains("sakeeper eval"));
    eval("--max-fuel 100").refuses(&["--max-fuel"]);
    eval("--max-memory 64KiB").refuses(&["more than 64 KiB of memory"]);
    eval("--max-module-size 1Ki").refuses(&["--max-module-size"]);
    eval("--max-settings-size 4").refuses(&["--max-settings-size"]);
}

#[test]
fn a_panic_withdraws_nothing_and_shows_its_line_in_the_log_the_status_and_explain() {
    let plane = Plane::start();
    let spec =
        format!("module: {}, settings: {{tricks: [panic], accounts: [{{name: a}}]}}", puppet());
    plane.files.policy(&spec);
    plane.create_namespace("web", "");
    plane.install_crd();
    plane.set_policy("");
    let controller = plane.files.start("--policy-name test");
    plane.files.run("policy push policy.yaml").exits(0);
    plane.wait_for_account("web", "a");
    plane.kubectl("label namespace web trick=panic", "").exits(0);

    let crash = ["the policy crashed in evaluate: panicked at", "src/lib.rs:", "no luck in web"];
    controller.wait_for_line(&crash);
    plane.wait_for_status(|status| {
        crash.iter().all(|part| status["failures"].to_string().contains(part))
    });
    plane.files.run("explain web --policy-name test").says(&crash);
    assert!(plane.account("web", "a").is_some());
}

#[test]
fn a_failing_guest_holds_up_nothing_else_and_its_text_forges_nothing() {
    let plane = Plane::start();
    let say = r#""x\n2030-01-01T00:00:00Z ERROR forged\e[2J\u009b\u202e""#;
    plane.files.policy(&format!(
        "module: {}, settings: {{tricks: [loop], say: {say}, accounts: [{{name: a}}]}}",
        puppet()
    ));
    plane.create_namespace("a-spinning", "trick: loop");
    // With this much fuel it is still spinning when the test ends.
    let controller = plane.files.start("--policy policy.yaml --max-fuel 1000000000000000");
    plane.create_namespace("later", "");
    plane.wait_for_account("later", "a");
    assert_eq!((controller.page("/healthz").0, controller.page("/readyz").0), (200, 200));
    assert!(controller.lines_with(&["a-spinning"]).is_empty());

    controller.wait_for_line(&[
        "WARN",
        r"x\n2030",
        r"forged\u{1b}[2J\u{9b}\u{202e}",
        "namespace=later",
    ]);
    controller.wait_for_line(&["policy log", r"x\n2030"]);
    let log = controller.log();
    assert!(!log.contains(['\x1b', '\u{9b}', '\u{202e}']) && !log.contains("\n2030"));
}
