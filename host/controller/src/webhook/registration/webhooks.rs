//! The webhooks that we want in the two configurations.

use crate::resource::ServiceAccountPolicy;
use crate::webhook::options::Endpoint;
use crate::webhook::paths::{CHECK_POLICY, DISOWN, MUTATE, PROBE, PROTECT};
use crate::webhook::{probe, records};
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ValidatingWebhook,
};
use k8s_openapi::api::core::v1::{Event, ServiceAccount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

/// All that the webhooks depend on.
pub struct WantedWebhooks<'a> {
    pub endpoint: &'a Endpoint,
    pub ca_bundle: Vec<u8>,
    pub timeout: Duration,
    /// Who the API server says we are.
    pub user: &'a str,
    /// Where the policies are resources: their names, or an empty list for all.
    pub policy_names: Option<&'a [String]>,
    pub namespace_selectors: Vec<LabelSelector>,
    /// Selects every namespace that we watch, whether or not it is in scope.
    pub watched_namespaces: LabelSelector,
}

impl WantedWebhooks<'_> {
    /// The `webhooks` of the MutatingWebhookConfiguration.
    pub fn mutating(&self) -> Value {
        // Each request goes to only one of the first two kinds.
        let condition = format!("{} && !({})", self.not_by_us(), records::is_tenants_record());
        let mut webhooks = self.for_accounts(MUTATE, &["CREATE", "UPDATE"], &condition);
        webhooks.push(self.for_records());
        webhooks.push(self.for_probe());
        webhooks.iter().map(as_mutating).collect()
    }

    /// The `webhooks` of the ValidatingWebhookConfiguration.
    pub fn validating(&self) -> Value {
        let mut webhooks = self.for_accounts(PROTECT, &["UPDATE", "DELETE"], &self.not_by_us());
        if let Some(names) = self.policy_names {
            webhooks.push(self.for_policies(names));
        }
        json!(webhooks)
    }

    /// One for each namespace selector.
    fn for_accounts(
        &self,
        path: &str,
        operations: &[&str],
        condition: &str,
    ) -> Vec<ValidatingWebhook> {
        let mut webhooks = Vec::new();
        for (index, selector) in self.namespace_selectors.iter().enumerate() {
            let rule = rule_for::<ServiceAccount>(operations);
            let mut webhook = self.webhook(path, index, rule, condition);
            webhook.namespace_selector = Some(selector.clone());
            webhooks.push(webhook);
        }
        webhooks
    }

    /// Also out of scope, because a record there has us put things back.
    fn for_records(&self) -> ValidatingWebhook {
        let rule = rule_for::<ServiceAccount>(&["CREATE", "UPDATE"]);
        let condition = format!("{} && {}", self.not_by_us(), records::is_tenants_record());
        let mut webhook = self.webhook(DISOWN, 0, rule, &condition);
        webhook.namespace_selector = Some(self.watched_namespaces.clone());
        webhook
    }

    fn not_by_us(&self) -> String {
        format!("request.userInfo.username != {}", json!(self.user))
    }

    fn for_policies(&self, names: &[String]) -> ValidatingWebhook {
        let is_ours = match names {
            [] => "true".to_owned(),
            [name] => format!("object.metadata.name == {}", json!(name)),
            names => format!("object.metadata.name in {}", json!(names)),
        };
        let rule = rule_for::<ServiceAccountPolicy>(&["CREATE", "UPDATE"]);
        self.webhook(CHECK_POLICY, 0, rule, &is_ours)
    }

    fn for_probe(&self) -> ValidatingWebhook {
        let by_us = format!("request.userInfo.username == {}", json!(self.user));
        let labels = BTreeMap::from([(probe::LABEL.to_owned(), probe::SENT.to_owned())]);
        let mut webhook = self.webhook(PROBE, 0, rule_for::<Event>(&["CREATE"]), &by_us);
        webhook.object_selector =
            Some(LabelSelector { match_labels: Some(labels), match_expressions: None });
        webhook
    }

    /// Every field that the server would default is given, so that what we wrote reads back equal.
    /// `condition` is in CEL.
    fn webhook(
        &self,
        path: &str,
        index: usize,
        rule: RuleWithOperations,
        condition: &str,
    ) -> ValidatingWebhook {
        let condition = MatchCondition { name: "concerns-us".into(), expression: condition.into() };
        ValidatingWebhook {
            name: format!("{path}-{index}.sakeeper.dev"),
            client_config: self.endpoint.client_config(path, &self.ca_bundle),
            rules: Some(vec![rule]),
            namespace_selector: Some(LabelSelector::default()),
            object_selector: Some(LabelSelector::default()),
            match_conditions: Some(vec![condition]),
            match_policy: Some("Equivalent".into()),
            failure_policy: Some("Ignore".into()),
            timeout_seconds: self.timeout.as_secs().try_into().ok(),
            side_effects: "None".into(),
            admission_review_versions: vec!["v1".into()],
        }
    }
}

/// A mutating webhook has the same fields as a validating one, and one more.
fn as_mutating(webhook: &ValidatingWebhook) -> Value {
    let mut mutating = json!(webhook);
    mutating["reinvocationPolicy"] = "Never".into();
    mutating
}

fn rule_for<K: Resource<DynamicType = ()>>(operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![K::group(&()).into_owned()]),
        api_versions: Some(vec![K::version(&()).into_owned()]),
        resources: Some(vec![K::plural(&()).into_owned()]),
        operations: Some(operations.iter().map(|operation| operation.to_string()).collect()),
        scope: Some("*".into()),
    }
}
