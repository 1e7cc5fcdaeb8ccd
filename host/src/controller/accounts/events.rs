//! Tells a namespace's tenants, through Events, why something is missing there or was put back.

use super::drift::Drift;
use crate::cluster::{ApiError, Caches, Client};
use crate::controller::queue::{Next, Queue};
use crate::ledger::Ledger;
use crate::model::{Meta, short_hash};
use crate::pacer::Pacer;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

/// Events expire after an hour, so a lasting failure is announced once in each such period.
const PERIOD: Duration = Duration::from_secs(30 * 60);
const PER_NAMESPACE_AND_PERIOD: usize = 10;
const REPAIRED: &str = "DriftRepaired";

/// Announces the failures of each namespace in the queue, for ever.
pub async fn announce(
    client: &Client,
    caches: &Caches,
    ledger: &Ledger,
    drift: &Drift,
    queue: &Queue,
) -> ! {
    let mut pacer = Pacer::new(5.0, 25);
    let (mut period, mut warned) = (0, false);
    // The names of this period's Events, by namespace UID.
    let mut sent: HashMap<String, Vec<String>> = HashMap::new();
    loop {
        let (name, _) = queue.take().await;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / PERIOD.as_secs();
        if std::mem::replace(&mut period, now) != now {
            (sent, warned) = (HashMap::new(), false);
        }
        let failures = ledger.report(&name).notes.into_iter().filter(|it| it.reason.is_failure());
        let mut notes = Vec::from_iter(failures.map(|it| (format!("{:?}", it.reason), it.message)));
        let mut next = if notes.is_empty() { Next::Done } else { Next::After(PERIOD) };
        notes.extend(drift.take_repairs(&name).into_iter().map(|text| (REPAIRED.to_owned(), text)));
        let Some(namespace) = caches.namespaces.get(&name, &name).filter(|_| !notes.is_empty())
        else {
            queue.finish(name, Next::Done);
            continue;
        };
        let sent = sent.entry(namespace.meta.uid.clone()).or_default();
        for note @ (reason, message) in &notes {
            // The name comes from the content, so that a restart or another replica repeats nothing.
            let content = format!("{} {period} {note:?}", namespace.meta.uid);
            let event = format!("sakeeper.{}", short_hash(content.as_bytes(), 16));
            // Repairs leave half for failures.
            let most = PER_NAMESPACE_AND_PERIOD / if reason == REPAIRED { 2 } else { 1 };
            if sent.len() >= most || sent.contains(&event) {
                continue;
            }
            tokio::time::sleep(pacer.reserve()).await;
            match send(client, reference(&namespace.meta), &event, reason, message).await {
                Ok(()) => {}
                Err(error) if error.is_lost_race() || error.is_namespace_gone() => {}
                Err(error) if error.is_transient() => {
                    next = Next::Retry;
                    break;
                }
                Err(error) if !std::mem::replace(&mut warned, true) => tracing::warn!("{error}"),
                Err(_) => {}
            }
            sent.push(event);
        }
        queue.finish(name, next);
    }
}

/// Filed inside the namespace, where its tenants can read it.
fn reference(namespace: &Meta) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Namespace".into()),
        name: Some(namespace.name.clone()),
        namespace: Some(namespace.name.clone()),
        uid: Some(namespace.uid.clone()),
        ..ObjectReference::default()
    }
}

pub async fn send(
    client: &Client,
    about: ObjectReference,
    name: &str,
    reason: &str,
    message: &str,
) -> Result<(), ApiError> {
    let api = client.api_in(about.namespace.as_deref().unwrap_or("default"));
    let now = Some(Time(jiff::Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some(if reason == REPAIRED { "Normal" } else { "Warning" }.into()),
        reason: Some(reason.into()),
        message: Some(message.into()),
        source: Some(EventSource { component: Some("sakeeper".into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    Ok(api.create(&Default::default(), &event).await.map(drop)?)
}
