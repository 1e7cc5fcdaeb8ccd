use super::accounts::AccountAdmission;
use super::admission::Admission;
use super::{Identity, Registrar, WebhookOptions};
use crate::caches::Caches;
use crate::cluster::{ApiError, Client, WatchTarget, Watches};
use crate::conflict_backoff::ConflictBackoff;
use crate::loader::Loader;
use crate::metrics::WebhookState;
use crate::policies::PolicyHandle;
use anyhow::Context;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use std::sync::Arc;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// What the webhook uses of the rest of the process.
pub struct Surroundings<'a> {
    pub policies: &'a PolicyHandle,
    pub caches: &'a Arc<Caches>,
    pub loader: &'a Arc<Loader>,
    pub watches: &'a Watches,
    /// Where the policies are resources: their names, or none for all.
    pub policy_names: Option<Vec<String>>,
    pub state: watch::Sender<WebhookState>,
}

/// Starts serving, as every replica does, and returns the leader's part. `None` if it is off.
pub async fn start(
    options: &WebhookOptions,
    surroundings: Surroundings<'_>,
    background: &mut JoinSet<()>,
) -> anyhow::Result<Option<Registrar>> {
    let Some(address) = &options.address else { return Ok(None) };
    let Surroundings { policies, caches, loader, watches, policy_names, state } = surroundings;
    state.send_replace(WebhookState::Unknown);
    let endpoint = options.endpoint()?;
    let cluster = &loader.cluster;
    let client = cluster.client_for("webhook").await?;
    let user = own_user(&client).await?;

    let identity = Identity::start(options, &endpoint, &client, watches).await?;
    let listener = (address.bind().await)
        .context(format!("cannot listen on {address}; choose another --webhook-address"))?;
    tracing::info!("serving the webhook on https://{}", listener.local_addr()?);
    let accounts = AccountAdmission {
        client: cluster.urgent_client("webhook", options.timeout).await?,
        policies: policies.clone(),
        caches: caches.clone(),
        options: options.clone(),
        has_resources: policy_names.is_some(),
    };
    let admission = Admission {
        accounts,
        loader: loader.clone(),
        user: user.clone(),
        policy_names: policy_names.clone(),
    };
    background.spawn(crate::http::serve(listener, Some(identity.acceptor()?), Arc::new(admission)));
    background.spawn(identity.clone().follow());

    let backoff = || ConflictBackoff::new("webhook", &cluster.metrics);
    if identity.secret().is_some() {
        tokio::spawn(Registrar::make_first_certificate(
            client.clone(),
            identity.clone(),
            backoff(),
        ));
    }
    let mutating = WatchTarget::named::<MutatingWebhookConfiguration>(None, &options.name);
    let validating = WatchTarget::named::<ValidatingWebhookConfiguration>(None, &options.name);
    Ok(Some(Registrar {
        client,
        options: options.clone(),
        user,
        policy_names,
        policies: policies.clone(),
        backoff: backoff(),
        endpoint,
        mutating: watches.start(vec![mutating]).await?,
        validating: watches.start(vec![validating]).await?,
        state,
        metrics: cluster.metrics.clone(),
        identity,
    }))
}

/// Who the API server says we are.
async fn own_user(client: &Client) -> Result<String, ApiError> {
    let review = client.api().create(&Default::default(), &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
}
