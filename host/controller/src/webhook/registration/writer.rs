//! Writes the webhook configurations and the certificate's Secret.

use crate::cluster::{ApiError, Client, Store, Whole};
use crate::conflict_backoff::ConflictBackoff;
use crate::webhook::merge;
use crate::webhook::tls::Identity;
use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::{Api, Patch, PatchParams, PostParams};
use sakeeper_engine::model::{Meta, hash};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::fmt::Debug;

pub struct Writer<'a> {
    pub client: &'a Client,
    pub backoff: &'a ConflictBackoff,
}

impl Writer<'_> {
    /// Gives the configuration of kind `K` our webhooks, unless its cached copy has them already.
    pub async fn ensure_configuration<K>(
        &self,
        name: &str,
        store: &Store<Whole<Value>>,
        webhooks: &Value,
    ) -> Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let cached = store.only();
        let stored = match &cached {
            Some(cached) => &cached.object,
            None => &Value::Null,
        };
        let patch = merge::patch_for(stored, webhooks);
        if !would_change(stored, &patch) {
            return Ok(());
        }
        let api = self.client.api::<K>();
        let existing = cached.as_ref().map(|cached| &cached.meta);
        if let Some(written) = self.write(&api, name, existing, patch, hash(webhooks)).await? {
            store.learn_object(json!(written));
        }
        Ok(())
    }

    /// Writes new certificates if ours are missing, damaged or due, and starts presenting them.
    pub async fn renew_certificate(&self, identity: &Identity) -> Result<()> {
        let Some(secret) = identity.secret() else { return Ok(()) };
        // Taken first, so that the write fails if the Secret changes while the keys are being made.
        let cached = secret.store.only();
        let Some(data) = secret.renewal()? else { return Ok(()) };
        // Repairs count as the same write again, and so are slowed. A renewal that is due is not.
        let intent = if secret.is_due() { fastrand::u64(..) } else { 0 };
        let api = self.client.api_in::<Secret>(&secret.namespace);
        let existing = cached.as_ref().map(|cached| &cached.meta);
        let patch = json!({"data": data});
        if let Some(written) = self.write(&api, &secret.name, existing, patch, intent).await? {
            secret.store.learn_object(written);
        }
        identity.reload()
    }

    /// Patches the object, since that is the right that the chart grants, or creates it from the
    /// patch. `None` if the write has to wait because someone keeps undoing it.
    async fn write<K>(
        &self,
        api: &Api<K>,
        name: &str,
        existing: Option<&Meta>,
        mut patch: Value,
        intent: u64,
    ) -> Result<Option<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let description = format!("{} {name:?}", K::plural(&()));
        if self.backoff.pause_and_warn(&description, intent).is_some() {
            return Ok(None);
        }
        let written = match existing {
            Some(meta) => {
                patch["metadata"]["resourceVersion"] = meta.version.to_string().into();
                api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await
            }
            None => {
                let mut object = json!({"metadata": {"name": name}});
                json_patch::merge(&mut object, &patch);
                let object: K = serde_json::from_value(object)?;
                api.create(&PostParams::default(), &object).await
            }
        };
        let written = written.map_err(ApiError::from)?;
        self.backoff.wrote(&description, intent);
        tracing::info!("wrote {description}");
        Ok(Some(written))
    }
}

fn would_change(stored: &Value, merge_patch: &Value) -> bool {
    let mut patched = stored.clone();
    json_patch::merge(&mut patched, merge_patch);
    patched != *stored
}
