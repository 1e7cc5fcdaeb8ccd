//! Gives `sakeeper-modules` the cluster's ConfigMaps.

use crate::cluster::{ApiError, Client};
use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, PostParams};
use sakeeper_modules::ConfigMaps;

impl ConfigMaps for Client {
    async fn get(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        let api = self.api_in::<ConfigMap>(namespace);
        Ok(ApiError::unless_gone(api.get(name).await)?)
    }

    async fn create(&self, namespace: &str, config_map: &ConfigMap) -> Result<()> {
        let api = self.api_in::<ConfigMap>(namespace);
        api.create(&PostParams::default(), config_map).await.map_err(ApiError::from)?;
        Ok(())
    }

    async fn delete(&self, namespace: &str, name: &str) -> Result<()> {
        let api = self.api_in::<ConfigMap>(namespace);
        ApiError::unless_gone(api.delete(name, &DeleteParams::default()).await)?;
        Ok(())
    }

    async fn list_names(&self, namespace: &str, label_selector: &str) -> Result<Vec<String>> {
        let api = self.api_in::<ConfigMap>(namespace);
        let params = ListParams::default().labels(label_selector);
        let list = api.list(&params).await.map_err(ApiError::from)?;
        Ok(list.items.into_iter().filter_map(|config_map| config_map.metadata.name).collect())
    }
}
