//! The admission webhook: the controller's engine, applied as objects arrive.

mod admission;
mod certificates;
mod merge;
mod options;
mod probe;
mod registration;
mod review;
mod tls;

pub use options::{Protection, WebhookOptions};
pub use registration::Registrar;
pub use tls::Identity;

use crate::cluster::{ApiError, Kind, Watches};
use crate::controller::fights::Fights;
use crate::ledger::WebhookState;
use crate::modules::Modules;
use crate::rollout::Rollout;
use admission::Admission;
use anyhow::Context;
use k8s_openapi::api::admissionregistration::v1 as api;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Starts serving, as every replica does, and returns the leader's part. `None` if it is off.
pub async fn start(
    options: &WebhookOptions,
    Rollout { serving, grants, caches, ledger, .. }: &Rollout,
    modules: &Arc<Modules>,
    watches: &Watches,
    policy_names: Option<Vec<String>>,
    background: &mut JoinSet<()>,
) -> anyhow::Result<Option<Registrar>> {
    let Some(address) = options.address else { return Ok(None) };
    ledger.set_webhook(WebhookState::Unknown);
    let (endpoint, cluster) = (options.endpoint()?, &modules.cluster);
    let client = cluster.client_for("webhook").await?;
    let review = client.api().create(&Default::default(), &SelfSubjectReview::default()).await;
    let status = review.map_err(ApiError::from)?.status;
    let user = status.and_then(|status| status.user_info?.username).unwrap_or_default();

    let identity = Identity::start(options, &endpoint, &client, watches).await?;
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .context(format!("cannot listen on {address}; choose another --webhook-address"))?;
    tracing::info!("serving the webhook on https://{}", listener.local_addr()?);
    let admission = Arc::new(Admission {
        client: cluster.urgent_client("webhook", options.timeout).await?,
        serving: serving.clone(),
        grants: grants.clone(),
        caches: caches.clone(),
        modules: modules.clone(),
        metrics: cluster.metrics.clone(),
        user,
        policy_names,
        options: options.clone(),
    });
    background.spawn(crate::http::serve(listener, Some(identity.acceptor()?), admission.clone()));
    background.spawn(identity.clone().follow());

    let fights = || Fights::new("webhook", &cluster.metrics);
    if identity.secret().is_some() {
        tokio::spawn(Registrar::make_first_certificate(client.clone(), identity.clone(), fights()));
    }
    let named = |kind: Kind| watches.start(vec![kind.all().named(&options.name).into()]);
    let mutating = named(Kind::of::<api::MutatingWebhookConfiguration>()).await?;
    let validating = named(Kind::of::<api::ValidatingWebhookConfiguration>()).await?;
    Ok(Some(Registrar {
        client,
        admission,
        ledger: ledger.clone(),
        fights: fights(),
        endpoint,
        identity,
        mutating,
        validating,
    }))
}
