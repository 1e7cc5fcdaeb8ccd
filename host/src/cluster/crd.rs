//! The definition of ServiceAccountPolicy.

use super::{ApiError, Client, Kind, Write};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

pub const CRD: &str = include_str!("../../deploy/chart/crds/serviceaccountpolicies.yaml");

/// Replaces an older definition, and never a newer one.
pub async fn upgrade(client: &Client) -> Result<(), ApiError> {
    let ours: Value = serde_saphyr::from_str(CRD).unwrap_or_default();
    let revision = |crd: &Value| {
        crd["metadata"]["annotations"]["sakeeper.dev/revision"].as_str()?.parse::<u64>().ok()
    };
    let name = ours["metadata"]["name"].as_str().unwrap_or_default();
    let target = Kind::of::<CustomResourceDefinition>().all().named(name);
    if client.get::<Value>(&target).await?.is_some_and(|live| revision(&live) < revision(&ours)) {
        let patch = json!({"metadata": ours["metadata"], "spec": ours["spec"]});
        client.write::<Value>(&target, Write::MergeKeys(&patch)).await?;
        tracing::info!("brought the CRD up to date");
    }
    Ok(())
}
