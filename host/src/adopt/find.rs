//! Lists the objects that match the selector, which the API server evaluates.

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use sakeeper_controller::caches::api_resource;
use sakeeper_controller::cluster::{ApiError, Client};
use sakeeper_engine::kinds::{RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Grants, ObjectId};
use sakeeper_engine::objects::Kind;
use std::collections::{BTreeMap, BTreeSet};

/// The objects that match in one namespace.
pub type Matches = BTreeMap<ObjectId, LiveObject>;

pub struct LiveObject {
    pub resource: ApiResource,
    /// Without a Secret's data.
    pub object: DynamicObject,
}

/// By namespace. Of Secrets, only those with a granted name are read.
pub async fn find(
    client: &Client,
    grants: &Grants,
    selector: &str,
) -> Result<BTreeMap<String, Matches>, ApiError> {
    let mut search = Search { client, grants, selector, found: BTreeMap::new() };
    search.list(ServiceAccount::KIND, None).await?;
    if grants.has_bindings() {
        search.list(RoleBinding::KIND, None).await?;
    }
    let copies: BTreeSet<&str> = grants.secrets.iter().map(|grant| grant.copy.as_str()).collect();
    for name in copies {
        search.list(SecretCopy::KIND, Some(name)).await?;
    }
    Ok(search.found)
}

struct Search<'a> {
    client: &'a Client,
    grants: &'a Grants,
    selector: &'a str,
    found: BTreeMap<String, Matches>,
}

impl Search<'_> {
    async fn list(&mut self, kind: Kind, name: Option<&str>) -> Result<(), ApiError> {
        let resource = api_resource(&kind);
        let mut params = ListParams::default().labels(self.selector);
        if let Some(name) = name {
            params = params.fields(&format!("metadata.name={name}"));
        }
        for api in self.apis(&resource) {
            let listed = api.list(&params).await.map_err(|error| match name {
                Some(name) => ApiError::from(error).about(name),
                None => ApiError::from(error),
            })?;
            for mut object in listed {
                if let Some(fields) = object.data.as_object_mut() {
                    fields.remove("data");
                }
                let id = kind.id(&object.name_any());
                let matches = self.found.entry(object.namespace().unwrap_or_default()).or_default();
                matches.insert(id, LiveObject { resource: resource.clone(), object });
            }
        }
        Ok(())
    }

    /// One for each of `--namespaces`, or else one for the whole cluster.
    fn apis(&self, resource: &ApiResource) -> Vec<Api<DynamicObject>> {
        if self.grants.namespaces.is_empty() {
            return vec![Api::all_with(self.client.kube(), resource)];
        }
        let within =
            |namespace: &String| Api::namespaced_with(self.client.kube(), namespace, resource);
        self.grants.namespaces.iter().map(within).collect()
    }
}
