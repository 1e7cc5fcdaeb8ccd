//! Reads the annotations that the cache has left out, for a policy that reads or sets one.
//!
//! Say `ci` has 4 KiB in `example.com/notes`, and a new version of a policy sets that key. The account
//! is read again first, so that its record keeps the value that is replaced. The cache then has the
//! account whole until it next changes.
//!
//! What a policy reads is known before it runs, and what it sets only afterwards, so there is a step
//! for each. Either gives a fuller snapshot, or `None` if the one that it was given will do.

use super::Answer;
use crate::caches::api_resource;
use crate::cluster::{Client, Store};
use sakeeper_engine::kinds::ServiceAccount;
use sakeeper_engine::model::{AccountInput, Inputs, Trimmed};
use sakeeper_engine::objects::Snapshot;
use sakeeper_sandbox::PolicyError;
use std::sync::Arc;

pub struct LongAnnotations {
    pub client: Client,
    pub accounts: Arc<Store<ServiceAccount>>,
}

impl LongAnnotations {
    pub(super) async fn that_are_read(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs,
    ) -> Result<Option<Snapshot>, PolicyError> {
        if inputs.accounts == AccountInput::Unread {
            return Ok(None);
        }
        self.add_to(snapshot, |_, key| inputs.account_annotations.has(key)).await
    }

    /// An answer becomes a failure if an annotation that it sets cannot be read.
    pub(super) async fn that_are_set(
        &self,
        snapshot: &Snapshot,
        answers: &mut [Option<Arc<Answer>>],
    ) -> Option<Snapshot> {
        let mut fuller = None;
        for answer in answers.iter_mut().flatten() {
            let is_set = |account: &str, key: &str| answer.sets_annotation(account, key);
            match self.add_to(fuller.as_ref().unwrap_or(snapshot), is_set).await {
                Ok(read) => fuller = read.or(fuller),
                Err(error) => *answer = Answer::without_a_call(answer.input.clone(), Err(error)),
            }
        }
        fuller
    }

    /// `is_needed` takes an account's name and a key.
    async fn add_to(
        &self,
        snapshot: &Snapshot,
        is_needed: impl Fn(&str, &str) -> bool,
    ) -> Result<Option<Snapshot>, PolicyError> {
        let lacks_one = |account: &Arc<ServiceAccount>| {
            account.left_out.iter().any(|key| is_needed(&account.meta.name, key))
        };
        let cached = snapshot.all::<ServiceAccount>();
        if !cached.iter().any(lacks_one) {
            return Ok(None);
        }
        let mut accounts = Vec::new();
        for account in cached {
            if lacks_one(account) {
                // Its future is large, and seldom needed.
                accounts.extend(Box::pin(self.read(snapshot.name(), &account.meta.name)).await?);
            } else {
                accounts.push(account.clone());
            }
        }
        Ok(Some(snapshot.clone().with(accounts)))
    }

    /// `None` if it is gone.
    async fn read(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<ServiceAccount>>, PolicyError> {
        let resource = api_resource(&ServiceAccount::KIND);
        let api = self.client.trimmed::<ServiceAccount>(&resource, Some(namespace));
        let wire = api.get(name).await.map_err(|error| PolicyError::NoInput(error.to_string()))?;
        let account = wire.and_then(ServiceAccount::trim).map(Arc::new);
        if let Some(account) = &account {
            self.accounts.replace_same_version(namespace, account.clone());
        }
        Ok(account)
    }
}
