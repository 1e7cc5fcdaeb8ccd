//! Helm, kubectl and other controllers write to the same objects, and keep working.

use crate::fields::{CI, CI_BINDING};
use crate::revocation::once;
use crate::tokens::token_secret;
use crate::webhook::{CONFIGURATIONS, configuration, serving_at, wait_until_amended};
use crate::{OWNERSHIP, WITH_EDIT};
use sakeeper_tests::api::{NAMESPACES, accounts, bindings, pull_secrets};
use sakeeper_tests::tools::free_port;
use sakeeper_tests::{Controller, Outcome, Plane, wait_for, wait_until, yaml};
use serde_json::{Value, json};

const CORP: &str =
    "prune: true, settings: {rules: [{accounts: [{name: '*', imagePullSecrets: [corp],
    labels: {tier: ours}, automountServiceAccountToken: false}]}]}";

fn manifest(name: &str, metadata: &str, fields: &str) -> String {
    let mut account = yaml(&format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{{metadata}}}, {fields}}}"
    ));
    account["metadata"]["name"] = name.into();
    account.to_string()
}

/// Installs or upgrades a tenant's chart, which has one account, in namespace `a`.
fn helm(plane: &Plane, account: &str, flags: &str) -> Outcome {
    let name = yaml(account)["metadata"]["name"].as_str().unwrap().to_owned();
    plane.files.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    plane.files.write("app/templates/account.yaml", account);
    let arguments = format!("upgrade --install {name} app --namespace a {flags}");
    Outcome::of(plane.admin_tool("helm").args(arguments.split_whitespace()), b"")
}

/// Each way to apply a manifest, under the name of the account that it is used for.
const TOOLS: [&str; 3] = ["helm", "server-side", "client-side"];

fn apply(plane: &Plane, tool: &str, metadata: &str, fields: &str) -> Outcome {
    let account = manifest(tool, metadata, fields);
    match tool {
        "helm" => helm(plane, &account, ""),
        "server-side" => plane.kubectl("apply -n a --server-side -f -", &account),
        _ => plane.kubectl("apply -n a -f -", &account),
    }
}

fn start(webhook: &str) -> (Plane, Controller) {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    plane.files.policy(CORP);
    let flags = match webhook {
        "off" => String::new(),
        protection => format!("{} --webhook-protection {protection}", serving_at(free_port())),
    };
    let controller = plane.files.start(&format!("{WITH_EDIT} {flags}"));
    if webhook != "off" {
        wait_until_amended(&plane, "a");
    }
    (plane, controller)
}

fn every_apply_keeps_working(webhook: &str) {
    let (plane, controller) = start(webhook);
    let own = ("imagePullSecrets: [{name: own}]", &["own", "corp"][..]);
    let others = [
        ("imagePullSecrets: [{name: other}]", &["other", "corp"][..]),
        ("imagePullSecrets: []", &["corp"]),
        ("imagePullSecrets: []", &["corp"]),
        own,
        ("automountServiceAccountToken: false, secrets: [{name: token}]", &["corp"]),
        ("secrets: [{name: token}]", &["corp"]),
    ];
    for tool in TOOLS {
        for (fields, expected) in [own, own].into_iter().chain(others) {
            let applied = apply(&plane, tool, "", fields).exits(0);
            assert!(!applied.stderr.contains("Warning"), "{tool} {fields}: {}", applied.stderr);
            if webhook != "off" {
                // No pod can slip in between.
                assert_eq!(
                    pull_secrets(&plane.account("a", tool).unwrap()),
                    expected,
                    "{tool} {fields}"
                );
            }
            plane.wait_for_pull_secrets("a", tool, expected);
            controller.settle(&plane);
        }
    }
    for tool in TOOLS {
        for _ in 0..2 {
            let contrary =
                apply(&plane, tool, "labels: {tier: theirs}", "automountServiceAccountToken: true");
            match webhook {
                "deny" => {
                    drop(contrary.exits(1).says(&["label tier", "change the policy instead"]))
                }
                _ => drop(contrary.exits(0)),
            }
            wait_until("it is repaired", || {
                plane.account("a", tool).unwrap()["metadata"]["labels"]["tier"] == "ours"
            });
            controller.settle(&plane);
        }
    }
}

#[test]
fn every_apply_keeps_working_with_the_webhook_off() {
    every_apply_keeps_working("off");
}

