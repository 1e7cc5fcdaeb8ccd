//! kube's `Api`, for all that is off the hot path, under the client's deadline, pace and fence.

use super::{ApiError, Client, Failure, Kind, Target};
use crate::model::printable;
use http::{Request, Response};
use k8s_openapi::{NamespaceResourceScope, Resource};
use kube::{Api, client::Body};

impl Client {
    pub fn api_in<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource + kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.as_kube(Kind::of::<K>().within(namespace)), namespace)
    }

    pub fn api<K: Resource + kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.as_kube(Kind::of::<K>().all()))
    }

    fn as_kube(&self, collection: Target) -> kube::Client {
        let client = self.clone();
        let send = move |request: Request<Body>| {
            let (client, mut target) = (client.clone(), collection.clone());
            let name = request.uri().path().strip_prefix(&(target.collection_path() + "/"));
            target.name = name.map(str::to_owned);
            async move { client.read_body(&target, request).await.map(|b| Response::new(Body::from(b))) }
        };
        kube::Client::new(tower::service_fn(send), "")
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let ours =
            std::error::Error::source(&error).and_then(|cause| cause.downcast_ref().cloned());
        let unreadable = Failure::Unreadable(printable(&error.to_string()));
        ours.unwrap_or(Self::new("read", "an object", unreadable))
    }
}
