//! Notices that a module's ConfigMap has been edited.

use crate::cluster::{ApiError, Client, Cluster, Failure, Kind, Target, Watches};
use crate::document::ModuleRef;
use crate::model::Meta;
use crate::model::wire::{Metadata, Trimmed};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use std::time::Duration;

const WATCH_PERIOD: Duration = Duration::from_secs(300);
/// Without the right to watch.
const POLL: Duration = Duration::from_secs(10);

pub struct Edits {
    client: Client,
    target: Target,
    /// The resourceVersion. `None`: there is no such ConfigMap, or it could not be read.
    seen: Option<u64>,
    may_watch: bool,
}

struct Stamp(Meta);

#[derive(Deserialize)]
struct StampWire {
    metadata: Metadata,
}

impl Trimmed for Stamp {
    type Wire = StampWire;

    fn metadata(wire: &StampWire) -> &Metadata {
        &wire.metadata
    }

    fn trim(mut wire: StampWire) -> Option<Self> {
        Some(Self(wire.metadata.take_meta()))
    }

    fn meta(&self) -> &Meta {
        &self.0
    }
}

impl Edits {
    /// Call it before loading the module, so that no edit falls between the two.
    pub async fn of(module: &ModuleRef, cluster: &Cluster) -> Option<Self> {
        let ModuleRef::ConfigMap { namespace, name, .. } = module else { return None };
        let target = Kind::of::<ConfigMap>().within(namespace).named(name);
        let client = cluster.client().await.ok()?.clone();
        let mut edits = Self { client, target, seen: None, may_watch: true };
        edits.seen = edits.version().await.ok().flatten();
        Some(edits)
    }

    /// Returns once it differs from when this last returned.
    pub async fn next(&mut self) {
        loop {
            let now = if self.may_watch { self.watch().await } else { self.version().await };
            match now {
                Ok(version) if version != self.seen => return self.seen = version,
                Err(ApiError { failure: Failure::Forbidden(_), .. }) if self.may_watch => {
                    tracing::info!(
                        "without list and watch on {}, reading it every {POLL:?}",
                        self.target
                    );
                    self.may_watch = false;
                }
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    async fn watch(&self) -> Result<Option<u64>, ApiError> {
        let watches = Watches::new(self.client.clone(), Some(WATCH_PERIOD));
        let store = watches.start::<Stamp>(vec![self.target.clone().into()]).await?;
        let (version, mut changes) = (|| store.only().map(|it| it.0.version), store.changes());
        // A watch that loses its rights later only goes stale.
        while version() == self.seen {
            drop(tokio::time::timeout(POLL, changes.changed()).await);
            if !watches.stale().is_empty() {
                break;
            }
        }
        Ok(version())
    }

    async fn version(&self) -> Result<Option<u64>, ApiError> {
        let found: Option<StampWire> = self.client.get(&self.target).await?;
        Ok(found.map(|it| it.metadata.resource_version))
    }
}
