//! Asks the API server which kind a resource is.
//!
//! kube's discovery is not used, because it lists every group to find one.

use super::client::Client;
use super::error::{ApiError, Failure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource, APIResourceList};
use parking_lot::Mutex;
use sakeeper_engine::model::ResourceName;
use sakeeper_engine::objects::Kind;
use serde::de::DeserializeOwned;

const NEEDED_VERBS: [&str; 6] = ["get", "list", "watch", "create", "patch", "delete"];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unserved {
    #[error(
        "the cluster has no resource {0}; install its CustomResourceDefinition, or spell it as \
         `kubectl api-resources -o name` does"
    )]
    Missing(ResourceName),
    #[error(
        "{0} is refused, because it is cluster-scoped; only namespaced resources can be granted"
    )]
    ClusterScoped(ResourceName),
    #[error("{0} is refused, because it is not stored, and so cannot be watched and written")]
    NotStored(ResourceName),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// The kind in the most preferred version that has it.
pub async fn discover(client: &Client, resource: &ResourceName) -> Result<&'static Kind, Unserved> {
    for version in versions_of(client, &resource.group).await? {
        let path = match resource.group.as_str() {
            "" => format!("/api/{version}"),
            group => format!("/apis/{group}/{version}"),
        };
        let Some(list) = get::<APIResourceList>(client, &path).await? else { continue };
        let Some(found) = list.resources.iter().find(|found| found.name == resource.plural) else {
            continue;
        };
        if !found.namespaced {
            return Err(Unserved::ClusterScoped(resource.clone()));
        }
        if !NEEDED_VERBS.iter().all(|verb| found.verbs.iter().any(|served| served == verb)) {
            return Err(Unserved::NotStored(resource.clone()));
        }
        return Ok(interned(found, &resource.group, &version));
    }
    Err(Unserved::Missing(resource.clone()))
}

/// The preferred one is first.
async fn versions_of(client: &Client, group: &str) -> Result<Vec<String>, ApiError> {
    if group.is_empty() {
        return Ok(vec!["v1".to_owned()]);
    }
    let found = get::<APIGroup>(client, &format!("/apis/{group}")).await?.unwrap_or_default();
    let all = found.preferred_version.into_iter().chain(found.versions);
    Ok(all.map(|listed| listed.version).collect())
}

async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>, ApiError> {
    let request = http::Request::get(path).body(Vec::new());
    let request =
        request.map_err(|why| ApiError::new("get", path, Failure::invalid_request(why)))?;
    ApiError::unless_gone(client.kube().request(request).await)
}

/// Every cached object points to its kind, so each that is ever seen is kept for good.
fn interned(found: &APIResource, group: &str, version: &str) -> &'static Kind {
    static SEEN: Mutex<Vec<&'static Kind>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock();
    let spelling = [found.kind.as_str(), found.name.as_str(), group, version];
    let is_it = |kind: &&&Kind| [kind.name, kind.plural, kind.group, kind.version] == spelling;
    if let Some(kind) = seen.iter().find(is_it) {
        return kind;
    }
    let kind = Box::leak(Box::new(Kind {
        name: found.kind.clone().leak(),
        group: group.to_owned().leak(),
        version: version.to_owned().leak(),
        plural: found.name.clone().leak(),
        is_confidential: false,
    }));
    seen.push(kind);
    kind
}
