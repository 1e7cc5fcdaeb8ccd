//! Keeps the webhook configurations in step with the policy's scope and the certificate.

use super::admission::{Admission, CHECK_POLICY, MUTATE, PROBE, PROTECT};
use super::options::Endpoint;
use super::tls::Identity;
use super::{merge, probe};
use crate::cluster::{ApiError, Client, Kind, Store};
use crate::controller::Leadership;
use crate::controller::fights::Fights;
use crate::ledger::Ledger;
use crate::model::hash;
use crate::model::{NAME_LABEL, Whole};
use crate::pacer::backoff;
use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1 as api;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::api::{Api, Patch};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};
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
    pub(super) ledger: Arc<Ledger>,
    pub(super) fights: Fights,
    pub(super) endpoint: Endpoint,
    pub identity: Arc<Identity>,
    pub(super) mutating: Arc<Store<Whole>>,
    pub(super) validating: Arc<Store<Whole>>,
}

impl Registrar {
    /// The leader's part: registers the webhook, and watches whether it is reached.
    pub async fn lead(&self, leadership: &Leadership) -> ! {
        let client = self.client.fenced(leadership.fence.clone());
        let namespace =
            self.admission.grants.namespace_for_events(&client.config().default_namespace);
        tokio::select! {
            never = self.keep_current(&client) => never,
            never = probe::watch(&client, namespace, &self.endpoint, &self.ledger) => never,
        }
    }

