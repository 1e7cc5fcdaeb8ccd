//! Finds out whether the API server reaches the webhook.
//!
//! Its `failurePolicy` is `Ignore`, so a firewall or a bad certificate causes no error anywhere. The
//! leader therefore creates an Event as a dry run, which one of our webhooks marks. If the Event
//! comes back unmarked, the call was lost. It is an Event because quotas and policy engines leave
//! those alone, and because that works whatever the policies' scope is.

use super::options::Endpoint;
use crate::cluster::{ApiError, Client};
use crate::metrics::{Metrics, WebhookState};
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::PostParams;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub const LABEL: &str = "sakeeper.dev/probe";
pub const SENT: &str = "sent";
pub const ANSWERED: &str = "answered";

const PERIOD: Duration = Duration::from_secs(10);
const PERIOD_WHILE_FAILING: Duration = Duration::from_secs(2);
/// A new pod takes a moment to be ready and to be in its Service, and that is no outage.
const GRACE: Duration = Duration::from_secs(15);

/// The leader's probe. Dropping it withdraws a failure that it has reported.
pub struct Probe<'a> {
    pub client: &'a Client,
    /// One where we may create Events.
    pub namespace: &'a str,
    pub endpoint: &'a Endpoint,
    pub state: &'a watch::Sender<WebhookState>,
    pub metrics: &'a Metrics,
}

impl Probe<'_> {
    pub async fn run(&self) -> ! {
        let mut failing_since = None;
        let mut has_warned = false;
        loop {
            match is_answered(self.client, self.namespace).await {
                Ok(true) => {
                    failing_since = None;
                    self.report_reachable();
                }
                Ok(false) => {
                    let since = failing_since.get_or_insert_with(Instant::now);
                    if since.elapsed() >= GRACE {
                        self.report_unreachable();
                    }
                }
                Err(error) if error.is_transient() || has_warned => {}
                Err(error) => {
                    tracing::warn!(
                        "cannot tell whether the API server reaches the webhook: {error}"
                    );
                    has_warned = true;
                }
            }
            let period = if failing_since.is_some() { PERIOD_WHILE_FAILING } else { PERIOD };
            sleep(period).await;
        }
    }

    fn report_reachable(&self) {
        if self.is_reported_unreachable() {
            tracing::info!("the API server reaches the webhook again");
        }
        self.publish(WebhookState::Fine);
    }

    fn report_unreachable(&self) {
        let advice = advice(self.endpoint);
        if !self.is_reported_unreachable() {
            tracing::warn!("{advice}");
        }
        self.publish(WebhookState::Unreachable(advice));
    }

    fn is_reported_unreachable(&self) -> bool {
        matches!(*self.state.borrow(), WebhookState::Unreachable(_))
    }

    fn publish(&self, state: WebhookState) {
        let is_unreachable = matches!(state, WebhookState::Unreachable(_));
        self.metrics.webhook_unreachable.set(is_unreachable.into());
        let has_changed = *self.state.borrow() != state;
        if has_changed {
            self.state.send_replace(state);
        }
    }
}

impl Drop for Probe<'_> {
    /// A replica that has stopped leading no longer knows, and must not keep an alert firing.
    fn drop(&mut self) {
        if self.is_reported_unreachable() {
            self.publish(WebhookState::Unknown);
        }
    }
}

async fn is_answered(client: &Client, namespace: &str) -> Result<bool, ApiError> {
    let mut event = Event::default();
    event.metadata.generate_name = Some("sakeeper-probe-".into());
    event.labels_mut().insert(LABEL.into(), SENT.into());
    event.involved_object.namespace = Some(namespace.into());
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let reply: Event = client.api_in(namespace).create(&dry_run, &event).await?;
    Ok(reply.labels().get(LABEL).is_some_and(|value| value == ANSWERED))
}

fn advice(endpoint: &Endpoint) -> String {
    format!(
        "the API server does not reach the webhook at {endpoint}, so a pod that is created along \
         with its account may miss its pull secrets; check that firewalls and NetworkPolicies let \
         it reach sakeeper's port (the chart's webhook.port), and see its log for the error"
    )
}
