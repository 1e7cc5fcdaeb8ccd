//! AdmissionReviews over HTTP.

use crate::http::{Reply, reply, text};
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// An update holds two objects, each of which etcd limits to 1.5 MiB.
const LARGEST_BODY: usize = 4 << 20;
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
    let refuse = |status, why: &str| Box::new(text(status, why));
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB");
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let collected = Limited::new(body, LARGEST_BODY).collect();
    let bytes = match tokio::time::timeout(SLOWEST_BODY, collected).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(_)) => return Err(refuse(StatusCode::BAD_REQUEST, "the body was cut short")),
        Err(_) => return Err(refuse(StatusCode::REQUEST_TIMEOUT, "the body is too slow")),
    };
    let review: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let request = AdmissionReview::deserialize(&review).ok().and_then(|it| it.try_into().ok());
    request.ok_or_else(|| match review["request"]["uid"].as_str() {
        // The type has no place for an answer to what it cannot hold, and that must be allowed.
        Some(uid) => {
            let response = json!({"uid": uid, "allowed": true});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            Box::new(reply(StatusCode::OK, "application/json", review.to_string()))
        }
        None => refuse(StatusCode::BAD_REQUEST, "the body is not an AdmissionReview"),
    })
}

impl Answer {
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
            Self::Amend(patch) => response = response.clone().with_patch(patch).unwrap_or(response),
            Self::Warn(message) => response.warnings = Some(vec![message]),
            Self::Deny(message) => {
                response = response.deny(message);
                response.result.code = 403;
            }
        }
        reply(StatusCode::OK, "application/json", json!(response.into_review()).to_string())
    }
}
