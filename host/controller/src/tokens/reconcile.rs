//! Reconciles the token Secrets of one namespace.
//!
//! A Secret whose account exists gets a token, its namespace and the CA. One whose account is gone
//! is deleted. A Secret that was deleted is taken off its account's `.secrets`.

use super::issuer::Issuer;
use super::secret::TokenSecret;
use crate::cluster::{ApiError, Client, Store, TrimmedApi};
use crate::conflict_backoff::ConflictBackoff;
use crate::workers::{Reconcile, ReconcileResult};
use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, Patch, PatchParams};
use parking_lot::Mutex;
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::Trimmed;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;

pub struct TokenReconciler {
    pub client: Client,
    pub accounts: Arc<Store<ServiceAccount>>,
    pub secrets: Arc<Store<TokenSecret>>,
    pub issuer: Arc<Issuer>,
    pub dry_run: bool,
    pub backoff: ConflictBackoff,
    /// Deleted Secrets that their accounts may still list, by namespace.
    pub deleted: Mutex<HashMap<String, Vec<TokenSecret>>>,
}

/// What a Secret needs.
enum Action {
    /// With this merge patch.
    FillIn(Value),
    Delete,
}

impl Action {
    fn verb(&self) -> &'static str {
        match self {
            Self::FillIn(_) => "fill in",
            Self::Delete => "delete",
        }
    }

    /// For [`ConflictBackoff`]. Each token differs, but writing one again is the same write.
    fn intent(&self) -> u64 {
        match self {
            Self::FillIn(_) => 1,
            Self::Delete => 0,
        }
    }
}

impl Reconcile for TokenReconciler {
    async fn reconcile(&self, namespace: &str) -> ReconcileResult {
        let mut result = ReconcileResult::Done;
        for secret in self.secrets.list(namespace).unwrap_or_default() {
            match self.sync(namespace, &secret).await {
                Ok(synced) => result = result.and(synced),
                Err(error) => result = result.and(failure(namespace, &error)),
            }
        }
        let deleted = self.deleted.lock().remove(namespace);
        for secret in deleted.unwrap_or_default() {
            if let Err(error) = self.remove_from_account(namespace, &secret).await {
                result = result.and(failure(namespace, &error.into()));
                self.remember_deleted(namespace, secret);
            }
        }
        result
    }
}

/// Logs an error, unless it is only a lost race, and says how to retry.
fn failure(namespace: &str, error: &anyhow::Error) -> ReconcileResult {
    let api_error: Option<&ApiError> = error.downcast_ref();
    if !api_error.is_some_and(ApiError::is_lost_race) {
        tracing::warn!(%namespace, "{error}");
    }
    ReconcileResult::failed(api_error.is_some_and(ApiError::is_transient))
}

impl TokenReconciler {
    /// The namespace's next reconcile takes the Secret off its account.
    pub fn remember_deleted(&self, namespace: &str, secret: TokenSecret) {
        self.deleted.lock().entry(namespace.to_owned()).or_default().push(secret);
    }

    async fn sync(&self, namespace: &str, secret: &TokenSecret) -> anyhow::Result<ReconcileResult> {
        let Some(action) = self.action_for(namespace, secret).await? else {
            return Ok(ReconcileResult::Done);
        };
        let name = &secret.meta.name;
        if self.dry_run {
            tracing::info!(%namespace, "would {} Secret {name}", action.verb());
            return Ok(ReconcileResult::Done);
        }
        let description = format!("secrets {name:?} in namespace {namespace:?}");
        if let Some(pause) = self.backoff.pause_and_warn(&description, action.intent()) {
            return Ok(ReconcileResult::Revisit(pause));
        }

        let written = match &action {
            Action::FillIn(patch) => self.fill_in(namespace, secret, patch.clone()).await,
            Action::Delete => self.delete(namespace, secret).await,
        };
        match written {
            Ok(()) => self.backoff.wrote(&description, action.intent()),
            Err(error) if error.is_not_found() => self.secrets.forget(namespace, &secret.meta),
            Err(error) => return Err(error.into()),
        }
        Ok(ReconcileResult::Done)
    }

