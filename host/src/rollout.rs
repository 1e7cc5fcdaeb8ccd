//! Whether a policy's status can be judged yet.
//!
//! A change of the chart's grants leaves every generation as it was. So after `helm upgrade` a status
//! is the old leader's until it shows the grants in the Deployment, and is `Reconciling` no more.

use crate::controllers_grants::boundary_of;
use crate::rendered_chart::grants_of;
use crate::rights::is_forbidden;
use k8s_openapi::api::apps::v1::Deployment;
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_controller::resource::ServiceAccountPolicy;
use sakeeper_controller::set_grants;
use sakeeper_engine::model::Grants;
use serde_json::json;

/// False if there is no Deployment, or the user may not read it.
pub async fn lacks_deployed_grants(
    client: &Client,
    resource: &ServiceAccountPolicy,
) -> anyhow::Result<bool> {
    let status = resource.status();
    let Some(lease) = &status.lease else { return Ok(false) };
    let Some(mut grants) = deployed_grants(client, lease).await? else { return Ok(false) };
    let boundary = boundary_of(resource);
    if let Some(boundary) = &boundary {
        grants.narrow_to(boundary, |_| None);
        // Which of these are inside a boundary depends on their labels.
        grants.namespaces.clone_from(&status.namespaces);
    }
    if boundary.is_some() || grants.protected_namespaces.is_none() {
        grants.protected_namespaces.clone_from(&status.protected_namespaces);
    }
    let mut expected = status.clone();
    set_grants(&mut expected, &grants, true);
    Ok(expected != status)
}

/// The chart gives its Deployment and its Lease the same name.
async fn deployed_grants(client: &Client, lease: &str) -> anyhow::Result<Option<Grants>> {
    let (namespace, name) = lease.split_once('/').unwrap_or_default();
    let api = client.api_in::<Deployment>(namespace);
    match ApiError::unless_gone(api.get(name).await) {
        Ok(Some(deployment)) => grants_of(&json!(deployment)).map_err(anyhow::Error::msg),
        Ok(None) => Ok(None),
        Err(error) if is_forbidden(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
