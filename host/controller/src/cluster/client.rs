//! The handle through which every API call goes.

use super::connection::Connection;
use super::credentials::Credentials;
use super::error::ApiError;
use super::fence::Fence;
use super::layers::{self, Next, Request, Response, collect};
use super::repair::read_repairing;
use super::trimmed_api::TrimmedApi;
use crate::metrics::Metrics;
use crate::rate_limit::TokenBucket;
use anyhow::anyhow;
use futures::{StreamExt, stream};
use kube::core::{ApiResource, NamespaceResourceScope};
use kube::{Api, Resource};
use sakeeper_engine::document::yaml::{check_maps, count_maps_in_json};
use sakeeper_engine::model::{Trimmed, with_causes};
use std::sync::Arc;
use std::time::Duration;

/// API calls with a deadline each. Clones share connections and the rate limit.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    unfenced: Next<ApiError>,
    /// The same layers, with this client's fence on each request.
    service: Next<ApiError>,
}

impl Client {
    pub(super) fn new(
        config: kube::Config,
        credentials: Arc<Credentials>,
        metrics: Arc<Metrics>,
        timeout: Duration,
        rate_limit: Option<TokenBucket>,
    ) -> anyhow::Result<Self> {
        let connection = Connection::new(config)
            .map_err(|error| anyhow!("cannot use the kubeconfig: {}", with_causes(&error)))?;
        let connection = Arc::new(connection);
        let service = layers::stack(connection.clone(), credentials, metrics, timeout, rate_limit);
        Ok(Self { connection, unfenced: service.clone(), service })
    }

    /// A client whose writes fail once the fence has lapsed.
    pub fn fenced(&self, fence: Option<Fence>) -> Self {
        let unfenced = self.unfenced.clone();
        let service = Next::new(move |mut request: Request| {
            if let Some(fence) = &fence {
                request.extensions_mut().insert(fence.clone());
            }
            unfenced.run(request)
        });
        Self { service, ..self.clone() }
    }

    /// The kubeconfig, as loaded.
    pub fn config(&self) -> &kube::Config {
        &self.connection.config
    }

    /// Its errors hold an [`ApiError`], which `From` recovers, and are never `kube::Error::Api`.
    /// So use [`ApiError::unless_gone`] in place of kube's `get_opt` and `entry`. It cannot watch.
    pub fn kube(&self) -> kube::Client {
        let service = self.service();
        let repairing = Next::new(move |request| send_and_repair(service.clone(), request));
        repairing.into_kube(&self.config().default_namespace)
    }

    /// For a kind that has no namespace, or across all namespaces. Errors are as for [`Self::kube`].
    pub fn api<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.kube())
    }

    pub fn api_in<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.kube(), namespace)
    }

    pub fn trimmed<T: Trimmed>(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> TrimmedApi<T> {
        TrimmedApi::new(self.service(), resource, namespace)
    }

    pub(super) fn service(&self) -> Next<ApiError> {
        self.service.clone()
    }
}

/// kube's types read every field, so they would fail on what [`read_repairing`] takes out.
async fn send_and_repair(
    service: Next<ApiError>,
    request: Request,
) -> Result<Response<ApiError>, ApiError> {
    let is_write = request.method() != http::Method::GET;
    let (head, body) = service.run(request).await?.into_parts();
    let mut body = collect(body).await?;
    // The reply to a status write has the whole policy, which may be one that is refused as too large.
    let is_too_large = is_write && check_maps(count_maps_in_json(&body)).is_err();
    if !is_too_large && let Ok(json) = read_repairing(&body) {
        body = json.to_string().into();
    }
    Ok(Response::from_parts(head, stream::iter([Ok(body)]).boxed()))
}
