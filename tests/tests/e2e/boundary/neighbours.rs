//! A team's policy beside the operator's, in the controller and in the webhook.

use super::shop::{DEVELOPERS, Shop};
use crate::webhook::configuration;
use sakeeper_tests::api::{accounts, pull_secrets};
use sakeeper_tests::{Plane, wait_until, yaml};
use serde_json::{Value, json};

const AUDITORS: &str = "Group/oidc:pay-audit";

fn reading(group: &str) -> String {
    format!(
        "bindings: [{{name: read, clusterRole: reader, subjects: [{{kind: Group, name: '{group}'}}]}}]"
    )
}

/// The account as the webhook would have it.
fn admitted(shop: &Shop, namespace: &str) -> Value {
    let path = format!("{}?dryRun=All", accounts(namespace));
    shop.create(&path, json!({"metadata": {"name": "probe"}}))
}

fn selectors(shop: &Shop) -> Vec<Value> {
    let webhooks = configuration(shop, "mutating").unwrap()["webhooks"].take();
    let mut webhooks = webhooks.as_array().cloned().unwrap_or_default();
    webhooks.retain(|webhook| name_of_webhook(webhook).starts_with("mutate-"));
    webhooks.iter().map(|webhook| webhook["namespaceSelector"].clone()).collect()
}

fn name_of_webhook(webhook: &Value) -> &str {
    webhook["name"].as_str().unwrap()
}

#[test]
fn it_wins_nothing_from_the_operator_and_the_webhook_follows_its_boundary() {
    let shop = Shop::start(Plane::start(), "");
    shop.create_account("shop-a", "app", "");
    shop.edit_as_team(&format!(
        "priority: 1000, maxRemovals: 0, settings: {{rules: [{{{}, accounts: [{{name: '*',
           labels: {{tier: gold}}, automountServiceAccountToken: true, imagePullSecrets: [own]}}]}}]}}",
        reading("oidc:shop-dev")
    ));
    shop.wait_for_access(DEVELOPERS, "shop-a", true);
    shop.wait_for_pull_secrets("shop-a", "app", &["own"]);

    // The team was there first, and its next version is held.
    shop.edit_as_team("settings: {rules: null}");
    shop.wait_for_refusal("Held");
    let platform = format!(
        "priority: -1, settings: {{scope: {{selector: 'team=shop'}}, rules: [{{{}, accounts: [{{name: '*',
           labels: {{tier: free}}, automountServiceAccountToken: false}}]}}]}}",
        reading("oidc:pay-audit")
    );
    shop.edit_as_operator("platform", &platform);
    assert_eq!(shop.wait_for_rollout("platform")["failing"], 0);
    shop.wait_for_access(AUDITORS, "shop-a", true);
    assert!(!shop.may_read(DEVELOPERS, "shop-a"));
    wait_until("the webhook has both", || {
        admitted(&shop, "shop-a")["metadata"]["labels"]["tier"] == "free"
    });
    for account in [shop.account("shop-a", "app").unwrap(), admitted(&shop, "shop-a")] {
        assert_eq!(account["metadata"]["labels"]["tier"], "free");
        assert_eq!(account["automountServiceAccountToken"], false);
        assert_eq!(pull_secrets(&account), ["own"]);
    }
    // The webhook is called there for the operator's policy.
    let outside = admitted(&shop, "pay-a");
    assert_eq!(outside["metadata"]["labels"]["tier"], "free");
    assert_eq!(pull_secrets(&outside), [""; 0]);

    // The team's policy has no scope, which would be every namespace.
    shop.edit_boundary("namespaces: {names: [shop-b]}");
    let of_the_team = yaml(
        "{matchLabels: {team: shop},
          matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [shop-b]}]}",
    );
    wait_until("the selectors follow", || selectors(&shop).get(1) == Some(&of_the_team));
    assert_eq!(pull_secrets(&admitted(&shop, "shop-a")), [""; 0]);
    shop.wait_for_pull_secrets("shop-a", "app", &[]);
    let of_the_operator = selectors(&shop).remove(0);
    shop.edit_boundary("namespaces: {names: []}");
    wait_until("it has no selector", || selectors(&shop) == std::slice::from_ref(&of_the_operator));

    shop.edit_as_operator("platform", "settings: {rules: null}");
    shop.wait_for_access(AUDITORS, "shop-a", false);
}