    async fn fill_in(
        &self,
        namespace: &str,
        secret: &TokenSecret,
        mut patch: Value,
    ) -> Result<(), ApiError> {
        let name = &secret.meta.name;
        // If the Secret has changed, it may be for another account by now.
        patch["metadata"]["resourceVersion"] = secret.meta.version.to_string().into();
        let reply = self.secrets_api(namespace).merge_patch(name, patch.to_string()).await?;
        tracing::info!(%namespace, "fill in Secret {name}");
        self.secrets.learn(reply);
        Ok(())
    }

    async fn delete(&self, namespace: &str, secret: &TokenSecret) -> Result<(), ApiError> {
        let reply = self.secrets_api(namespace).delete(&secret.meta).await?;
        tracing::info!(%namespace, "delete Secret {}: its account is gone", secret.meta.name);
        // It is still there only if a finalizer holds it.
        if TokenSecret::metadata(&reply).is_terminating() {
            self.secrets.learn(reply);
        } else {
            self.secrets.forget(namespace, &secret.meta);
        }
        Ok(())
    }

    async fn action_for(
        &self,
        namespace: &str,
        secret: &TokenSecret,
    ) -> anyhow::Result<Option<Action>> {
        if secret.meta.terminating {
            return Ok(None);
        }
        let Some(account_uid) = self.account_uid(namespace, secret).await? else {
            return Ok(Some(Action::Delete));
        };
        let patch = secret.patch_to_fill_in(namespace, &account_uid, &self.issuer)?;
        Ok(patch.map(Action::FillIn))
    }

    /// The UID of the Secret's account. Only the API server itself may say that there is none.
    async fn account_uid(
        &self,
        namespace: &str,
        secret: &TokenSecret,
    ) -> Result<Option<String>, ApiError> {
        if let Some(cached) = self.accounts.get(namespace, &secret.account)
            && secret.belongs_to(&cached.meta.uid)
        {
            return Ok(Some(cached.meta.uid.clone()));
        }
        let api = self.client.api_in::<core::ServiceAccount>(namespace);
        let live = ApiError::unless_gone(api.get(&secret.account).await)?;
        let uid = live.and_then(|account| account.metadata.uid);
        Ok(uid.filter(|uid| secret.belongs_to(uid)))
    }

    /// Drops a deleted Secret's name from its account's `.secrets`.
    async fn remove_from_account(
        &self,
        namespace: &str,
        secret: &TokenSecret,
    ) -> Result<(), ApiError> {
        let name = &secret.meta.name;
        let was_created_again = self.secrets.get(namespace, name).is_some();
        if self.dry_run || was_created_again {
            return Ok(());
        }
        let api = self.client.api_in::<core::ServiceAccount>(namespace);
        let Some(account) = ApiError::unless_gone(api.get(&secret.account).await)? else {
            return Ok(());
        };
        let is_its_account = account.metadata.uid.is_some_and(|uid| secret.belongs_to(&uid));
        let mut references = account.secrets.unwrap_or_default();
        let count_before = references.len();
        references.retain(|reference| reference.name.as_ref() != Some(name));
        if !is_its_account || references.len() == count_before {
            return Ok(());
        }
        // The list is replaced whole, so the patch must fail if the account has changed.
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": account.metadata.resource_version},
            "secrets": references,
        }));
        ApiError::unless_gone(api.patch(&secret.account, &PatchParams::default(), &patch).await)?;
        tracing::info!(%namespace, "update ServiceAccount {}: - secrets: {name:?}", secret.account);
        Ok(())
    }

    fn secrets_api(&self, namespace: &str) -> TrimmedApi<TokenSecret> {
        self.client.trimmed(&ApiResource::erase::<core::Secret>(&()), Some(namespace))
    }
}
