//! Keeps the ServiceAccountPolicy's status current.

use super::Leadership;
use crate::cluster::{Client, Kind, Write};
use crate::document::status::{Condition, NamespaceFailure, Status};
use crate::ledger::Ledger;
use crate::model::{Grants, Role};
use crate::pacer::backoff;
use crate::rollout::{ResourceFollower, Verdict};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Counts are written at most this often. A verdict is written at once.
const PERIOD: Duration = Duration::from_secs(1);
const FAILURES_LISTED: usize = 20;
/// etcd takes 1.5 MiB, and the object holds the spec itself as well.
const OBJECT_BYTES: usize = 1400 << 10;

pub struct StatusWriter {
    pub client: Client,
    pub ledger: Arc<Ledger>,
    pub follower: Arc<ResourceFollower>,
    pub grants: Arc<Grants>,
}

impl StatusWriter {
    pub async fn keep_current(&self, leadership: &Leadership) {
        let client = self.client.fenced(leadership.fence.clone());
        let mut verdicts = self.follower.verdict.subscribe();
        let mut failures = 0;
        loop {
            let verdict = verdicts.borrow_and_update().clone();
            if let Some((verdict, resource)) = verdict.zip(self.follower.store.only())
                && verdict.uid == resource.meta.uid
            {
                let current = Status::of_resource(&resource.json);
                let room = OBJECT_BYTES.saturating_sub(resource.json["spec"].to_string().len());
                let status = within(self.next(&current, verdict), room);
                if status != current {
                    let patch = json!([
                        {"op": "test", "path": "/metadata/uid", "value": resource.meta.uid},
                        {"op": "add", "path": "/status", "value": status},
                    ]);
                    let target = Kind::POLICY.all().named(&self.follower.name).status();
                    match client.write(&target, Write::JsonPatch(&patch)).await {
                        Ok(wire) => self.follower.store.learn(wire),
                        Err(error) => {
                            tracing::warn!("{error}");
                            sleep(backoff(PERIOD, failures, Duration::from_secs(30))).await;
                            failures += 1;
                            continue;
                        }
                    }
                }
            }
            failures = 0;
            let _ = timeout(PERIOD, verdicts.changed()).await;
        }
    }

    fn next(&self, current: &Status, verdict: Verdict) -> Status {
        let mut status = Status {
            observed_generation: verdict.generation,
            conditions: vec![ready(current.ready(), &verdict)],
            active_digest: verdict.serving.as_ref().map(|(_, digest)| digest.clone()),
            allowed_roles: self.grants.roles.iter().map(Role::to_string).collect(),
            namespaces: self.grants.namespaces.clone(),
            ..current.clone()
        };
        if let Some((revision, _)) = verdict.serving {
            let before = status.accepted.replace(revision.clone());
            status.previous =
                before.filter(|before| before.spec != revision.spec).or(status.previous);
        }
        count(&mut status, &self.ledger);
        status
    }
}

fn ready(current: Option<&Condition>, verdict: &Verdict) -> Condition {
    let (status, reason, message) = match &verdict.refusal {
        None => ("True", "Accepted", "the policy is active".to_owned()),
        Some(refusal) => ("False", refusal.reason(), refusal.to_string()),
    };
    let since = current.filter(|now| now.status == status).map(|c| c.last_transition_time.clone());
    Condition {
        type_: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: verdict.generation.try_into().ok(),
        last_transition_time: since.unwrap_or_else(|| Time(jiff::Timestamp::now())),
    }
}

/// Until the first sweep ends the counts are partial, so the last leader's stand.
fn count(status: &mut Status, ledger: &Ledger) {
    if ledger.unswept() != Some(0) {
        return;
    }
    let counts = ledger.counts();
    (status.in_scope, status.failing, status.held_removals) =
        (counts.in_scope, counts.failing, counts.held_removals);
    let failures = ledger.failures(FAILURES_LISTED).into_iter().map(|(namespace, note)| {
        NamespaceFailure { namespace, reason: format!("{:?}", note.reason), message: note.message }
    });
    status.failures = failures.collect();
}

/// With huge settings, a verdict without the history beats no status at all.
fn within(mut status: Status, room: usize) -> Status {
    let too_large = |status: &Status| json!(status).to_string().len() > room;
    if too_large(&status) {
        status.previous = None;
    }
    if too_large(&status) {
        status.accepted = None;
    }
    status
}
