//! Reads policies straight from the API server, for callers that keep no watch.

use super::policy::ServiceAccountPolicy;
use crate::cluster::{ApiError, Client};
use anyhow::bail;
use kube::api::ListParams;

/// Reads a policy that has to exist.
pub async fn get(client: &Client, name: &str) -> anyhow::Result<ServiceAccountPolicy> {
    let api = client.api::<ServiceAccountPolicy>();
    if let Some(policy) = ApiError::unless_gone(api.get(name).await)? {
        return Ok(policy);
    }
    let others = list(client).await.unwrap_or_default();
    let names: Vec<&str> = others.iter().map(ServiceAccountPolicy::name).collect();
    let fix = if names.is_empty() {
        format!("create it with `sakeeper policy push FILE --name {name}`")
    } else {
        format!("the cluster has {}", names.join(", "))
    };
    bail!("there is no ServiceAccountPolicy {name:?}; {fix}")
}

/// Empty also if the CRD is not installed.
pub async fn list(client: &Client) -> anyhow::Result<Vec<ServiceAccountPolicy>> {
    let api = client.api::<ServiceAccountPolicy>();
    let list = ApiError::unless_gone(api.list(&ListParams::default()).await)?;
    Ok(list.map(|list| list.items).unwrap_or_default())
}
