//! Several policies in one controller.

use crate::fields::CI_BINDING;
use crate::frozen::assert_only_records_changed;
use crate::revocation::count_bindings;
use crate::webhook::{serving_at, wait_until_amended};
use crate::{NO_WRITES, OWNERSHIP};
use base64::prelude::*;
use sakeeper_tests::api::{NAMESPACES, bindings, pull_secrets, secrets};
use sakeeper_tests::guests::{Wat, puppet, repeat};
use sakeeper_tests::policy_resource::POLICIES;
use sakeeper_tests::process::Signal;
use sakeeper_tests::proxy::{Action, Proxy};
use sakeeper_tests::sakeeper::document;
use sakeeper_tests::tools::{free_port, repository};
use sakeeper_tests::{Plane, assert_mentions, wait_for, wait_until, yaml};
use serde_json::{Value, json};

const ALL: &str = "--all-policies --allow-role ClusterRole/edit";
const CI: &str = "{name: ci, roleBindings: [{clusterRole: edit}]}";
const PULL: &str = "{name: '*', imagePullSecrets: [registry]}";
const NO_TOKEN: &str = "{name: '*', automountServiceAccountToken: false}";

/// A spec for the namespaces labelled `in`.
pub fn wanting(more: &str, accounts: &str) -> String {
    format!("{more} settings: {{scope: {{selector: in}}, rules: [{{accounts: [{accounts}]}}]}}")
}

pub fn named(name: &str, spec: &str) -> String {
    document(spec).replace("{name: test}", &format!("{{name: {name}}}"))
}

fn plane_with(policies: &[(&str, String)]) -> Plane {
    let plane = Plane::start();
    plane.install_crd();
    plane.create_namespace("a", "in: x");
    policies.iter().for_each(|(name, spec)| plane.set_named_policy(name, spec));
    plane
}

#[track_caller]
pub fn wait_until_ready(plane: &Plane, name: &str) -> Value {
    plane.wait_for_status_of(name, |status| status["conditions"][0]["status"] == "True")
}

