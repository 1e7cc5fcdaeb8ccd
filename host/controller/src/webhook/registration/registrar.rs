//! Keeps the webhook configurations in step with the policies' scope and the certificate.

use super::scope::{namespace_selectors, watched_namespaces};
use super::webhooks::WantedWebhooks;
use super::writer::Writer;
use crate::cluster::{ApiError, Client, Store, Whole};
use crate::conflict_backoff::ConflictBackoff;
use crate::leadership::Leadership;
use crate::metrics::{Metrics, WebhookState};
use crate::policies::PolicyHandle;
use crate::rate_limit::backoff;
use crate::webhook::options::{Endpoint, WebhookOptions};
use crate::webhook::probe::Probe;
use crate::webhook::tls::Identity;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::sleep;

/// How often the cached configurations and the certificate's age are checked.
const RECHECK: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

pub struct Registrar {
    pub(in crate::webhook) client: Client,
    pub(in crate::webhook) options: WebhookOptions,
    /// Who the API server says we are.
    pub(in crate::webhook) user: String,
    /// Where the policies are resources: their names, or an empty list for all.
    pub(in crate::webhook) policy_names: Option<Vec<String>>,
    pub(in crate::webhook) policies: PolicyHandle,
    pub(in crate::webhook) backoff: ConflictBackoff,
    pub(in crate::webhook) endpoint: Endpoint,
    pub(in crate::webhook) mutating: Arc<Store<Whole<Value>>>,
    pub(in crate::webhook) validating: Arc<Store<Whole<Value>>>,
    /// Where the probe reports whether the API server reaches the webhook.
    pub(in crate::webhook) state: watch::Sender<WebhookState>,
    pub(in crate::webhook) metrics: Arc<Metrics>,
    pub identity: Arc<Identity>,
}

impl Registrar {
    /// The leader's part: registers the webhook, and watches whether it is reached.
    pub async fn lead(&self, leadership: &Leadership) -> ! {
        let client = self.client.fenced(leadership.fence.clone());
        let grants = self.policies.current().grants.clone();
        let probe = Probe {
            client: &client,
            namespace: grants.namespace_for_events(&client.config().default_namespace),
            endpoint: &self.endpoint,
            state: &self.state,
            metrics: &self.metrics,
        };
        tokio::select! {
            never = self.keep_current(&client) => never,
            never = probe.run() => never,
        }
    }

    /// Makes the first certificate, as any replica may. In an upgrade that turns the webhook on, the
    /// leader is an old replica that never will, and it stays until a new one is ready.
    pub async fn make_first_certificate(
        client: Client,
        identity: Arc<Identity>,
        conflict_backoff: ConflictBackoff,
    ) {
        let writer = Writer { client: &client, backoff: &conflict_backoff };
        let mut attempts = 0;
        while !identity.is_ready() {
            let has_certificate = identity.reload().is_ok() && identity.is_ready();
            if !has_certificate && let Err(error) = writer.renew_certificate(&identity).await {
                log_failure(&error);
            }
            sleep(backoff(FIRST_RETRY, attempts, SLOWEST_RETRY)).await;
            attempts += 1;
        }
    }

    async fn keep_current(&self, client: &Client) -> ! {
        let mut policy_changes = self.policies.subscribe();
        let mut ca_changes = self.identity.ca_bundle.subscribe();
        let mut failures = 0;
        loop {
            if let Err(error) = self.register(client).await {
                log_failure(&error);
                sleep(backoff(FIRST_RETRY, failures, SLOWEST_RETRY)).await;
                failures += 1;
                continue;
            }
            failures = 0;
            tokio::select! {
                Ok(()) = policy_changes.changed() => {}
                Ok(()) = ca_changes.changed() => {}
                () = sleep(RECHECK) => {}
            }
        }
    }

    async fn register(&self, client: &Client) -> anyhow::Result<()> {
        let writer = Writer { client, backoff: &self.backoff };
        writer.renew_certificate(&self.identity).await?;

        let wanted = self.wanted_webhooks();
        let mutating = wanted.mutating();
        let validating = wanted.validating();
        let name = &self.options.name;
        writer
            .ensure_configuration::<MutatingWebhookConfiguration>(name, &self.mutating, &mutating)
            .await?;
        writer
            .ensure_configuration::<ValidatingWebhookConfiguration>(
                name,
                &self.validating,
                &validating,
            )
            .await
    }

    fn wanted_webhooks(&self) -> WantedWebhooks<'_> {
        // Until there is a policy, no account is sent to the webhook.
        let namespace_selectors = match self.policies.serving() {
            Some(set) => namespace_selectors(&set, &set.grants.namespaces),
            None => Vec::new(),
        };
        WantedWebhooks {
            endpoint: &self.endpoint,
            ca_bundle: self.identity.ca_bundle.borrow().clone(),
            timeout: self.options.timeout,
            user: &self.user,
            policy_names: self.policy_names.as_deref(),
            namespace_selectors,
            watched_namespaces: watched_namespaces(&self.policies.current().grants.namespaces),
        }
    }
}

/// Replicas that start together race for the first certificate, and losing that is no fault.
fn log_failure(error: &anyhow::Error) {
    if !error.downcast_ref().is_some_and(ApiError::is_lost_race) {
        tracing::warn!("{error:#}");
    }
}
