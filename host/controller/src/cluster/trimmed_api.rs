//! Calls whose replies are read straight into a trimmed type, for the writes of a reconcile.
//!
//! kube builds each request, and percent-encodes the name. Its `Api` is not used, because that
//! serializes the body itself and copies the reply.

use super::error::{ApiError, Failure};
use super::layers::{Next, collect};
use super::request_info::{ResourcePath, set_parameter};
use kube::Resource;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, Request, request};
use sakeeper_engine::model::{Meta, Trimmed};
use std::marker::PhantomData;

pub struct TrimmedApi<T> {
    service: Next<ApiError>,
    requests: Request,
    /// Query parameters for every write.
    parameters: Vec<(&'static str, &'static str)>,
    kind: PhantomData<fn() -> T>,
}

impl<T: Trimmed> TrimmedApi<T> {
    pub(super) fn new(
        service: Next<ApiError>,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Self {
        let requests = Request::new(DynamicObject::url_path(resource, namespace));
        Self { service, requests, parameters: Vec::new(), kind: PhantomData }
    }

    /// With one more query parameter on each write.
    pub fn with(&self, name: &'static str, value: &'static str) -> Self {
        let mut parameters = self.parameters.clone();
        parameters.push((name, value));
        let service = self.service.clone();
        Self { service, requests: self.requests.clone(), parameters, kind: PhantomData }
    }

    pub fn dry_run(&self) -> Self {
        self.with("dryRun", "All")
    }

    /// `None` if there is no such object.
    pub async fn get(&self, name: &str) -> Result<Option<T::Wire>, ApiError> {
        let request = self.requests.get(name, &GetParams::default());
        ApiError::unless_gone(self.send(name, request).await)
    }

    /// The name is only for messages.
    pub async fn create(&self, name: &str, body: String) -> Result<T::Wire, ApiError> {
        self.send(name, self.requests.create(&PostParams::default(), body.into_bytes())).await
    }

    /// A server-side apply, without force.
    pub async fn apply(&self, name: &str, body: String) -> Result<T::Wire, ApiError> {
        self.patch(name, Patch::Apply(()), body).await
    }

    pub async fn merge_patch(&self, name: &str, body: String) -> Result<T::Wire, ApiError> {
        self.patch(name, Patch::Merge(()), body).await
    }

    /// Only if it is the same object and still as it was read, because it may have changed hands.
    /// The reply may be a Status, which reads as a blank object.
    pub async fn delete(&self, object: &Meta) -> Result<T::Wire, ApiError> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: Some(object.uid.clone()),
            resource_version: Some(object.version.to_string()),
        });
        self.send(&object.name, self.requests.delete(&object.name, &params)).await
    }

    async fn patch(&self, name: &str, kind: Patch<()>, body: String) -> Result<T::Wire, ApiError> {
        let empty = self.requests.patch(name, &PatchParams::default(), &kind);
        self.send(name, empty.map(|request| request.map(|_| body.into_bytes()))).await
    }

    async fn send(
        &self,
        name: &str,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T::Wire, ApiError> {
        let failed = |verb, failure| {
            ApiError::at(verb, ResourcePath::parse(&self.requests.url_path), failure).about(name)
        };
        let mut request =
            request.map_err(|why| failed("ask for", Failure::invalid_request(why)))?;
        if matches!(*request.method(), http::Method::POST | http::Method::PATCH) {
            for (parameter, value) in &self.parameters {
                set_parameter(&mut request, parameter, value);
            }
        }
        let response = self.service.run(request.map(Into::into)).await;
        let body = response.map_err(|error| error.about(name))?.into_body();
        let reply = collect(body).await.map_err(|error| error.about(name))?;
        serde_json::from_slice(&reply).map_err(|why| failed("read", Failure::unreadable(why)))
    }
}