    async fn keep_current(&self, client: &Client) -> ! {
        let mut swaps = self.admission.serving.changes.subscribe();
        let mut bundles = self.identity.bundle.subscribe();
        let mut failures = 0;
        loop {
            if let Err(error) = self.register(client).await {
                report(error);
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

    /// Makes the first certificate, as any replica may. In an upgrade that turns the webhook on, the
    /// leader is an old replica that never will, and it stays until a new one is ready.
    pub async fn make_first_certificate(client: Client, identity: Arc<Identity>, fights: Fights) {
        for failures in (0..).take_while(|_| !identity.is_ready()) {
            if identity.reload().is_err() || !identity.is_ready() {
                renew(&client, &identity, &fights).await.unwrap_or_else(report);
            }
            sleep(backoff(Duration::from_millis(200), failures, Duration::from_secs(30))).await;
        }
    }

    async fn register(&self, client: &Client) -> Result<()> {
        let Admission { options, user, policy_names, .. } = &*self.admission;
        renew(client, &self.identity, &self.fights).await?;
        let not_us = format!("request.userInfo.username != {}", json!(user));
        let for_accounts = |path, operations: &[&str]| -> Vec<_> {
            let rule = rule(["", "v1", "serviceaccounts"], operations);
            let selectors = self.selectors().into_iter().enumerate();
            selectors.map(|(n, selector)| self.hook(path, n, &rule, selector, &not_us)).collect()
        };
        let mut mutating = for_accounts(MUTATE, &["CREATE", "UPDATE"]);
        mutating.push(self.probe_hook());
        // A mutating webhook has the same fields, and one more.
        let mut mutating: Vec<api::MutatingWebhook> = from_value(json!(mutating))?;
        mutating.iter_mut().for_each(|hook| hook.reinvocation_policy = Some("Never".into()));
        let mut validating = for_accounts(PROTECT, &["UPDATE", "DELETE"]);
        validating.extend(policy_names.iter().map(|names| {
            let rule =
                rule(["sakeeper.dev", "v1alpha1", Kind::POLICY.resource], &["CREATE", "UPDATE"]);
            let ours = match &names[..] {
                [] => "true".to_owned(),
                [name] => format!("object.metadata.name == {}", json!(name)),
                names => format!("object.metadata.name in {}", json!(names)),
            };
            self.hook(CHECK_POLICY, 0, &rule, LabelSelector::default(), &ours)
        }));
        let (name, fights) = (&options.name, &self.fights);
        let api = client.api::<api::MutatingWebhookConfiguration>();
        ensure(api, name, &self.mutating, fights, hooks(json!(mutating))).await?;
        let api = client.api::<api::ValidatingWebhookConfiguration>();
        ensure(api, name, &self.validating, fights, hooks(json!(validating))).await
    }

    fn probe_hook(&self) -> api::ValidatingWebhook {
        let rule = rule(["", "v1", "events"], &["CREATE"]);
        let by_us = format!("request.userInfo.username == {}", json!(self.admission.user));
        let labelled = LabelSelector {
            match_labels: Some([(probe::LABEL.into(), probe::SENT.into())].into()),
            ..LabelSelector::default()
        };
        let hook = self.hook(PROBE, 0, &rule, LabelSelector::default(), &by_us);
        api::ValidatingWebhook { object_selector: Some(labelled), ..hook }
    }

    /// What the guests describe, narrowed to `--namespaces`. None until there is a policy.
    fn selectors(&self) -> Vec<LabelSelector> {
        let Some(set) = self.admission.serving.get() else { return Vec::new() };
        let (any, mut selectors) = ([LabelSelector::default()], Vec::new());
        let guests = set.engine.members().iter().filter_map(|member| member.guest.as_ref());
        for selector in guests.flat_map(|it| it.description.scope.as_deref().unwrap_or(&any)) {
            if selectors.len() <= MOST_SELECTORS && !selectors.contains(selector) {
                selectors.push(selector.clone());
            }
        }
        if selectors.len() > MOST_SELECTORS || selectors.contains(&any[0]) {
            selectors = any.into();
        }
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

/// Replicas that start together race for the first certificate, and losing that is no fault.
fn report(error: anyhow::Error) {
    if !error.downcast_ref().is_some_and(ApiError::is_lost_race) {
        tracing::warn!("{error:#}");
    }
}

/// What we want of an object, as a hash, and the merge patch for its stored form.
struct Edit<F>(u64, F);

fn hooks(wanted: Value) -> Edit<impl FnOnce(&Value) -> Value> {
    Edit(hash(&wanted), move |stored: &Value| merge::hooks(stored, &wanted))
}

async fn renew(client: &Client, identity: &Identity, fights: &Fights) -> Result<()> {
    let Some(secret) = identity.secret() else { return Ok(()) };
    let Some(data) = secret.renewal()? else { return Ok(()) };
    let [within, name] =
        [&secret.target.namespace, &secret.target.name].map(|it| it.as_deref().unwrap_or(""));
    // A renewal that is due is never the same write twice, but a repair is.
    let intent = if secret.is_due() { fastrand::u64(..) } else { 0 };
    let edit = Edit(intent, |_: &Value| json!({"data": data}));
    ensure(client.api_in::<Secret>(within), name, &secret.store, fights, edit).await?;
    identity.reload()
}

/// Sends the patch if it changes the cached object, and creates the object if there is none. It
/// is a patch because that is the right that the chart grants.
async fn ensure<K>(
    api: Api<K>,
    name: &str,
    store: &Store<Whole>,
    fights: &Fights,
    Edit(intent, edit): Edit<impl FnOnce(&Value) -> Value>,
) -> Result<()>
where
    K: kube::Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let (stored, object) = (store.only(), format!("{} {name:?}", K::plural(&())));
    let before = stored.as_ref().map_or(json!({"metadata": {"name": name}}), |it| it.json.clone());
    let (mut patch, mut after) = (edit(&before), before.clone());
    json_patch::merge(&mut after, &patch);
    if (stored.is_some() && after == before) || fights.pause_and_warn(&object, intent).is_some() {
        return Ok(());
    }
    patch["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"].clone();
    let written = match stored {
        Some(_) => api.patch(name, &Default::default(), &Patch::Merge(patch)).await,
        None => api.create(&Default::default(), &from_value(after)?).await,
    };
    store.learn(from_value(json!(written.map_err(ApiError::from)?))?);
    fights.wrote(&object, intent);
    tracing::info!("wrote {object}");
    Ok(())
}
