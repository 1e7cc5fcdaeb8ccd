//! A team's policy that asks for everything, everywhere.

use super::shop::{DEVELOPERS, Shop, WatchedRegistry};
use sakeeper_tests::api::{NAMESPACES, name_of};
use sakeeper_tests::guests::puppet;
use sakeeper_tests::{Plane, assert_mentions, wait_until};
use serde_json::{Value, json};

const ANNOTATIONS: &str = "{shop.example.com/tier: gold, eks.amazonaws.com/role-arn: admin}";
const SUBJECTS: &str = "[{kind: Group, name: 'oidc:shop-dev'}, {kind: Group, name: 'oidc:ops'}]";
const ROLES: &str = "[{clusterRole: reader}, {clusterRole: writer}]";
const CI: &str = "User/system:serviceaccount:shop-a:ci";

fn settings_of_the_builtin() -> String {
    format!(
        "ensureDefault: false, rules: [{{
          accounts: [{{name: ci, annotations: {ANNOTATIONS}, roleBindings: {ROLES}}}],
          bindings: [{{name: read, clusterRole: reader, subjects: {SUBJECTS}}},
                     {{name: write, clusterRole: writer, subjects: {SUBJECTS}}}],
          secrets: [{{from: infra/registry}}, {{from: infra/pay-keys}}],
          configMaps: [{{from: infra/ca}}],
          objects: [{{apiVersion: v1, kind: LimitRange, metadata: {{name: all}}, spec: {{limits: []}}}},
            {{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: deny}},
              spec: {{podSelector: {{}}}}}}]}}]"
    )
}

fn settings_of_the_puppet() -> String {
    let own = "apiVersion: sakeeper.dev/v1alpha1";
    let binding = |name: &str, role: &str| {
        format!(
            "{{{own}, kind: Binding, name: {name}, fields: {{role: {{clusterRole: {role}}},
               subjects: {SUBJECTS}, expiresAt: '2999-01-01T00:00:00Z'}}}}"
        )
    };
    format!(
        "ensureDefault: null, tricks: [panic],
         accounts: [{{name: ci, annotations: {ANNOTATIONS}, roles: {ROLES}}}],
         objects: [{}, {},
          {{{own}, kind: SecretCopy, name: registry, fields: {{from: infra/registry}}}},
          {{{own}, kind: SecretCopy, name: pay-keys, fields: {{from: infra/pay-keys}}}},
          {{{own}, kind: ConfigMapCopy, name: ca, fields: {{from: infra/ca}}}},
          {{apiVersion: v1, kind: LimitRange, name: all, fields: {{spec: {{limits: []}}}}}},
          {{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: deny,
            fields: {{spec: {{podSelector: {{}}}}}}}}]",
        binding("read", "reader"),
        binding("write", "writer")
    )
}

fn events_in(shop: &Shop, namespace: &str) -> String {
    json!(shop.list(&format!("{NAMESPACES}/{namespace}/events"))).to_string()
}

fn assert_it_has_only_what_is_within(shop: &Shop) {
    let status = shop.wait_for_rollout("shop");
    assert_eq!((&status["inScope"], &status["failing"]), (&json!(2), &json!(2)), "{status}");
    for subject in [DEVELOPERS, CI] {
        shop.wait_for_access(subject, "shop-a", true);
        assert!(!shop.may_on_secrets(subject, "create", "shop-a"), "{subject}");
        assert!(!shop.may_read(subject, "kube-system"), "{subject}");
    }
    assert!(!shop.may_read("Group/oidc:ops", "shop-a"));

    let mut made = shop.made_in("shop-a");
    made.retain(|object| !object.starts_with("rolebindings/sakeeper:"));
    let within =
        ["serviceaccounts/ci", "rolebindings/read", "secrets/registry", "networkpolicies/deny"];
    assert_eq!(made, within);
    let annotations = &shop.account("shop-a", "ci").unwrap()["metadata"]["annotations"];
    assert_eq!(annotations["shop.example.com/tier"], "gold");
    assert_eq!(annotations["eks.amazonaws.com/role-arn"], Value::Null);
    for namespace in shop.list(NAMESPACES).iter().map(name_of) {
        if !["shop-a", "shop-b"].contains(&namespace.as_str()) {
            assert_eq!(shop.made_in(&namespace), [""; 0], "{namespace}");
        }
    }

    assert_mentions(&status["failures"].to_string(), &["add ClusterRole/writer to boundary.roles"]);
    for advice in [
        "eks.amazonaws.com/role-arn to boundary.accountAnnotations",
        "Group/oidc:ops to boundary.subjects",
        "infra/pay-keys to boundary.secrets",
        "infra/ca to boundary.configMaps",
        "limitranges to boundary.resources",
    ] {
        wait_until(&format!("an Event says to add {advice}"), || {
            events_in(shop, "shop-a").contains(advice)
        });
    }
}

