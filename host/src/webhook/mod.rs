//! The admission webhook: the controller's evaluator and planner, applied as objects arrive.

mod admission;
mod certificates;
mod options;
mod registration;
mod review;
mod tls;

pub use options::WebhookOptions;

use crate::cluster::{Connection, Kind, Watches, Write};
use crate::controller::Controller;
use crate::source::Loader;
use crate::swap::Serving;
use admission::Admission;
use anyhow::Context;
use registration::Registrar;
use serde_json::{Value, json};
use std::sync::Arc;
use tls::Identity;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// What the webhook shares with the rest of the process.
pub struct Surroundings<'a> {
    pub connection: &'a Connection,
    pub watches: &'a Watches,
    pub serving: Arc<Serving>,
    pub loader: Arc<Loader>,
    /// The ServiceAccountPolicy being followed, if any.
    pub policy_name: Option<String>,
}

pub struct Webhook {
    /// What only the leader does: it registers the webhook and renews its certificate.
    pub registrar: Arc<dyn Controller>,
    pub identity: Arc<Identity>,
}

/// Starts serving, as every replica does. `None` if the webhook is off.
pub async fn start(
    options: &WebhookOptions,
    around: Surroundings<'_>,
    background: &mut JoinSet<()>,
) -> anyhow::Result<Option<Webhook>> {
    let Some(address) = options.address else { return Ok(None) };
    let Surroundings { connection, watches, serving, loader, policy_name } = around;
    let endpoint = options.endpoint()?;
    let client = connection.urgent_client("webhook", options.timeout)?;
    let patient = connection.client("webhook")?;
    let review: Value = patient.write(&Kind::SELF_REVIEW.all(), Write::Create(&json!({}))).await?;
    let user = review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned();

    let identity = Identity::start(options, &endpoint, connection, watches).await?;
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .context(format!("cannot listen on {address}; choose another --webhook-address"))?;
    tracing::info!("serving the webhook on https://{}", listener.local_addr()?);
    let admission = Admission {
        client,
        serving: serving.clone(),
        loader,
        user: user.clone(),
        policy_name: policy_name.clone(),
        protection: options.protection,
    };
    background.spawn(crate::http::serve(listener, Some(identity.acceptor()?), Arc::new(admission)));
    background.spawn(identity.clone().follow());

    let named = |kind: Kind| watches.start(vec![kind.all().named(&options.name).into()]);
    let (mutating, validating) =
        tokio::try_join!(named(Kind::MUTATING_WEBHOOKS), named(Kind::VALIDATING_WEBHOOKS))?;
    let registrar = Arc::new(Registrar {
        client: patient,
        options: options.clone(),
        endpoint,
        serving,
        identity: identity.clone(),
        user,
        policy_name,
        mutating,
        validating,
    });
    Ok(Some(Webhook { registrar, identity }))
}