#[test]
fn every_apply_keeps_working_with_the_webhook_on() {
    every_apply_keeps_working("warn");
}

#[test]
fn deny_mode_refuses_only_an_apply_that_contradicts_the_policy() {
    every_apply_keeps_working("deny");
}

#[test]
fn only_an_applied_account_costs_a_second_write_and_one_that_missed_it_gets_it_later() {
    let plane = Plane::start();
    plane.create_namespace("a", "");
    let own = "imagePullSecrets: [{name: own}]";
    plane.create_account("a", "default", own);
    apply(&plane, "client-side", "", own).exits(0);
    apply(&plane, "server-side", "", own).exits(0);
    apply(&plane, "helm", "", own).exits(0);
    // As if it had stopped before its second write.
    let record = r#"{"v":3,"object":"a/helm","imagePullSecrets":["registry"],"policies":{"file:test":["imagePullSecrets/registry"]}}"#;
    let patch = json!({"metadata": {"annotations": {OWNERSHIP: record}}, "imagePullSecrets": [{"name": "own"}, {"name": "registry"}]});
    let mut patched = plane.patch(&format!("{}/helm?fieldManager=sakeeper", accounts("a")), patch);
    apply(&plane, "helm", "", own).exits(1).says(&["conflict with \"sakeeper\""]);

    for _ in 0..2 {
        once(&plane, crate::fields::SECRET_EVERYWHERE).exits(0);
    }
    let mut writes = plane.writes();
    writes.sort();
    let patches = ["client-side", "default", "helm", "server-side", "server-side"];
    assert_eq!(writes, patches.map(|name| format!("patch serviceaccounts a/{name} 200")));
    let mut now = plane.account("a", "helm").unwrap();
    for account in [&mut patched, &mut now] {
        account["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["managedFields", "resourceVersion"].contains(&&**key));
    }
    assert_eq!(now, patched);
    apply(&plane, "helm", "", own).exits(0);

    // The record is still ours, so what we added can still be taken back.
    once(&plane, "").exits(0).says(&["0 left over"]);
    for name in TOOLS {
        let account = plane.account("a", name).unwrap();
        assert_eq!(
            (pull_secrets(&account), &account["metadata"]["annotations"][OWNERSHIP]),
            (vec!["own"], &Value::Null)
        );
        apply(&plane, name, "", "imagePullSecrets: [{name: next}]").exits(0);
    }
}

#[test]
fn an_account_that_helm_took_loses_our_fields_but_is_not_ours_to_delete() {
    for flags in ["--server-side=true", "--server-side=false"] {
        let plane = Plane::start();
        plane.create_namespace("a", "ci: x");
        plane.create_namespace("b", "ci: x");
        once(&plane, CI).exits(0);
        helm(&plane, &manifest("ci", "", ""), &format!("--take-ownership {flags}")).exits(0);
        plane
            .kubectl("apply -n b --server-side -f -", &manifest("ci", "labels: {note: x}", ""))
            .exits(0);
        once(&plane, "prune: true").exits(0).says(&["0 left over"]);
        let account = plane.account("a", "ci").unwrap();
        assert!(
            pull_secrets(&account).is_empty()
                && account["metadata"]["annotations"][OWNERSHIP].is_null()
        );
        assert_eq!((plane.list(&bindings("a")), plane.account("b", "ci")), (vec![], None));
    }
}

#[test]
fn an_object_that_a_finalizer_holds_is_waited_for_whoever_deleted_it() {
    let plane = Plane::start();
    plane.files.policy(&format!("prune: true, {CI}"));
    let controller = plane.files.start(WITH_EDIT);
    for deleter in ["sakeeper", "someone"] {
        plane.create_namespace(deleter, "ci: x");
        let paths = [accounts(deleter) + "/ci", format!("{}/{CI_BINDING}", bindings(deleter))];
        controller.settle(&plane);
        let held = paths
            .clone()
            .map(|path| plane.patch(&path, yaml("metadata: {finalizers: [example.com/keep]}")));
        plane.writes_after(&controller, || match deleter {
            "sakeeper" => plane.label(deleter, "ci: null"),
            _ => paths.iter().for_each(|path| plane.delete(path)),
        });
        assert!(
            paths
                .iter()
                .all(|path| plane.get(path).unwrap()["metadata"]["deletionTimestamp"].is_string())
        );
        // Only the subjects that sakeeper took out come back.
        let refilled = (deleter == "sakeeper")
            .then(|| format!("patch rolebindings sakeeper/{CI_BINDING} 200"));
        assert_eq!(
            plane.writes_after(&controller, || plane.label(deleter, "ci: again")),
            Vec::from_iter(refilled)
        );
        for (path, held) in paths.iter().zip(held) {
            plane.patch(path, yaml("metadata: {finalizers: null}"));
            wait_until("it is made again", || {
                plane.get(path).is_some_and(|it| it["metadata"]["uid"] != held["metadata"]["uid"])
            });
        }
    }
    assert_eq!(controller.lines_with(&["WARN"]), [] as [String; 0]);
}

fn writes_to(plane: &Plane, resource: &str) -> usize {
    let audit = plane.audit().into_iter();
    audit
        .filter(|call| {
            call["objectRef"]["resource"] == resource && call["requestObject"].is_object()
        })
        .count()
}

fn edit_hooks(plane: &Plane, kind: &str, edit: impl Fn(&mut Value)) {
    let mut hooks = configuration(plane, kind).unwrap()["webhooks"].take();
    edit(&mut hooks[0]);
    plane.patch(
        &format!("{CONFIGURATIONS}/{kind}webhookconfigurations/sakeeper"),
        json!({"webhooks": hooks}),
    );
}

#[test]
fn what_others_add_to_our_webhooks_stays_and_what_they_undo_is_a_fight() {
    let (plane, controller) = start("warn");
    let aks = yaml("{key: control-plane, operator: DoesNotExist}");
    for kind in ["mutating", "validating"] {
        wait_for("it is registered", || configuration(&plane, kind));
        edit_hooks(&plane, kind, |hook| {
            hook["namespaceSelector"]["matchExpressions"] = json!([aks])
        });
    }
    for (swaps, label) in [(2, "first"), (3, "second")] {
        plane
            .files
            .policy(&CORP.replace("{rules", &format!("{{scope: {{selector: {label}}}, rules")));
        for kind in ["mutating", "validating"] {
            let expected = json!([aks, {"key": label, "operator": "Exists"}]);
            wait_until("both are there", || {
                configuration(&plane, kind).unwrap()["webhooks"][0]["namespaceSelector"]["matchExpressions"]
                    == expected
            });
            let resource = format!("{kind}webhookconfigurations");
            wait_until("the write is logged", || writes_to(&plane, &resource) >= swaps);
            assert_eq!(writes_to(&plane, &resource), swaps);
        }
    }

    wait_until("the fight is noticed", || {
        edit_hooks(&plane, "mutating", |hook| hook["timeoutSeconds"] = 1.into());
        controller.metric(&["sakeeper_fights_total", "webhook"]) > 0.0
    });
    controller.wait_for_line(&["WARN", "keeps undoing", "mutatingwebhookconfigurations"]);
    wait_until("it is repaired in the end", || {
        configuration(&plane, "mutating").unwrap()["webhooks"][0]["timeoutSeconds"] == 30
    });
}

#[test]
fn two_token_controllers_with_different_bundles_and_two_status_writers_slow_down_and_say_so() {
    let plane = Plane::start();
    plane.install_crd();
    plane.set_policy("");
    plane.create_namespace("a", "");
    plane.files.write("other.crt", plane.files.read("certs/apiserver.crt") + "\n");
    let flags = "--policy-name test --service-account-private-key-file signing.key --root-ca-file";
    let both = ["certs/apiserver.crt", "other.crt --allow-role Role/r"]
        .map(|rest| plane.files.start(&format!("{flags} {rest}")));
    plane.wait_for_account("a", "default");
    plane.create(&format!("{NAMESPACES}/a/secrets"), token_secret("t", "default"));
    for (writer, object) in
        [("tokens", "secrets \"t\""), ("status", "serviceaccountpolicies/status")]
    {
        let fighter = wait_for("one has noticed", || {
            both.iter().find(|it| it.metric(&["sakeeper_fights_total", writer]) > 0.0)
        });
        fighter.wait_for_line(&["WARN", "keeps undoing", object]);
    }
    let filled: usize = both.iter().map(|it| it.lines_with(&["fill in Secret"]).len()).sum();
    assert!(filled < 40, "{filled} writes");
}
