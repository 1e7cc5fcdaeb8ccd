//! Watches token Secrets and their accounts, and queues the namespaces in which either changes.

use super::issuer::Issuer;
use super::reconcile::TokenReconciler;
use super::secret::TokenSecret;
use crate::caches::Caches;
use crate::cluster::{ApiError, Client, Store, WatchTarget, Watches};
use crate::conflict_backoff::ConflictBackoff;
use crate::leadership::{Completion, Leadership};
use crate::queue::Priority;
use crate::workers;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ApiResource;
use parking_lot::Mutex;
use sakeeper_engine::model::Grants;
use std::sync::Arc;

const TOKEN_SECRETS: &str = "type=kubernetes.io/service-account-token";

pub struct TokenController {
    client: Client,
    caches: Arc<Caches>,
    secrets: Arc<Store<TokenSecret>>,
    issuer: Arc<Issuer>,
}

impl TokenController {
    /// Fills the cache of token Secrets, as a standby does too.
    pub async fn start(
        client: Client,
        watches: &Watches,
        caches: Arc<Caches>,
        grants: &Grants,
        issuer: Issuer,
    ) -> Result<Self, ApiError> {
        let resource = ApiResource::erase::<Secret>(&());
        let mut targets = WatchTarget::covering(&resource, grants, &caches.namespaces);
        for target in &mut targets {
            target.field_selector = Some(TOKEN_SECRETS.to_owned());
        }
        let secrets = watches.start(targets).await?;
        Ok(Self { client, caches, secrets, issuer: Arc::new(issuer) })
    }

    pub async fn run(&self, leadership: &Leadership) -> anyhow::Result<Completion> {
        let queue = leadership.queues.create("serviceaccount_tokens", leadership.concurrency);
        let reconciler = Arc::new(TokenReconciler {
            client: self.client.fenced(leadership.fence.clone()),
            accounts: self.caches.accounts.clone(),
            secrets: self.secrets.clone(),
            issuer: self.issuer.clone(),
            dry_run: leadership.dry_run,
            backoff: ConflictBackoff::new("tokens", &leadership.queues.metrics),
            deleted: Mutex::default(),
        });

        let _secret_subscription = self.secrets.subscribe({
            let queue = queue.clone();
            let reconciler = reconciler.clone();
            move |namespace, deleted| {
                if let Some(secret) = deleted {
                    reconciler.remember_deleted(namespace, secret.clone());
                }
                queue.add(namespace, Priority::Live);
            }
        });
        let _account_subscription = self.caches.accounts.subscribe({
            let queue = queue.clone();
            let secrets = self.secrets.clone();
            move |namespace, _| {
                if secrets.list(namespace).is_some_and(|secrets| !secrets.is_empty()) {
                    queue.add(namespace, Priority::Live);
                }
            }
        });

        for namespace in self.secrets.buckets() {
            queue.add(&namespace, Priority::Background);
        }
        workers::work(&queue, reconciler, leadership).await
    }
}
