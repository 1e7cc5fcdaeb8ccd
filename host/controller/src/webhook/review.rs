//! AdmissionReviews over HTTP.

use crate::cluster::read_repairing;
use crate::http::{Reply, reply, text};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use sakeeper_engine::document::yaml::count_maps_in_json;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// An update holds two objects, each of which etcd limits to 1.5 MiB.
const LARGEST_BODY: usize = 4 << 20;
/// A review with more would take too much memory to parse. Its object is left to the controller.
const MOST_MAPS: usize = 10_000;
const MOST_VALUES: usize = 100_000;
const SLOWEST_BODY: Duration = Duration::from_secs(2);

pub type Request = AdmissionRequest<DynamicObject>;

pub enum Answer {
    Allow,
    Amend(json_patch::Patch),
    Warn(String),
    Deny(String),
}

/// Reads a review, or gives the reply for one that cannot be read.
pub async fn read(body: Incoming) -> Result<Request, Box<Reply>> {
    let bytes = read_body(body).await?;
    if let Some(request) = request_in(&bytes) {
        return Ok(request);
    }
    match serde_json::from_str::<OnlyRequest>(&String::from_utf8_lossy(&bytes)) {
        Ok(review) => Err(Box::new(allow_unreadable(&review.request.uid))),
        Err(_) => Err(refusal(StatusCode::BAD_REQUEST, "the body is not an AdmissionReview")),
    }
}

#[derive(Deserialize)]
struct OnlyRequest {
    request: OnlyUid,
}

#[derive(Deserialize)]
struct OnlyUid {
    uid: String,
}

async fn read_body(body: Incoming) -> Result<Bytes, Box<Reply>> {
    let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB");
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let collected = Limited::new(body, LARGEST_BODY).collect();
    match tokio::time::timeout(SLOWEST_BODY, collected).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(refusal(StatusCode::BAD_REQUEST, "the body was cut short")),
        Err(_) => Err(refusal(StatusCode::REQUEST_TIMEOUT, "the body is too slow")),
    }
}

fn request_in(bytes: &[u8]) -> Option<Request> {
    let values = bytes.iter().filter(|byte| **byte == b',').count();
    if values > MOST_VALUES || count_maps_in_json(bytes) > MOST_MAPS {
        return None;
    }
    let json = read_repairing(bytes).ok()?;
    let review = AdmissionReview::<DynamicObject>::deserialize(json).ok()?;
    review.try_into().ok()
}

fn refusal(status: StatusCode, why: &str) -> Box<Reply> {
    Box::new(text(status, why))
}

/// A request that we cannot read must be allowed. Its answer is written by hand, because
/// kube builds one only from a request.
fn allow_unreadable(uid: &str) -> Reply {
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": uid, "allowed": true},
    });
    reply(StatusCode::OK, "application/json", review.to_string())
}

impl Answer {
    /// Amends the object with a JSON merge patch.
    pub fn merging(object: &Value, merge_patch: &Value) -> Self {
        let mut amended = object.clone();
        json_patch::merge(&mut amended, merge_patch);
        Self::Amend(json_patch::diff(object, &amended))
    }

    /// For the metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Allow => "allowed",
            Self::Amend(_) => "amended",
            Self::Warn(_) => "warned",
            Self::Deny(_) => "denied",
        }
    }

    pub fn into_reply(self, request: &Request) -> Reply {
        let mut response = AdmissionResponse::from(request);
        match self {
            Self::Allow => {}
            Self::Amend(patch) => {
                if let Ok(patched) = response.clone().with_patch(patch) {
                    response = patched;
                }
            }
            Self::Warn(message) => response.warnings = Some(vec![message]),
            Self::Deny(message) => {
                response = response.deny(message);
                response.result.code = 403;
            }
        }
        reply(StatusCode::OK, "application/json", json!(response.into_review()).to_string())
    }
}
