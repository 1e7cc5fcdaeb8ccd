//! Why the controller could not write what is still to change.
//!
//! A status says what fails now, but only for the first few namespaces. Events cover every
//! namespace, but outlast the failure. So an Event counts only if its object is still to be written.

use crate::preview::PlannedChange;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use sakeeper_controller::cluster::{ApiError, Client, list_readable};
use sakeeper_controller::policy_source::Statuses;
use sakeeper_engine::model::printable;
use serde::Serialize;
use std::cmp::Reverse;

/// The reason of such an Event, and of such a note in a status.
const WRITE_FAILED: &str = "WriteFailed";

#[derive(Serialize)]
pub struct FailedWrite {
    pub message: String,
    /// `None` for one from a status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

/// The newest first.
pub async fn list_events(namespace: &str, client: &Client) -> Result<Vec<Event>, ApiError> {
    let ours = ListParams::default().fields(&format!("reason={WRITE_FAILED},source=sakeeper"));
    let mut events = list_readable(client.api_in::<Event>(namespace), &ours).await?;
    events.sort_by_key(|event| Reverse(event.last_timestamp.clone()));
    Ok(events)
}

/// Those in the statuses, and the newest Event of each change that is `due`. No message is repeated.
pub fn latest(
    namespace: &str,
    due: &[&PlannedChange],
    statuses: &Statuses,
    events: &[Event],
) -> Vec<FailedWrite> {
    let mut failures = Vec::new();
    for note in statuses.values().flat_map(|status| &status.failures) {
        if note.namespace == namespace && note.reason == WRITE_FAILED {
            add(&mut failures, &note.message, None);
        }
    }
    for change in due {
        if let Some(event) = events.iter().find(|event| is_about(event, change))
            && let Some(message) = &event.message
        {
            let time = event.last_timestamp.as_ref().map(|time| time.0.to_string());
            add(&mut failures, message, time);
        }
    }
    failures
}

fn is_about(event: &Event, change: &PlannedChange) -> bool {
    let Some(object) = &event.related else { return false };
    object.kind.as_deref() == Some(change.kind) && object.name.as_ref() == Some(&change.name)
}

fn add(failures: &mut Vec<FailedWrite>, message: &str, time: Option<String>) {
    let message = printable(message);
    if !failures.iter().any(|failure| failure.message == message) {
        failures.push(FailedWrite { message, time });
    }
}
