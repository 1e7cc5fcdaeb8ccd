//! Keeps the webhook configurations in step with the policy's scope and the certificate.

use super::admission::{Admission, CHECK_POLICY, MUTATE, PROTECT};
use super::options::Endpoint;
use super::tls::Identity;
use crate::cluster::{ApiError, Client, Kind, Store};
use crate::controller::Leadership;
use crate::model::{NAME_LABEL, Whole};
use crate::pacer::backoff;
use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1 as api;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::api::{Api, Patch};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{from_value, json};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

/// Each selector costs the API server a webhook of its own, so more than this become "all".
const MOST_SELECTORS: usize = 16;
const RECHECK: Duration = Duration::from_secs(1);

pub struct Registrar {
    pub(super) client: Client,
    pub(super) admission: Arc<Admission>,
    pub(super) endpoint: Endpoint,
    pub identity: Arc<Identity>,
    pub(super) mutating: Arc<Store<Whole>>,
    pub(super) validating: Arc<Store<Whole>>,
}

impl Registrar {
    pub async fn keep_current(&self, leadership: &Leadership) {
        let client = self.client.fenced(leadership.fence.clone());
        let mut swaps = self.admission.active.changes.subscribe();
        let mut bundles = self.identity.bundle.subscribe();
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

    async fn register(&self, client: &Client) -> Result<()> {
        let Admission { options, user, policy_name, .. } = &*self.admission;
        if let Some(secret) = self.identity.secret()
            && let Some(data) = secret.renewal()?
        {
            let within = secret.target.namespace.as_deref().unwrap_or_default();
            let (api, name) = (client.api_in::<Secret>(within), format!("{}-tls", options.name));
            ensure(api, &name, &secret.store, |stored| stored.data = Some(data)).await?;
            self.identity.reload()?;
        }
        let not_us = format!("request.userInfo.username != {}", json!(user));
        let for_accounts = |path, operations: &[&str]| -> Vec<_> {
            let rule = rule(["", "v1", "serviceaccounts"], operations);
            let selectors = self.selectors().into_iter().enumerate();
            selectors.map(|(n, selector)| self.hook(path, n, &rule, selector, &not_us)).collect()
        };
        // A mutating webhook has the same fields, and one more.
        let mut mutating: Vec<api::MutatingWebhook> =
            from_value(json!(for_accounts(MUTATE, &["CREATE"])))?;
        mutating.iter_mut().for_each(|hook| hook.reinvocation_policy = Some("Never".into()));
        let mut validating = for_accounts(PROTECT, &["UPDATE", "DELETE"]);
        validating.extend(policy_name.iter().map(|name| {
            let rule =
                rule(["sakeeper.dev", "v1alpha1", Kind::POLICY.resource], &["CREATE", "UPDATE"]);
            let ours = format!("object.metadata.name == {}", json!(name));
            self.hook(CHECK_POLICY, 0, &rule, LabelSelector::default(), &ours)
        }));
        let edit =
            |it: &mut api::MutatingWebhookConfiguration| it.webhooks = unless_empty(mutating);
        ensure(client.api(), &options.name, &self.mutating, edit).await?;
        let edit =
            |it: &mut api::ValidatingWebhookConfiguration| it.webhooks = unless_empty(validating);
        ensure(client.api(), &options.name, &self.validating, edit).await
    }

    /// What the guest describes, narrowed to `--namespaces`. None until there is a policy.
    fn selectors(&self) -> Vec<LabelSelector> {
        let Some(active) = self.admission.active.get() else { return Vec::new() };
        let mut selectors = match &active.engine.policy.guest.description.scope {
            Some(scope)
                if scope.len() <= MOST_SELECTORS && !scope.contains(&LabelSelector::default()) =>
            {
                scope.clone()
            }
            _ => vec![LabelSelector::default()],
        };
        let listed = &self.admission.grants.namespaces;
        for selector in selectors.iter_mut().filter(|_| !listed.is_empty()) {
            selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: NAME_LABEL.to_owned(),
                operator: "In".to_owned(),
                values: Some(listed.clone()),
            });
        }
        selectors
    }

    /// Every field that the server would default is given, so that what we wrote reads back equal.
    fn hook(
        &self,
        path: &str,
        number: usize,
        rule: &api::RuleWithOperations,
        selector: LabelSelector,
        condition: &str,
    ) -> api::ValidatingWebhook {
        let condition =
            api::MatchCondition { name: "concerns-us".into(), expression: condition.into() };
        api::ValidatingWebhook {
            name: format!("{path}-{number}.sakeeper.dev"),
            client_config: self.endpoint.client_config(path, self.identity.bundle.borrow().clone()),
            rules: Some(vec![rule.clone()]),
            namespace_selector: Some(selector),
            object_selector: Some(LabelSelector::default()),
            match_conditions: Some(vec![condition]),
            match_policy: Some("Equivalent".into()),
            failure_policy: Some("Ignore".into()),
            timeout_seconds: self.admission.options.timeout.as_secs().try_into().ok(),
            side_effects: "None".into(),
            admission_review_versions: vec!["v1".into()],
        }
    }
}

fn rule(resource: [&str; 3], operations: &[&str]) -> api::RuleWithOperations {
    let [api_groups, api_versions, resources] = resource.map(|part| Some(vec![part.to_owned()]));
    let (operations, scope) =
        (Some(operations.iter().map(|&it| it.into()).collect()), Some("*".into()));
    api::RuleWithOperations { api_groups, api_versions, resources, operations, scope }
}

/// The API server stores an empty list as no field.
fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

/// Writes the edit if it changes the cached object, and creates the object if there is none.
async fn ensure<K>(
    api: Api<K>,
    name: &str,
    store: &Store<Whole>,
    edit: impl FnOnce(&mut K),
) -> Result<()>
where
    K: kube::Resource<DynamicType = ()> + Clone + Debug + Default + Serialize + DeserializeOwned,
{
    let stored = store.only().map(|stored| K::deserialize(&stored.json)).transpose()?;
    let mut wanted = stored.clone().unwrap_or_default();
    wanted.meta_mut().name = Some(name.to_owned());
    edit(&mut wanted);
    let written = match stored.map(|stored| json!(stored)) {
        Some(stored) if stored == json!(wanted) => return Ok(()),
        // A patch, because that is the right that the chart grants.
        Some(stored) => {
            let mut patch = json!(wanted);
            patch["metadata"] = json!({"resourceVersion": wanted.meta().resource_version});
            // A field that the edit removed becomes null.
            stored.as_object().into_iter().flatten().for_each(|(key, _)| _ = &mut patch[key]);
            api.patch(name, &Default::default(), &Patch::Merge(patch)).await
        }
        None => api.create(&Default::default(), &wanted).await,
    };
    store.learn(from_value(json!(written.map_err(ApiError::from)?))?);
    tracing::info!("wrote {} {name:?}", K::plural(&()));
    Ok(())
}
