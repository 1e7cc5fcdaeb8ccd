//! Sends the changes that write an object's body, and learns what the server makes of each body.
//!
//! Say a NetworkPolicy of ours has a body that we have not seen before, as after a restart or a
//! tenant's edit. The update is first sent as a dry run. If that would change nothing, the body is
//! just the server's spelling of ours, and is remembered as that. Otherwise the update is sent.

use crate::caches::Written;
use crate::caches::kind_cache::Watched;
use crate::caches::writer::{api_resource, at_version, create};
use crate::cluster::{ApiError, Client, Failure, Store, TrimmedApi};
use kube::core::ApiResource;
use sakeeper_engine::kinds::Object;
use sakeeper_engine::kinds::object::ObjectWire;
use sakeeper_engine::model::{Meta, WantedManifest};
use sakeeper_engine::objects::{Action, BodyWrite, Change, WatchedKind};
use serde_json::{Value, json};

/// For one object.
pub(super) struct BodyWriter<'a> {
    pub store: &'a Store<Object>,
    kind: &'a WatchedKind,
    namespace: &'a str,
    name: &'a str,
    is_confined_by_name: bool,
    /// In the manifest's API version.
    api: TrimmedApi<Object>,
    /// In the version that is watched, if that is another. Only that may go into the cache.
    watched_api: Option<TrimmedApi<Object>>,
}

impl<'a> BodyWriter<'a> {
    pub fn new(
        client: &Client,
        kind: &'a WatchedKind,
        watched: &'a Watched<Object>,
        namespace: &'a str,
        name: &'a str,
        api_version: &str,
    ) -> Self {
        let as_watched = api_resource(kind.kind);
        let mut watched_api = None;
        if as_watched.api_version != api_version {
            watched_api = Some(client.trimmed(&as_watched, Some(namespace)));
        }
        let as_written = ApiResource { api_version: api_version.to_owned(), ..as_watched };
        // Otherwise the server would drop a misspelt field in silence.
        let api = client.trimmed(&as_written, Some(namespace)).with("fieldValidation", "Strict");
        let is_confined_by_name = watched.scope.name.is_some();
        Self { store: &watched.store, kind, namespace, name, is_confined_by_name, api, watched_api }
    }

    pub async fn write(&self, change: &Change, write: &BodyWrite) -> Result<Written, ApiError> {
        let result = match &change.action {
            Action::Create(envelope) => self.create(envelope, write).await,
            Action::Update(meta, envelope) => self.update(change, meta, envelope, write).await,
            Action::Delete(_) => return Ok(Written::Needless),
        };
        match result {
            Err(error) if error.is_lost_race() => self.refresh(change).await,
            other => other,
        }
    }

    /// Asks the server whether the manifest is valid, and writes nothing.
    pub async fn dry_run(&self, object: &WantedManifest) -> Result<(), ApiError> {
        let metadata = json!({
            "name": object.name,
            "labels": object.metadata.labels,
            "annotations": object.metadata.annotations,
        });
        let envelope =
            json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": metadata});
        let write =
            BodyWrite { api_version: object.api_version.clone(), body: object.body.clone() };
        let body = write.to_create(&envelope);
        let api = self.api.dry_run();
        match create(&api, self.name, &body, self.is_confined_by_name, Value::to_string).await {
            // A POST is validated before its name is found to be taken, but an apply is not.
            Err(error) if error.is_lost_race() && self.is_confined_by_name => {
                self.dry_run_as_update(&write).await
            }
            result => result.map(drop),
        }
    }

    async fn dry_run_as_update(&self, write: &BodyWrite) -> Result<(), ApiError> {
        let is_ours = self.store.get(self.namespace, self.name).is_some();
        if !is_ours {
            return Ok(());
        }
        let Some(live) = self.api.get(self.name).await? else { return Ok(()) };
        let patch = write.to_patch(&json!({}), &live.fields());
        match self.api.dry_run().merge_patch(self.name, patch.to_string()).await {
            // Neither is a fault of the manifest.
            Err(ApiError { failure: Failure::Immutable(_) | Failure::NotFound(_), .. }) => Ok(()),
            result => result.map(drop),
        }
    }

