//! Tells a namespace's tenants, through Events, why something is missing there.

use crate::cluster::{ApiError, Client, Failure, Kind, Write, timestamp};
use crate::controller::queue::{Next, Queue};
use crate::ledger::Note;
use crate::model::Meta;
use crate::model::text::short_hash;
use crate::pacer::Pacer;
use crate::swap::Serving;
use serde::de::IgnoredAny;
use serde_json::json;
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

/// Events expire after an hour, so a lasting failure is announced once in each such period.
const PERIOD: Duration = Duration::from_secs(30 * 60);
const PER_NAMESPACE_AND_PERIOD: usize = 10;

/// Announces the failures of each namespace in the queue, for ever.
pub async fn announce(
    client: Client,
    serving: &Serving,
    queue: &Queue,
) -> std::convert::Infallible {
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
        let mut notes = serving.ledger.report(&name).notes;
        notes.retain(|note| note.reason.is_failure());
        let Some(namespace) =
            serving.caches.namespaces.get(&name, &name).filter(|_| !notes.is_empty())
        else {
            queue.finish(name, Next::Done);
            continue;
        };
        let sent = sent.entry(namespace.meta.uid.clone()).or_default();
        let mut next = Next::After(PERIOD);
        for note in &notes {
            // The name comes from the content, so that a restart or another replica repeats nothing.
            let content = format!("{} {period} {note:?}", namespace.meta.uid);
            let event = format!("sakeeper.{}", short_hash(content.as_bytes(), 16));
            if sent.len() >= PER_NAMESPACE_AND_PERIOD || sent.contains(&event) {
                continue;
            }
            tokio::time::sleep(pacer.reserve()).await;
            match create(&client, &namespace.meta, &event, note).await {
                Err(ApiError {
                    failure:
                        Failure::AlreadyExists | Failure::NamespaceTerminating | Failure::NoNamespace,
                    ..
                })
                | Ok(_) => {}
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

async fn create(
    client: &Client,
    namespace: &Meta,
    name: &str,
    note: &Note,
) -> Result<IgnoredAny, ApiError> {
    let now = timestamp();
    let event = json!({
        "metadata": {"name": name},
        // Filed inside the namespace, where its tenants can read it.
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Namespace",
            "name": namespace.name,
            "namespace": namespace.name,
            "uid": namespace.uid,
        },
        "type": "Warning",
        "reason": note.reason,
        "message": note.message,
        "source": {"component": "sakeeper"},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    client.write(&Kind::EVENT.within(&namespace.name), Write::Create(&event)).await
}
