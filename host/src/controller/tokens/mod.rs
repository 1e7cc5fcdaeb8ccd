//! Fills and cleans up legacy token Secrets, as Kubernetes' token controller does.

mod secret;
mod signer;

pub use signer::{Issuer, TokenOptions, check_authority};

use super::fights::Fights;
use super::queue::Lane;
use super::workers::{self, Reconcile, TurnEnd};
use super::{Completion, Leadership};
use crate::cluster::{ApiError, Caches, Client, Kind, Part, Store, Watches, Write};
use crate::kinds::ServiceAccount;
use crate::kinds::account::AccountWire;
use crate::model::Grants;
use crate::model::Trimmed;
use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use secret::TokenSecret;
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;

pub struct TokenController {
    client: Client,
    caches: Arc<Caches>,
    secrets: Arc<Store<TokenSecret>>,
    issuer: Issuer,
}

impl TokenController {
    pub async fn start(
        client: Client,
        watches: &Watches,
        caches: Arc<Caches>,
        grants: &Grants,
        issuer: Issuer,
    ) -> Result<Self, ApiError> {
        let selector = "type=kubernetes.io/service-account-token";
        let parts = Part::covering(Kind::SECRET, grants, &caches.namespaces).into_iter();
        let parts = parts.map(|part| Part { field_selector: Some(selector.into()), ..part });
        Ok(Self { client, secrets: watches.start(parts.collect()).await?, caches, issuer })
    }

    pub async fn run(self: &Arc<Self>, leadership: &Leadership) -> anyhow::Result<Completion> {
        let queue = leadership.queues.create("serviceaccount_tokens", leadership.concurrency);
        let client = self.client.fenced(leadership.fence.clone());
        let reconciler = Arc::new(Reconciler {
            shared: self.clone(),
            client,
            dry_run: leadership.dry_run,
            gone: Mutex::default(),
            fights: Fights::new("tokens", &leadership.queues.metrics),
        });
        let (live, noted) = (queue.clone(), reconciler.clone());
        let _secrets = self.secrets.subscribe(move |namespace, deleted| {
            if let Some(secret) = deleted {
                noted.gone.lock().entry(namespace.to_owned()).or_default().push(secret.clone());
            }
            live.add(namespace, Lane::Live);
        });
        let (live, secrets) = (queue.clone(), self.secrets.clone());
        let _accounts = self.caches.accounts.subscribe(move |namespace, _| {
            if secrets.list(namespace).is_some_and(|secrets| !secrets.is_empty()) {
                live.add(namespace, Lane::Live);
            }
        });
        self.secrets.buckets().iter().for_each(|namespace| queue.add(namespace, Lane::Background));
        workers::work(&queue, reconciler, leadership).await
    }
}

struct Reconciler {
    shared: Arc<TokenController>,
    client: Client,
    dry_run: bool,
    fights: Fights,
    /// Deleted Secrets that their accounts may still list, by namespace.
    gone: Mutex<HashMap<String, Vec<TokenSecret>>>,
}

impl Reconcile for Reconciler {
    async fn reconcile(&self, namespace: &str) -> TurnEnd {
        let (mut errors, mut outcome) = (Vec::new(), TurnEnd::Done);
        for secret in self.shared.secrets.list(namespace).unwrap_or_default() {
            match self.sync(namespace, &secret).await {
                Ok(end) => outcome = outcome.and(end),
                Err(error) => errors.push(error),
            }
        }
        let gone = self.gone.lock().remove(namespace);
        for secret in gone.into_iter().flatten() {
            if let Err(error) = self.unlist(namespace, &secret).await {
                errors.push(error.into());
                self.gone.lock().entry(namespace.to_owned()).or_default().push(secret);
            }
        }
        for error in errors {
            let api: Option<&ApiError> = error.downcast_ref();
            if !api.is_some_and(ApiError::is_lost_race) {
                tracing::warn!(%namespace, "{error}");
            }
            outcome = outcome.max(TurnEnd::failed(api.is_some_and(ApiError::is_transient)));
        }
        outcome
    }
}

impl Reconciler {
    async fn sync(&self, namespace: &str, secret: &TokenSecret) -> anyhow::Result<TurnEnd> {
        let (store, name) = (&self.shared.secrets, &secret.meta.name);
        if secret.meta.terminating {
            return Ok(TurnEnd::Done);
        }
        let patch = match self.account_uid(namespace, secret).await? {
            Some(uid) => match secret.completion(namespace, &uid, &self.shared.issuer)? {
                None => return Ok(TurnEnd::Done),
                patch => patch,
            },
            None => None,
        };
        let (target, intent) = (Kind::SECRET.within(namespace).named(name), patch.is_some().into());
        let (write, verb, why) = match &patch {
            Some(patch) => (Write::MergePatch(&secret.meta, patch), "fill in", ""),
            None => (Write::Delete(&secret.meta), "delete", ": its account is gone"),
        };
        if self.dry_run {
            tracing::info!(%namespace, "would {verb} Secret {name}");
            return Ok(TurnEnd::Done);
        }
        if let Some(pause) = self.fights.pause_and_warn(&target.to_string(), intent) {
            return Ok(TurnEnd::Revisit(pause));
        }
        let reply = ApiError::unless_gone(self.client.write(&target, write).await)?;
        if reply.is_some() {
            self.fights.wrote(target.to_string(), intent);
            tracing::info!(%namespace, "{verb} Secret {name}{why}");
        }
        match reply.filter(|wire| patch.is_some() || TokenSecret::metadata(wire).is_terminating()) {
            Some(wire) => store.learn(wire),
            None => store.forget(namespace, &secret.meta),
        }
        Ok(TurnEnd::Done)
    }

    /// The UID of the Secret's account. Only the API server itself may say that there is none.
    async fn account_uid(
        &self,
        namespace: &str,
        secret: &TokenSecret,
    ) -> Result<Option<String>, ApiError> {
        let cached = self.shared.caches.accounts.get(namespace, &secret.account);
        if let Some(account) = cached.filter(|account| secret.belongs_to(&account.meta.uid)) {
            return Ok(Some(account.meta.uid.clone()));
        }
        let live: Option<AccountWire> =
            self.client.get(&Kind::ACCOUNT.within(namespace).named(&secret.account)).await?;
        Ok(live
            .and_then(ServiceAccount::trim)
            .map(|account| account.meta.uid)
            .filter(|uid| secret.belongs_to(uid)))
    }

    /// Drops a deleted Secret's name from its account's `.secrets`.
    async fn unlist(&self, namespace: &str, secret: &TokenSecret) -> Result<(), ApiError> {
        let name = &secret.meta.name;
        if self.dry_run || self.shared.secrets.get(namespace, name).is_some() {
            return Ok(());
        }
        let api = self.client.api_in::<core::ServiceAccount>(namespace);
        let account = ApiError::unless_gone(api.get(&secret.account).await)?.unwrap_or_default();
        let mut kept = account.secrets.unwrap_or_default();
        let was_listed = kept.extract_if(.., |entry| entry.name.as_ref() == Some(name)).count() > 0;
        if was_listed && account.metadata.uid.is_some_and(|uid| secret.belongs_to(&uid)) {
            let metadata = json!({"resourceVersion": account.metadata.resource_version});
            let patch = kube::api::Patch::Merge(json!({"metadata": metadata, "secrets": kept}));
            ApiError::unless_gone(api.patch(&secret.account, &Default::default(), &patch).await)?;
            tracing::info!(%namespace, "update ServiceAccount {}: - secrets: {name:?}", secret.account);
        }
        Ok(())
    }
}
