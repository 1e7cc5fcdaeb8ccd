//! AdmissionReviews over HTTP.

use crate::http::{Reply, reply, text};
use base64::prelude::*;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// An update holds two objects, each of which etcd limits to 1.5 MiB.
const LARGEST_BODY: usize = 4 << 20;
const SLOWEST_BODY: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub user_info: User,
    /// Null in a deletion.
    #[serde(default)]
    pub object: Value,
    /// Null in a creation.
    #[serde(default)]
    pub old_object: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
}

pub enum Answer {
    Allow,
    /// A JSON patch.
    Amend(Vec<Value>),
    Warn(String),
    Deny(String),
}

/// Reads a review, or gives the reply that refuses it.
pub async fn read(body: Incoming) -> Result<Request, Box<Reply>> {
    let refuse = |status, why: &str| Box::new(text(status, why));
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB");
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let bytes = match tokio::time::timeout(SLOWEST_BODY, Limited::new(body, LARGEST_BODY).collect())
        .await
    {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
        Ok(Err(_)) => return Err(refuse(StatusCode::BAD_REQUEST, "the body was cut short")),
        Err(_) => return Err(refuse(StatusCode::REQUEST_TIMEOUT, "the body is too slow")),
    };
    let review = serde_json::from_slice::<Review>(&bytes);
    Ok(review
        .map_err(|_| refuse(StatusCode::BAD_REQUEST, "the body is not an AdmissionReview"))?
        .request)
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

    pub fn into_reply(self, uid: &str) -> Reply {
        let mut response = json!({"uid": uid, "allowed": !matches!(self, Self::Deny(_))});
        match self {
            Self::Allow => {}
            Self::Amend(patch) => {
                response["patchType"] = json!("JSONPatch");
                response["patch"] = json!(BASE64_STANDARD.encode(json!(patch).to_string()));
            }
            Self::Warn(message) => response["warnings"] = json!([message]),
            Self::Deny(message) => response["status"] = json!({"code": 403, "message": message}),
        }
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        reply(StatusCode::OK, "application/json", review.to_string())
    }
}
