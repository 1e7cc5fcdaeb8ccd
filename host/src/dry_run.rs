//! Asks the API server what it would make of an object. Nothing here is stored.
//!
//! The server adds defaults and rewrites values, so only it can say whether a wanted body differs
//! from a live one. A quota that has `cpu: "1"` needs no change to have `cpu: 1000m`.

use kube::core::ApiResource;
use sakeeper_controller::caches::api_resource;
use sakeeper_controller::cluster::{ApiError, Client, TrimmedApi};
use sakeeper_engine::kinds::Object;
use sakeeper_engine::objects::{BodyWrite, Edit, Kind, body_edits};
use serde_json::json;

/// For one object and the body that it should have.
pub struct DryRun<'a> {
    api: TrimmedApi<Object>,
    kind: &'a Kind,
    name: &'a str,
    write: &'a BodyWrite,
}

impl<'a> DryRun<'a> {
    pub fn new(
        client: &Client,
        kind: &'a Kind,
        namespace: &str,
        name: &'a str,
        write: &'a BodyWrite,
    ) -> Self {
        let resource = ApiResource { api_version: write.api_version.clone(), ..api_resource(kind) };
        // Otherwise the server would drop a misspelt field in silence.
        let api = client.trimmed(&resource, Some(namespace)).with("fieldValidation", "Strict");
        Self { api: api.dry_run(), kind, name, write }
    }

    /// It is sent without our record, which admission may let only the controller write.
    pub async fn create(&self) -> Result<(), ApiError> {
        let envelope = json!({
            "apiVersion": self.write.api_version,
            "kind": self.kind.name,
            "metadata": {"name": self.name},
        });
        self.api.create(self.name, self.write.to_create(&envelope).to_string()).await?;
        Ok(())
    }

    /// What would change in the live object's body. `None` if there is no such object.
    pub async fn update(&self) -> Result<Option<Vec<Edit>>, ApiError> {
        let Some(live) = self.api.get(self.name).await? else { return Ok(None) };
        let patch = self.write.to_patch(&json!({}), &live.fields());
        let tried = self.api.merge_patch(self.name, patch.to_string()).await?;
        Ok(Some(body_edits(Some(&live.body()), &tried.body())))
    }
}
