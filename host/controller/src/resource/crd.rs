//! The CustomResourceDefinition of ServiceAccountPolicy.

use super::policy::ServiceAccountPolicy;
use crate::cluster::{ApiError, Client};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

/// Raise it with each change to the definition, or [`upgrade`] will not install that change.
const REVISION: u64 = 5;
const REVISION_ANNOTATION: &str = "sakeeper.dev/revision";

pub fn definition() -> CustomResourceDefinition {
    let mut crd = ServiceAccountPolicy::crd();
    crd.annotations_mut().insert(REVISION_ANNOTATION.to_owned(), REVISION.to_string());
    crd.spec.names.list_kind = Some(format!("{}List", crd.spec.names.kind));
    crd
}

/// What `sakeeper crd` prints, and what the chart has in `crds/`.
pub fn yaml() -> String {
    // It takes no input, so the test below shows that this cannot fail.
    serde_saphyr::to_string(&definition()).unwrap_or_default()
}

/// Replaces an older definition in the cluster, and never a newer one.
pub async fn upgrade(client: &Client) -> Result<(), ApiError> {
    let api = client.api::<CustomResourceDefinition>();
    let name = ServiceAccountPolicy::crd_name();
    let Some(installed) = ApiError::unless_gone(api.get(name).await)? else { return Ok(()) };
    if revision_of(&installed) >= REVISION {
        return Ok(());
    }
    let ours = definition();
    let patch = Patch::Merge(json!({"metadata": ours.metadata, "spec": ours.spec}));
    api.patch(name, &PatchParams::default(), &patch).await?;
    tracing::info!("brought the CRD up to date");
    Ok(())
}

/// The oldest definition has no annotation.
fn revision_of(crd: &CustomResourceDefinition) -> u64 {
    let annotation = crd.annotations().get(REVISION_ANNOTATION);
    annotation.and_then(|text| text.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_of_the_resource_is_generated() {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
        let path = format!("{chart}/crds/serviceaccountpolicies.yaml");
        let generated = yaml();
        let read_back: CustomResourceDefinition = serde_saphyr::from_str(&generated).unwrap();
        assert_eq!(read_back, definition());
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let published = std::fs::read_to_string(&path).unwrap();
        assert!(published == generated, "raise REVISION, and run `make generate`");
    }
}
