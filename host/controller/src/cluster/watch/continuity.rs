//! Whether a watch that is reopened goes on from where the last one ended.
//!
//! After etcd is restored from revision 900 to 500, the server accepts a watch from 900. It says
//! nothing of what the restore undid, nor of the next 400 changes. Once those are made, no number
//! shows it any more. But a restore takes a restart of the API server. So a watch is resumed only
//! if the last one ran its full time without an error, the next opened right after it, and the
//! server's resourceVersion is not behind ours. Otherwise everything is listed again.

use super::target::WatchTarget;
use crate::cluster::client::Client;
use crate::cluster::error::{ApiError, Failure};
use kube::Api;
use kube::api::{DynamicObject, ListParams};
use std::time::Duration;
use tokio::time::Instant;

/// The server starts a watch's timer a little before we hear that it is open.
const EARLIEST_CLOSE: Duration = Duration::from_secs(1);
const LATEST_REOPENING: Duration = Duration::from_secs(5);

/// It starts anew with each list.
#[derive(Default)]
pub struct Continuity {
    /// When the server is to end the latest watch.
    due: Option<Instant>,
    has_gap: bool,
}

impl Continuity {
    pub fn opened(&mut self, timeout: Duration) {
        let now = Instant::now();
        self.has_gap |= self.due.is_some_and(|due| now > due + LATEST_REOPENING);
        self.due = Some(now + timeout);
    }

    pub fn closed(&mut self) {
        self.has_gap |= self.due.is_some_and(|due| Instant::now() + EARLIEST_CLOSE < due);
    }

    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// Whether changes may have been missed since the list.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }
}

/// Fails if the server has gone back behind `position`. It reads at most one object's metadata.
pub async fn check_not_behind(
    client: &Client,
    target: &WatchTarget,
    position: u64,
) -> Result<(), ApiError> {
    let namespace = match (&target.namespace, &target.field_selector) {
        (Some(namespace), _) => Some(namespace.as_str()),
        // Any list tells the revision, and across namespaces a selector has the server search.
        (None, Some(_)) => Some("default"),
        (None, None) => None,
    };
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.kube(), namespace, &target.resource),
        None => Api::all_with(client.kube(), &target.resource),
    };
    let params =
        ListParams { field_selector: target.selector(), limit: Some(1), ..ListParams::default() };
    let version = match api.list_metadata(&params).await {
        Ok(list) => list.metadata.resource_version,
        // That one object may be unreadable.
        Err(kube::Error::SerdeError(_)) => None,
        Err(error) => return Err(error.into()),
    };
    match version.and_then(|version| version.parse().ok()) {
        Some(now) if now < position => {
            Err(ApiError::new("watch", target, Failure::WentBack { from: position, to: now }))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    #[tokio::test(start_paused = true)]
    async fn only_a_watch_that_ends_on_time_and_is_reopened_at_once_has_no_gap() {
        let timeout = Duration::from_secs(30);
        for (open_for, closed_for, has_gap) in
            [(30, 0, false), (10, 0, true), (10, 20, true), (30, 6, true), (60, 0, true)]
        {
            let mut continuity = Continuity::default();
            continuity.opened(timeout);
            advance(Duration::from_secs(open_for)).await;
            continuity.closed();
            advance(Duration::from_secs(closed_for)).await;
            continuity.opened(timeout);
            assert_eq!(continuity.has_gap(), has_gap, "{open_for} s, then {closed_for} s");
        }
    }
}