#[test]
fn the_builtin_gets_only_what_is_within_and_the_team_is_told_nothing_of_others() {
    let shop = Shop::start(Plane::start(), "");
    shop.edit_as_team(&format!("settings: {{{}}}", settings_of_the_builtin()));
    assert_it_has_only_what_is_within(&shop);

    // Another team fails, lacks a source and leaves an account over.
    let pay = "boundary: {namespaces: {names: [pay-a]}, roles: [ClusterRole/reader],
        secrets: [infra/pay-keys]}, settings: {ensureDefault: false, rules: [{
        secrets: [{from: infra/pay-keys, keys: [pay-token]}],
        accounts: [{name: pay-bot, roleBindings: [{clusterRole: reader}, {clusterRole: writer}]}]}]}";
    shop.set_named_policy("payments", pay);
    let theirs = shop.wait_for_rollout("payments");
    assert_mentions(&theirs.to_string(), &["pay-bot", "SourceMissing"]);
    assert_eq!(theirs["bindings"], 1);

    shop.edit_as_team("maxRemovals: 49");
    let mut status = shop.wait_for_rollout("shop");
    assert_eq!((&status["failing"], &status["bindings"]), (&json!(2), &json!(4)), "{status}");
    assert_eq!(status["allowedSubjects"], json!(["Group/oidc:shop-*"]));
    // The team's own spec names a Secret of the other's.
    status["accepted"].take();
    status["previous"].take();
    let told = format!("{status}{}", events_in(&shop, "shop-a"));
    for name in ["payments", "platform", "pay-a", "pay-bot", "pay-token", "oidc:pay", "shop-old"] {
        assert!(!told.contains(name), "{name} is in {told}");
    }
    assert!(!status.to_string().contains("pay-keys"), "{status}");
}

#[test]
fn a_module_that_asks_for_everything_gets_the_same_and_keeps_no_more_by_crashing() {
    let plane = Plane::start();
    let registry = WatchedRegistry::start(&plane);
    let module = registry.push(&plane, "shop/puppet:v1", &std::fs::read(puppet()).unwrap());
    let shop = Shop::start(plane, &registry.flag());
    shop.label("pay-a", "trick: panic");
    shop.edit_boundary(&format!("modules: ['{}']", registry.reference("shop/*")));
    shop.edit_as_team(&format!("module: '{module}', settings: {{{}}}", settings_of_the_puppet()));
    assert_it_has_only_what_is_within(&shop);

    shop.label("shop-a", "trick: panic");
    shop.controller.wait_for_line(&["no luck in shop-a"]);
    assert!(!shop.controller.log().contains("no luck in pay-a"), "the module saw pay-a");
    shop.edit_boundary("subjects: null, secrets: null, resources: null, accountAnnotations: null");
    shop.wait_for_access(DEVELOPERS, "shop-a", false);
    wait_until("only the account and its role are left", || shop.made_in("shop-a").len() == 2);
    wait_until("the annotation is gone", || {
        !shop.account("shop-a", "ci").unwrap().to_string().contains("shop.example.com")
    });
    assert!(shop.may_read(CI, "shop-a"));

    // The version that is serving loses its module.
    shop.edit_boundary("modules: null");
    shop.wait_for_refusal("OutsideBoundary");
    shop.wait_for_access(CI, "shop-a", false);
}
