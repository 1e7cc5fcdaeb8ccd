use super::error::{ApiError, Failure};
use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// `Api::list`, except that an object which cannot be read is named in the log and left out.
pub async fn list_readable<K>(api: Api<K>, params: &ListParams) -> Result<Vec<K>, ApiError>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let request = Request::new(api.resource_url()).list(params);
    let request = request
        .map_err(|why| ApiError::new("list", K::plural(&()), Failure::invalid_request(why)))?;
    let list: ObjectList<Value> = api.into_client().request(request).await?;
    let mut objects = Vec::new();
    for item in &list.items {
        match K::deserialize(item) {
            Ok(object) => objects.push(object),
            Err(_) => tracing::warn!(
                "{} {} in namespace {} cannot be read, and is left out",
                K::kind(&()),
                item["metadata"]["name"],
                item["metadata"]["namespace"]
            ),
        }
    }
    Ok(objects)
}
