//! Sends changes to the API server, and logs and counts them.

use crate::caches::{Caches, Written};
use crate::cluster::{ApiError, Client};
use crate::metrics::Metrics;
use sakeeper_engine::model::printable;
use sakeeper_engine::objects::{AccessChange, Change};
use std::sync::Arc;

/// Carries out a change, and puts the result in the caches. Tests have an API server in memory.
pub trait Write: Send + Sync + 'static {
    fn write(
        &self,
        namespace: &str,
        change: &Change,
    ) -> impl Future<Output = Result<Written, ApiError>> + Send;
}

pub struct ApiWriter {
    pub client: Client,
    pub caches: Arc<Caches>,
    pub metrics: Arc<Metrics>,
}

impl Write for ApiWriter {
    async fn write(&self, namespace: &str, change: &Change) -> Result<Written, ApiError> {
        let kind = change.object.kind;
        let written = self.caches.write(&self.client, namespace, change).await?;
        if matches!(written, Written::Yes) {
            self.metrics.changes.get_or_create(&[("kind", kind), ("action", change.verb())]).inc();
            match change.policies.join(",").as_str() {
                "" => tracing::info!(%namespace, "{change}"),
                policies => tracing::info!(%namespace, policies, "{change}"),
            }
            for access in &change.access {
                log_access(namespace, &change.object.name, access);
            }
        }
        Ok(written)
    }
}

/// One line that an auditor can search for.
fn log_access(namespace: &str, binding: &str, access: &AccessChange) {
    tracing::info!(
        %namespace,
        subject = printable(&access.subject.to_string()),
        role = printable(&access.role.to_string()),
        binding = printable(binding),
        policy = access.policies.join(","),
        reason = access.reason,
        "access {}",
        if access.is_grant { "granted" } else { "revoked" }
    );
}
