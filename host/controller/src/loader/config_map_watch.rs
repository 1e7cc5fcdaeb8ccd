//! Notices that a module's ConfigMap has been edited.

use crate::cluster::{ApiError, Client, Cluster, Failure, WatchTarget, Watches};
use k8s_openapi::api::core::v1::ConfigMap;
use sakeeper_engine::document::ModuleRef;
use sakeeper_engine::model::{Meta, Metadata, Trimmed, printable};
use serde::Deserialize;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const WATCH_PERIOD: Duration = Duration::from_secs(300);
/// Without the right to watch, and after an error.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

pub struct ConfigMapWatch {
    client: Client,
    namespace: String,
    name: String,
    /// The resourceVersion. `None`: there is no such ConfigMap, or it could not be read.
    seen_version: Option<u64>,
    may_watch: bool,
}

impl ConfigMapWatch {
    /// Call it before loading the module, so that no edit falls between the two. `None` if the
    /// module is not in a ConfigMap.
    pub async fn start(module: &ModuleRef, cluster: &Cluster) -> Option<Self> {
        let ModuleRef::ConfigMap { namespace, name, .. } = module else { return None };
        let mut watch = Self {
            client: cluster.client().await.ok()?.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
            seen_version: None,
            may_watch: true,
        };
        watch.seen_version = watch.read_version().await.ok().flatten();
        Some(watch)
    }

    /// Returns once the ConfigMap differs from when this last returned.
    pub async fn changed(&mut self) {
        loop {
            let result =
                if self.may_watch { self.watch_version().await } else { self.read_version().await };
            match result {
                Ok(version) if version != self.seen_version => {
                    self.seen_version = version;
                    return;
                }
                Err(ApiError { failure: Failure::Forbidden(_), .. }) if self.may_watch => {
                    let target = printable(&self.target().to_string());
                    tracing::info!(
                        "without list and watch on {target}, reading it every {POLL_INTERVAL:?}"
                    );
                    self.may_watch = false;
                }
                _ => sleep(POLL_INTERVAL).await,
            }
        }
    }

    fn target(&self) -> WatchTarget {
        WatchTarget::named::<ConfigMap>(Some(&self.namespace), &self.name)
    }

    /// Returns when the version is a new one, or the watch is down.
    async fn watch_version(&self) -> Result<Option<u64>, ApiError> {
        let watches = Watches::new(self.client.clone(), Some(WATCH_PERIOD));
        let store = watches.start::<CachedConfigMap>(vec![self.target()]).await?;
        let mut changes = store.changes();
        let version = || store.only().map(|config_map| config_map.meta.version);
        while version() == self.seen_version {
            let _ = timeout(POLL_INTERVAL, changes.changed()).await;
            // A watch that loses its rights later does not fail, but only goes stale.
            if !watches.stale().is_empty() {
                break;
            }
        }
        Ok(version())
    }

    async fn read_version(&self) -> Result<Option<u64>, ApiError> {
        let api = self.client.api_in::<ConfigMap>(&self.namespace);
        let config_map = ApiError::unless_gone(api.get(&self.name).await)?;
        let version = config_map.and_then(|config_map| config_map.metadata.resource_version);
        Ok(version.and_then(|version| version.parse().ok()))
    }
}

/// Only the metadata, so that the module's bytes do not stay in the cache.
struct CachedConfigMap {
    meta: Meta,
}

#[derive(Clone, Deserialize)]
struct ConfigMapWire {
    metadata: Metadata,
}

impl Trimmed for CachedConfigMap {
    type Wire = ConfigMapWire;

    fn metadata(wire: &ConfigMapWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(mut wire: ConfigMapWire) -> Option<Self> {
        Some(Self { meta: wire.metadata.take_meta() })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
