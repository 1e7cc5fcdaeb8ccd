//! The boundary in force is the latest spec's, whichever version is serving.

use super::shop::{DEVELOPERS, Shop};
use sakeeper_tests::{Plane, wait_until};

const TESTERS: &str = "Group/oidc:shop-qa";
const ON_CALL: &str = "Group/oidc:shop-oncall";

const THREE_GROUPS: &str =
    "settings: {rules: [{bindings: [{name: read, clusterRole: reader, subjects: [
    {kind: Group, name: 'oidc:shop-dev'}, {kind: Group, name: 'oidc:shop-qa'},
    {kind: Group, name: 'oidc:shop-oncall'}]}]}]}";

fn shop_with_three_groups() -> Shop {
    let shop = Shop::start(Plane::start(), "");
    shop.edit_as_team(&format!("maxRemovals: 0, {THREE_GROUPS}"));
    shop.wait_for_rollout("shop");
    shop.wait_for_access(ON_CALL, "shop-a", true);
    shop.wait_for_access(ON_CALL, "shop-b", true);
    shop
}

#[test]
fn it_withdraws_while_a_version_is_held_after_a_rollback_and_across_a_restart() {
    let mut shop = shop_with_three_groups();
    shop.edit_as_team("settings: {rules: [{accounts: [{name: other}]}]}");
    shop.wait_for_refusal("Held");
    shop.edit_boundary(&format!("subjects: ['{DEVELOPERS}', '{TESTERS}']"));
    shop.wait_for_access(ON_CALL, "shop-a", false);
    shop.label("shop-b", "team: pay");
    shop.wait_for_access(DEVELOPERS, "shop-b", false);
    shop.wait_for_refusal("Held");
    assert!(shop.may_read(TESTERS, "shop-a"));

    // The version that stands in was accepted under the first boundary.
    shop.restart(|shop| shop.edit_boundary(&format!("subjects: ['{DEVELOPERS}']")));
    shop.wait_for_access(TESTERS, "shop-a", false);
    shop.wait_for_refusal("Held");
    assert!(shop.may_read(DEVELOPERS, "shop-a"));

    let marked = THREE_GROUPS.replace("name: read,", "name: read, labels: {version: new},");
    shop.edit_as_team(&marked);
    shop.wait_for_rollout("shop");
    // A change of the boundary is no version to roll back.
    shop.edit_boundary("secrets: null");
    let status = shop.wait_for_rollout("shop");
    assert_eq!(status["previous"]["spec"]["boundary"]["subjects"][0], "Group/oidc:shop-*");
    shop.files.run("policy rollback shop --yes --kubeconfig limited.kubeconfig").exits(0);
    let spec = shop.named_policy("shop").unwrap()["spec"].take();
    assert!(!spec.to_string().contains("version"), "{spec}");
    shop.wait_for_rollout("shop");
    assert_eq!(spec["boundary"]["subjects"], serde_json::json!([DEVELOPERS]));
    assert!(shop.may_read(DEVELOPERS, "shop-a") && !shop.may_read(TESTERS, "shop-a"));
    shop.edit_boundary("roles: null");
    shop.wait_for_access(DEVELOPERS, "shop-a", false);
}

#[test]
fn a_teams_broken_spec_keeps_neither_access_nor_the_operator_from_narrowing() {
    let mut shop = shop_with_three_groups();
    // The webhook refuses them, so they get in while it is down.
    shop.restart(|shop| shop.edit_as_team("settings: {rulez: []}"));
    shop.wait_for_refusal("SettingsRefused");
    wait_until("the webhook judges policies", || {
        let patch = r#"{"spec":{"priority":1}}"#;
        let command = format!("patch sapolicy shop --dry-run=server --type=merge -p {patch}");
        shop.kubectl(&command, "").stderr.contains("rulez")
    });
    shop.edit_boundary(&format!("subjects: ['{DEVELOPERS}', '{TESTERS}']"));
    shop.wait_for_access(ON_CALL, "shop-a", false);
    assert!(shop.may_read(TESTERS, "shop-a"));

    shop.restart(|shop| {
        shop.edit_as_team("module: 'oci://not a reference'");
        shop.label("shop-b", "team: pay");
    });
    shop.wait_for_refusal("InvalidSpec");
    shop.wait_for_access(DEVELOPERS, "shop-b", false);
    shop.edit_boundary(&format!("subjects: ['{DEVELOPERS}']"));
    shop.wait_for_access(TESTERS, "shop-a", false);
    assert!(shop.may_read(DEVELOPERS, "shop-a"));
    shop.edit_boundary("namespaces: {names: []}");
    shop.wait_for_access(DEVELOPERS, "shop-a", false);
}