    async fn create(&self, envelope: &Value, write: &BodyWrite) -> Result<Written, ApiError> {
        let body = write.to_create(envelope);
        let reply =
            create(&self.api, self.name, &body, self.is_confined_by_name, Value::to_string).await?;
        self.cache_and_remember_form(reply, write).await?;
        Ok(Written::Yes)
    }

    async fn update(
        &self,
        change: &Change,
        meta: &Meta,
        envelope: &Value,
        write: &BodyWrite,
    ) -> Result<Written, ApiError> {
        // The cache has only a digest of the body, and the patch has to name what others added.
        let live = match self.api.get(self.name).await? {
            Some(live) if live.metadata.resource_version == meta.version => live,
            None if self.watched_api.is_some() => {
                return self.missing_in_this_version(change).await;
            }
            _ => return self.refresh(change).await,
        };
        let patch = at_version(&write.to_patch(envelope, &live.fields()), meta.version).to_string();
        if change.needs_a_dry_run() {
            let is_as_wanted = match self.api.dry_run().merge_patch(self.name, patch.clone()).await
            {
                Ok(tried) => tried.body() == live.body(),
                // Some kinds get fields as they are created that can never be taken out again.
                Err(error) if error.is_invalid() && !self.kind.kind.can_be_made_again() => {
                    change.is_only_a_check()
                }
                Err(error) if error.is_invalid() => false,
                Err(error) => return Err(error),
            };
            if is_as_wanted {
                self.cache_and_remember_form(live, write).await?;
                return Ok(Written::Outdated);
            }
        }
        match self.api.merge_patch(self.name, patch).await {
            Ok(reply) => self.cache_and_remember_form(reply, write).await?,
            // The next plan creates it again.
            Err(ApiError { failure: Failure::Immutable(_), .. })
                if self.may_replace(change, meta) =>
            {
                self.api.delete(meta).await?;
                self.refresh(change).await?;
            }
            Err(error) if error.is_not_found() => return self.refresh(change).await,
            Err(error) => return Err(error),
        }
        Ok(Written::Yes)
    }

    fn may_replace(&self, change: &Change, object: &Meta) -> bool {
        self.kind.kind.can_be_made_again() && !object.terminating && !change.is_only_kept
    }

    /// Either the object is gone, or the manifest's API version is not served.
    async fn missing_in_this_version(&self, change: &Change) -> Result<Written, ApiError> {
        self.refresh(change).await?;
        if self.store.get(self.namespace, self.name).is_none() {
            return Ok(Written::Outdated);
        }
        let why = "the cluster does not serve the manifest's apiVersion".to_owned();
        Err(ApiError::new("write", &change.object, Failure::NotFound(why)))
    }

    /// Caches the object, and remembers its body as the server's spelling of `write`'s.
    async fn cache_and_remember_form(
        &self,
        object: ObjectWire,
        write: &BodyWrite,
    ) -> Result<(), ApiError> {
        let version = object.metadata.resource_version;
        let as_watched = match &self.watched_api {
            Some(api) => api.get(self.name).await?,
            None => Some(object),
        };
        let Some(as_watched) = as_watched else { return Ok(()) };
        if as_watched.metadata.resource_version == version {
            self.kind.stored_forms.add(write.body.digest(), as_watched.body().digest());
        }
        self.store.learn(as_watched);
        Ok(())
    }

    /// Files the object as it is now, for the next plan.
    async fn refresh(&self, change: &Change) -> Result<Written, ApiError> {
        let api = self.watched_api.as_ref().unwrap_or(&self.api);
        match (api.get(self.name).await?, &change.action) {
            (Some(object), _) => self.store.learn(object),
            (None, Action::Update(meta, _)) => self.store.forget(self.namespace, meta),
            (None, _) => {}
        }
        Ok(Written::Outdated)
    }
}
