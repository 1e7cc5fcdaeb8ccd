//! Creates one Event.
//!
//! kube's `Recorder` is not used. It merges Events whose messages differ, names them by the time so
//! that each restart repeats them, and needs rights on `events.k8s.io` that no install has granted.

use crate::cluster::{ApiError, Client};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use sakeeper_engine::model::{ObjectId, short_hash};

pub struct NewEvent<'a> {
    /// It comes from the content, so that a restart or another replica repeats nothing.
    pub name: String,
    pub about: ObjectReference,
    /// The object in that namespace that it concerns.
    pub related: Option<&'a ObjectId>,
    pub is_warning: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

pub fn name_for(content: &str) -> String {
    format!("sakeeper.{}", short_hash(content.as_bytes(), 16))
}

pub async fn send(client: &Client, new: NewEvent<'_>) -> Result<(), ApiError> {
    let api = client.api_in(new.about.namespace.as_deref().unwrap_or("default"));
    let now = Some(Time(jiff::Timestamp::now()));
    let related = new.related.map(|object| ObjectReference {
        kind: Some(object.kind.to_owned()),
        name: Some(object.name.clone()),
        namespace: new.about.namespace.clone(),
        ..ObjectReference::default()
    });
    let event = Event {
        metadata: ObjectMeta { name: Some(new.name), ..ObjectMeta::default() },
        involved_object: new.about,
        related,
        type_: Some(if new.is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(new.reason.into()),
        message: Some(new.message.into()),
        source: Some(EventSource { component: Some("sakeeper".into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    match api.create(&Default::default(), &event).await.map_err(ApiError::from) {
        // It was sent already, or nobody is left to read it.
        Err(error) if error.is_lost_race() || error.is_namespace_gone() => Ok(()),
        created => created.map(drop),
    }
}
