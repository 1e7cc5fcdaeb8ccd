//! All that this crate needs of a cluster.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;

/// How many bytes a ConfigMap holds.
pub const CONFIG_MAP_LIMIT: usize = 1 << 20;
/// On every ConfigMap in which sakeeper has put a module.
pub const MODULE_LABEL: &str = "sakeeper.dev/module";

pub trait ConfigMaps {
    /// `None` if there is no such ConfigMap.
    fn get(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl Future<Output = Result<Option<ConfigMap>>> + Send;

    fn create(
        &self,
        namespace: &str,
        config_map: &ConfigMap,
    ) -> impl Future<Output = Result<()>> + Send;

    /// It is no error if the ConfigMap is gone already.
    fn delete(&self, namespace: &str, name: &str) -> impl Future<Output = Result<()>> + Send;

    fn list_names(
        &self,
        namespace: &str,
        label_selector: &str,
    ) -> impl Future<Output = Result<Vec<String>>> + Send;
}