fn three_teams() -> [(&'static str, String); 3] {
    [
        ("product", wanting("prune: true,", CI)),
        ("platform", wanting("", PULL)),
        ("security", wanting("priority: 5,", NO_TOKEN)),
    ]
}

#[test]
fn three_teams_shape_an_account_in_one_write_and_each_has_a_status_of_its_own() {
    let plane = plane_with(&three_teams());
    let planned = plane.files.run(&format!("plan {ALL}")).exits(1);
    planned.says(&["+ ServiceAccount ci in a\n    for policy platform, product, security\n"]);
    let controller = plane.files.start(ALL);
    controller.settle(&plane);
    let expected = [
        "create serviceaccounts a/default 201".to_owned(),
        "create serviceaccounts a/ci 201".into(),
        format!("create rolebindings a/{CI_BINDING} 201"),
    ];
    assert_eq!(plane.writes(), expected);
    let ci = plane.account("a", "ci").unwrap();
    assert_eq!(
        (pull_secrets(&ci), &ci["automountServiceAccountToken"]),
        (vec!["registry"], &json!(false))
    );
    assert_eq!(controller.metric(&["sakeeper_module_compilations_total"]), 1.0);

    plane.set_named_policy(
        "product",
        &wanting(
            "prune: true,",
            &CI.replace("name: ci", "name: ci, automountServiceAccountToken: true"),
        ),
    );
    assert_eq!(wait_until_ready(&plane, "product")["failing"], 0);
    plane
        .files
        .run(&format!("explain a {ALL}"))
        .says(&["Overridden", "which has a higher priority"]);

    // Only a tie fails.
    let priority = |value: i64| {
        plane.patch(&format!("{POLICIES}/product"), json!({"spec": {"priority": value}}))
    };
    priority(5);
    let status = plane.wait_for_status_of("security", |status| status["failing"] == 1);
    let lost =
        "policy security: it loses automountServiceAccountToken on account ci to policy product";
    assert_eq!(
        (&status["failures"][0]["reason"], &status["inScope"]),
        (&json!("Conflict"), &json!(1))
    );
    assert_mentions(&status["failures"].to_string(), &[lost]);
    assert_eq!(wait_until_ready(&plane, "product")["failing"], 0);
    wait_until("an Event names it", || {
        json!(plane.list(&format!("{NAMESPACES}/a/events"))).to_string().contains(lost)
    });
    let failing = |policy: &str| controller.metric(&["sakeeper_policy_failing", policy]);
    assert_eq!(
        [
            failing("product"),
            failing("security"),
            controller.metric(&["sakeeper_namespaces_failing"])
        ],
        [0.0, 1.0, 1.0]
    );
    plane
        .files
        .run(&format!("explain a {ALL}"))
        .says(&["policy security: rules[0] (pattern *); policy platform:", lost]);
    let table = plane.kubectl("get sapolicy security --no-headers", "").stdout;
    assert_eq!(
        table.split_whitespace().take(5).collect::<Vec<_>>(),
        ["security", "True", "Accepted", "1", "1"]
    );
    priority(0);
    wait_until_ready(&plane, "product");

    // A file takes the place of the live policy of its name, among the others.
    plane.files.write("policy.yaml", named("security", &wanting("", "")));
    for preview in [format!("plan --policy policy.yaml {ALL}"), "policy push".to_owned()] {
        let shown = plane
            .files
            .run(&preview)
            .says(&["~ automountServiceAccountToken: false -> true", "2 to update"]);
        assert!(!shown.stdout.contains("imagePullSecrets"), "{}", shown.stdout);
    }
    wait_until("the loser's value arrives", || {
        plane.account("a", "ci").unwrap()["automountServiceAccountToken"] == true
    });

    // An edit that changes no result evaluates no other policy.
    controller.settle(&plane);
    let others = || controller.metric(&["sakeeper_policy_evaluations_total", "product"]);
    let before = others();
    plane.set_named_policy(
        "platform",
        &wanting("", PULL).replace("{accounts", "{name: renamed, accounts"),
    );
    wait_until_ready(&plane, "platform");
    assert_eq!(others(), before);
}

#[test]
fn a_policy_that_cannot_answer_keeps_what_it_had_and_delays_no_other_also_across_a_restart() {
    let plane = plane_with(&three_teams()[1..]);
    let module = json!({"metadata": {"name": "m"}, "binaryData": {"m": BASE64_STANDARD.encode(std::fs::read(puppet()).unwrap())}});
    let maps = format!("{NAMESPACES}/default/configmaps");
    plane.create(&maps, module.clone());
    let puppet = "prune: true, priority: 9, module: 'configmap://default/m/m', settings: {tricks: [panic], accounts: [{name: ci, labels: {by: product}, roles: [{clusterRole: edit}]}]}";
    plane.set_named_policy("product", puppet);
    let labelled = wanting("", "{name: '*', imagePullSecrets: [registry], labels: {by: platform}}");
    plane.set_named_policy("platform", &labelled);
    let first = plane.files.start(ALL);
    first.settle(&plane);
    let ci = plane.wait_for_pull_secrets("a", "ci", &["registry"]);
    assert_eq!(ci["metadata"]["labels"]["by"], "product");
    assert_eq!(plane.writes_after(&first, || plane.label("a", "trick: panic")), NO_WRITES);
    plane.wait_for_status_of("product", |status| {
        status["failures"].to_string().contains("PolicyFailed")
    });
    plane.set_named_policy("security", &wanting("priority: 5,", ""));
    wait_until("another's value goes", || {
        plane.account("a", "ci").unwrap()["automountServiceAccountToken"].is_null()
    });
    plane.label("a", "trick: null");
    first.settle(&plane);
    first.stop(Signal::TERM);

    // Its module never comes, and another's spec is broken.
    let registry = Proxy::plain(&plane.server);
    registry.rule(|_| Action::Hang);
    plane.delete(&format!("{maps}/m"));
    plane.set_named_policy("platform", "settings: {oops: 1}");
    plane.set_named_policy("hung", &format!("module: 'oci://{}/m:v'", registry.address));
    let before = plane.writes().len();
    let second = plane.files.start(&format!("{ALL} --plain-http-registry {}", registry.address));
    second.settle_objects(&plane);
    assert_eq!(plane.writes().split_off(before), NO_WRITES);
    for (name, reason) in [("product", "FetchFailed"), ("platform", "SettingsRefused")] {
        plane.wait_for_status_of(name, |status| status["conditions"][0]["reason"] == reason);
        assert_eq!(second.metric(&["sakeeper_policy_ready", name]), 0.0);
    }
    plane.create_namespace("new", "in: x");
    plane.wait_for_pull_secrets("new", "default", &["registry"]);
    plane.create(&maps, module);
    plane.wait_for_pull_secrets("new", "ci", &["registry"]);
    assert!(plane.writes()[before..].iter().all(|write| !write.contains(" a/")));
}

#[test]
fn a_slow_module_does_not_starve_the_rest() {
    let plane = Plane::start();
    plane.create_namespaces("n", 400, "in: x");
    plane.files.write("slow.yaml", named("slow", "module: ./slow.wasm"));
    plane.files.write("fast.yaml", named("fast", &wanting("", PULL)));
    // Each takes far longer than a write, whatever the machine.
    let slow = Wat { evaluate: &repeat(2_000_000_000, ""), ..Wat::default() }.component();
    plane.files.write("slow.wasm", slow);
    let controller =
        plane.files.start("--policy slow.yaml --policy fast.yaml --max-fuel 100000000000");
    wait_until("the fast one is done", || plane.count_accounts("default") == 400);
    plane.files.write("fast.yaml", named("fast", &wanting("maxRemovals: 500,", NO_TOKEN)));
    plane.wait_for_pull_secrets("n-399", "default", &[]);
    assert!(controller.metric(&["sakeeper_policy_evaluations_total", "slow"]) < 200.0);
}

#[test]
fn withdraw_works_when_the_policy_is_deleted_while_the_controller_is_down_and_orphan_leaves_it_all()
{
    let mut policies = three_teams();
    policies[0].1 = wanting("prune: true, maxRemovals: 1,", CI);
    policies[2].1 = wanting("priority: 5, onDelete: Orphan,", NO_TOKEN);
    let plane = plane_with(&policies);
    let first = plane.files.start(ALL);
    wait_until_ready(&plane, "product");
    first.stop(Signal::TERM);
    for name in ["product", "security"] {
        plane.delete(&format!("{POLICIES}/{name}"));
    }
    let second = plane.files.start(ALL);
    plane.wait_for_status_of("product", |status| status["heldRemovals"] == 2);
    assert_eq!(count_bindings(&plane), 1);
    plane.files.run("policy release product --yes").says(&["- ServiceAccount ci (held)"]);
    wait_until("its finalizer is gone", || plane.named_policy("product").is_none());
    assert_eq!((plane.account("a", "ci"), count_bindings(&plane)), (None, 0));

    let status = plane.wait_for_status_of("platform", |status| status["leftovers"] == 1);
    assert_mentions(&status["leftoverNamespaces"].to_string(), &["policy security is gone"]);
    assert_eq!(plane.account("a", "default").unwrap()["automountServiceAccountToken"], false);
    plane.set_named_policy("security", &wanting("", ""));
    wait_until_ready(&plane, "security");
    assert!(plane.account("a", "default").unwrap()["automountServiceAccountToken"].is_null());
    plane.set_named_policy("platform", &wanting("onDelete: Orphan,", PULL));
    wait_until("Orphan needs no finalizer", || {
        plane.named_policy("platform").unwrap()["metadata"]["finalizers"].is_null()
    });
    assert_eq!(
        plane.writes_after(&second, || plane.delete(&format!("{POLICIES}/platform"))),
        NO_WRITES
    );
}

#[test]
fn each_policy_has_its_own_hold_and_one_hold_keeps_nothing_that_another_revokes() {
    let plane = plane_with(&[
        ("platform", wanting("maxRemovals: 1,", PULL)),
        ("security", wanting("", NO_TOKEN)),
    ]);
    plane.create_namespace("b", "in: x");
    let first = plane.files.start(ALL);
    wait_until_ready(&plane, "platform");
    plane.set_named_policy("platform", &wanting("maxRemovals: 1,", ""));
    plane.wait_for_status_of("platform", |status| status["heldRemovals"] == 2);
    plane.set_named_policy("security", &wanting("", ""));
    assert_eq!(wait_until_ready(&plane, "security")["heldRemovals"], 0);
    let default = plane.account("b", "default").unwrap();
    assert_eq!(
        (pull_secrets(&default), &default["automountServiceAccountToken"]),
        (vec!["registry"], &Value::Null)
    );
    first.stop(Signal::TERM);
    let second = plane.files.start(ALL);
    second.settle(&plane);
    let plan = plane.files.run(&format!("plan {ALL} -o json")).json();
    assert_eq!(
        (&plan["summary"]["held"], &plan["changes"][0]["policies"]),
        (&json!(2), &json!(["platform"]))
    );
    plane.patch(
        &format!("{POLICIES}/platform"),
        json!({"spec": {"releaseHold": plan["releaseHolds"]["platform"]}}),
    );
    plane.wait_for_pull_secrets("b", "default", &[]);
}

#[test]
fn a_document_that_joins_the_file_is_recorded_and_one_that_leaves_is_withdrawn() {
    let plane = plane_with(&[]);
    let file = |documents: &[(&str, &str)]| {
        let documents = Vec::from_iter(documents.iter().map(|(name, spec)| named(name, spec)));
        plane.files.write("policy.yaml", documents.join("---\n"));
    };
    let platform = wanting("", &format!("{CI}, {PULL}"));
    file(&[("platform", &platform)]);
    let controller = plane.files.start(crate::WITH_EDIT);
    controller.settle(&plane);
    file(&[("platform", &platform), ("cautious", &wanting("", PULL))]);
    wait_until("both own the value", || {
        let record = plane.account("a", "ci").unwrap()["metadata"]["annotations"][OWNERSHIP].take();
        record
            .as_str()
            .unwrap()
            .contains(r#"{"file:cautious":["imagePullSecrets/registry"],"file:platform":["#)
    });

    // One broken document stops no other, and one that is taken out is withdrawn.
    let marking = wanting("", "{name: default, labels: {by: cautious}}");
    file(&[("platform", "oops: 1"), ("cautious", &marking)]);
    controller.wait_for_line(&["platform", "document 1: spec.oops"]);
    wait_until("it arrives", || {
        plane.account("a", "default").unwrap()["metadata"]["labels"]["by"] == "cautious"
    });
    file(&[("platform", &platform)]);
    wait_until("it is withdrawn", || {
        plane.account("a", "default").unwrap()["metadata"]["labels"]["by"].is_null()
    });
    file(&[("platform", &platform), ("platform", "")]);
    plane
        .files
        .run("plan --policy policy.yaml")
        .refuses(&["policy.yaml", "a valid name of its own"]);
}

#[test]
fn the_webhook_applies_what_all_want_wherever_any_serves() {
    let elsewhere = "settings: {scope: {selector: other}, rules: [{accounts: [{name: '*', labels: {by: other}}]}]}";
    let plane = plane_with(&[("platform", wanting("", PULL)), ("other", elsewhere.into())]);
    plane.label("a", "other: x");
    plane.create_namespace("b", "other: x");
    let _controller = plane
        .files
        .start(&format!("--policy-name platform --policy-name other {}", serving_at(free_port())));
    wait_until_amended(&plane, "a");
    let account = plane.create_account("a", "app", "");
    assert_eq!(
        (pull_secrets(&account), &account["metadata"]["labels"]),
        (vec!["registry"], &yaml("by: other"))
    );
    assert_mentions(
        &account["metadata"]["annotations"].to_string(),
        &[r#"\"other\":[\"labels/by\"]"#],
    );
    assert_eq!(plane.create_account("b", "app", "")["metadata"]["labels"], yaml("by: other"));
}

#[test]
fn the_frozen_records_of_version_2_are_migrated_in_one_write_each_and_can_be_withdrawn() {
    let frozen = |name: &str| {
        std::fs::read_to_string(repository().join("tests/frozen/record-2").join(name)).unwrap()
    };
    let plane = plane_with(&[]);
    plane.create_namespace("infra", "");
    plane.create(&secrets("infra"), yaml("{metadata: {name: registry}, stringData: {key: value}}"));
    plane.kubectl("create --field-manager sakeeper -f -", &frozen("objects.yaml")).exits(0);
    plane.kubectl("create -f -", &frozen("policies.yaml")).exits(0);
    let controller = plane
        .files
        .start(&format!("{ALL} --allow-subject Group/oidc:web --allow-secret infra/registry"));
    wait_until_ready(&plane, "platform");
    controller.settle(&plane);
    assert_only_records_changed(&plane, 3);
    let paths = [
        format!("{NAMESPACES}/a/serviceaccounts/ci"),
        format!("{}/team", bindings("a")),
        format!("{}/registry", secrets("a")),
    ];
    for path in &paths {
        let migrated = plane.get(path).unwrap();
        plane.delete(path);
        let new = wait_for("it is made again", || plane.get(path));
        let mut expected = migrated["metadata"]["annotations"].clone();
        // A new binding's record also says since when. A migration cannot know that.
        if new["kind"] == "RoleBinding" {
            let record = yaml(new["metadata"]["annotations"][crate::OWNERSHIP].as_str().unwrap());
            let time = record["since"]["Group/oidc:web"].as_str().unwrap();
            let with_since = format!(r#""since":{{"Group/oidc:web":"{time}"}},"policies""#);
            let old = expected[crate::OWNERSHIP].as_str().unwrap();
            expected[crate::OWNERSHIP] = old.replace(r#""policies""#, &with_since).into();
        }
        assert_eq!(new["metadata"]["annotations"], expected);
    }
    plane.delete(&format!("{POLICIES}/platform"));
    wait_until("it is gone", || plane.named_policy("platform").is_none());
    assert_eq!(paths.map(|path| plane.get(&path)), [None, None, None]);
}
