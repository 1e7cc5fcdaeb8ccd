//! Keeps the webhook configurations in step with the policy's scope and the certificate.

use super::admission::{CHECK_POLICY, MUTATE, PROTECT};
use super::options::{Endpoint, WebhookOptions};
use super::tls::Identity;
use crate::cluster::{ApiError, Client, Kind, Store, Target, Write};
use crate::controller::{Controller, Standing, Term};
use crate::model::NAME_LABEL;
use crate::model::wire::Whole;
use crate::pacer::backoff;
use crate::swap::Serving;
use base64::prelude::*;
use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

/// Each selector costs the API server a webhook of its own, so more than this become "all".
const MOST_SELECTORS: usize = 16;
const RECHECK: Duration = Duration::from_secs(1);

pub struct Registrar {
    pub client: Client,
    pub options: WebhookOptions,
    pub endpoint: Endpoint,
    pub serving: Arc<Serving>,
    pub identity: Arc<Identity>,
    pub user: String,
    pub policy_name: Option<String>,
    pub mutating: Arc<Store<Whole>>,
    pub validating: Arc<Store<Whole>>,
}

impl Controller for Registrar {
    fn run(self: Arc<Self>, term: Term) -> BoxFuture<'static, anyhow::Result<Standing>> {
        let client = self.client.fenced(term.fence.clone());
        term.while_it_lasts(self.keep_current(client))
    }
}

impl Registrar {
    async fn keep_current(self: Arc<Self>, client: Client) {
        let (mut swaps, mut bundles) = (self.serving.swaps(), self.identity.bundle.subscribe());
        let mut failures = 0;
        loop {
            if let Err(error) = self.register(&client).await {
                tracing::warn!("{error:#}");
                sleep(backoff(Duration::from_millis(200), failures, Duration::from_secs(30))).await;
                failures += 1;
                continue;
            }
            failures = 0;
            tokio::select! {
                _ = swaps.changed() => {}
                _ = bundles.changed() => {}
                () = sleep(RECHECK) => {}
            }
        }
    }

    async fn register(&self, client: &Client) -> anyhow::Result<()> {
        if let Some(secret) = self.identity.secret()
            && let Some(data) = secret.renewal()?
        {
            ensure_field(client, &secret.store, &secret.target, "data", data).await?;
            self.identity.reload()?;
        }
        let bundle = BASE64_STANDARD.encode(&*self.identity.bundle.borrow());
        let selectors = self.selectors();
        let for_accounts = |path: &str, operations: &[&str]| -> Vec<Value> {
            let rule = rule("", "v1", "serviceaccounts", operations);
            let not_us = format!("request.userInfo.username != {}", json!(self.user));
            let hooks = selectors.iter().enumerate();
            hooks
                .map(|(n, selector)| self.hook(path, n, &bundle, &rule, selector, &not_us))
                .collect()
        };
        let mut mutating = for_accounts(MUTATE, &["CREATE"]);
        mutating.iter_mut().for_each(|hook| hook["reinvocationPolicy"] = json!("Never"));
        let mut validating = for_accounts(PROTECT, &["UPDATE", "DELETE"]);
        validating.extend(self.policy_name.iter().map(|name| {
            let rule =
                rule("sakeeper.dev", "v1alpha1", Kind::POLICY.resource, &["CREATE", "UPDATE"]);
            let ours = format!("object.metadata.name == {}", json!(name));
            self.hook(CHECK_POLICY, 0, &bundle, &rule, &LabelSelector::default(), &ours)
        }));
        for (kind, store, hooks) in [
            (Kind::MUTATING_WEBHOOKS, &self.mutating, mutating),
            (Kind::VALIDATING_WEBHOOKS, &self.validating, validating),
        ] {
            // The API server stores an empty list as no field.
            let hooks = if hooks.is_empty() { Value::Null } else { hooks.into() };
            ensure_field(client, store, &kind.all().named(&self.options.name), "webhooks", hooks)
                .await?;
        }
        Ok(())
    }

    /// What the guest describes, narrowed to `--namespaces`. None until there is a policy.
    fn selectors(&self) -> Vec<LabelSelector> {
        let Some(active) = self.serving.active() else { return Vec::new() };
        let mut selectors = match &active.evaluator().description.scope {
            Some(scope)
                if scope.len() <= MOST_SELECTORS && !scope.contains(&LabelSelector::default()) =>
            {
                scope.clone()
            }
            _ => vec![LabelSelector::default()],
        };
        let listed = &self.serving.caches.listed;
        for selector in selectors.iter_mut().filter(|_| !listed.is_empty()) {
            selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: NAME_LABEL.to_owned(),
                operator: "In".to_owned(),
                values: Some(listed.iter().cloned().collect()),
            });
        }
        selectors
    }

    /// Every field that the server would default is given, so that what we wrote reads back equal.
    fn hook(
        &self,
        path: &str,
        number: usize,
        bundle: &str,
        rule: &Value,
        selector: &LabelSelector,
        condition: &str,
    ) -> Value {
        json!({
            "name": format!("{path}-{number}.sakeeper.dev"),
            "clientConfig": self.endpoint.client_config(path, bundle),
            "rules": [rule],
            "namespaceSelector": selector,
            "objectSelector": {},
            "matchConditions": [{"name": "concerns-us", "expression": condition}],
            "matchPolicy": "Equivalent",
            "failurePolicy": "Ignore",
            "timeoutSeconds": self.options.timeout.as_secs(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    }
}

fn rule(group: &str, version: &str, resource: &str, operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": operations, "scope": "*"})
}

/// Gives one field of an object a value, and creates the object if there is none.
async fn ensure_field(
    client: &Client,
    store: &Store<Whole>,
    target: &Target,
    field: &str,
    value: Value,
) -> Result<(), ApiError> {
    let written = match store.only() {
        Some(object) if covers(&object.json[field], &value) => return Ok(()),
        Some(object) => {
            let patch = json!({"metadata": {"resourceVersion": object.meta.version.to_string()}, field: value});
            client.write(target, Write::MergePatch(&patch)).await?
        }
        None => {
            client
                .write(
                    target,
                    Write::Create(&json!({"metadata": {"name": target.name}, field: value})),
                )
                .await?
        }
    };
    store.learn(written);
    tracing::info!("wrote {target}");
    Ok(())
}

/// Equal, but for keys that only the server's copy has: a later version may default more.
fn covers(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(found, wanted)| covers(found, wanted))
        }
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(key, value)| found.get(key) == Some(value))
        }
        _ => found == wanted,
    }
}
