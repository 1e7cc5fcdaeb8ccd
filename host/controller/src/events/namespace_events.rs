//! Tells a namespace's tenants why something is missing there, or was put back.

use super::send::{NewEvent, name_for, send};
use crate::caches::Caches;
use crate::cluster::Client;
use crate::queue::{Concurrency, Next, Priority, Queue, Queues};
use crate::rate_limit::TokenBucket;
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use sakeeper_engine::model::{Meta, Note, ObjectId, printable};
use sakeeper_engine::objects::Change;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

/// Events expire after an hour, so a lasting failure is announced once in each such period.
const PERIOD: Duration = Duration::from_secs(30 * 60);
const MOST_IN_PERIOD: usize = 10;
/// Repairs leave the rest for failures.
const MOST_REPAIRS_IN_PERIOD: usize = 5;

pub struct NamespaceEvents {
    /// The namespaces with something to say.
    queue: Arc<Queue>,
    /// The notes of each namespace that has a failure among them.
    notes: Mutex<HashMap<String, Arc<[Note]>>>,
    /// The repairs that have no Event yet.
    repairs: Mutex<HashMap<String, Vec<String>>>,
}

struct Announcement {
    reason: String,
    message: String,
    object: Option<Box<ObjectId>>,
    is_repair: bool,
}

/// What has been sent in one period.
#[derive(Default)]
struct Sent {
    period: u64,
    /// The names of the Events, by the namespace's UID.
    names: HashMap<String, Vec<String>>,
    has_warned: bool,
}

impl NamespaceEvents {
    pub fn new(queues: &Queues) -> Self {
        let queue = queues.create("events", Concurrency::ONE);
        Self { queue, notes: Mutex::default(), repairs: Mutex::default() }
    }

    pub fn set_notes(&self, namespace: &str, notes: &Arc<[Note]>) {
        if !notes.iter().any(|note| note.reason.is_failure()) {
            self.notes.lock().remove(namespace);
            return;
        }
        let before = self.notes.lock().insert(namespace.to_owned(), notes.clone());
        if before.as_ref() != Some(notes) {
            self.queue.add(namespace, Priority::Background);
        }
    }

    pub fn add_repair(&self, namespace: &str, change: &Change) {
        let mut all = self.repairs.lock();
        let repairs = all.entry(namespace.to_owned()).or_default();
        if repairs.len() < MOST_REPAIRS_IN_PERIOD {
            repairs.push(printable(&format!(
                "something changed or deleted what the policy wants, so sakeeper had to {change}"
            )));
            self.queue.add(namespace, Priority::Background);
        }
    }

    pub async fn run(&self, client: &Client, caches: &Caches) -> ! {
        let mut rate_limit = TokenBucket::new(5.0, 25);
        let mut sent = Sent::default();
        loop {
            let (name, _) = self.queue.take().await;
            let period = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / PERIOD.as_secs();
            if sent.period != period {
                sent = Sent { period, ..Sent::default() };
            }
            let due = self.take_announcements(&name);
            let next = match caches.namespaces.get(&name, &name) {
                Some(namespace) => {
                    sent.announce(&due, &namespace.meta, client, &mut rate_limit).await
                }
                None => Next::Done,
            };
            self.queue.finish(name, next);
        }
    }

    fn take_announcements(&self, namespace: &str) -> Vec<Announcement> {
        let mut all = Vec::new();
        let notes = self.notes.lock().get(namespace).cloned().unwrap_or_default();
        for note in notes.iter().filter(|note| note.reason.is_failure()) {
            let Note { reason, message, object, .. } = note.clone();
            all.push(Announcement {
                reason: format!("{reason:?}"),
                message,
                object,
                is_repair: false,
            });
        }
        for message in self.repairs.lock().remove(namespace).unwrap_or_default() {
            let reason = "DriftRepaired".to_owned();
            all.push(Announcement { reason, message, object: None, is_repair: true });
        }
        all
    }
}

impl Sent {
    async fn announce(
        &mut self,
        due: &[Announcement],
        namespace: &Meta,
        client: &Client,
        rate_limit: &mut TokenBucket,
    ) -> Next {
        for Announcement { reason, message, object, is_repair } in due {
            let names = self.names.entry(namespace.uid.clone()).or_default();
            let name =
                name_for(&format!("{} {} {:?}", namespace.uid, self.period, (reason, message)));
            let most = if *is_repair { MOST_REPAIRS_IN_PERIOD } else { MOST_IN_PERIOD };
            if names.len() >= most || names.contains(&name) {
                continue;
            }
            tokio::time::sleep(rate_limit.reserve()).await;
            let event = NewEvent {
                name: name.clone(),
                about: reference_to(namespace),
                related: object.as_deref(),
                is_warning: !is_repair,
                reason,
                message,
            };
            match send(client, event).await {
                Err(error) if error.is_transient() => return Next::Retry,
                Err(error) if !self.has_warned => {
                    tracing::warn!("{error}");
                    self.has_warned = true;
                }
                Ok(()) | Err(_) => {}
            }
            names.push(name);
        }
        let is_failing = due.iter().any(|announcement| !announcement.is_repair);
        if is_failing { Next::After(PERIOD) } else { Next::Done }
    }
}

/// Filed inside the namespace, where its tenants can read it.
fn reference_to(namespace: &Meta) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Namespace".into()),
        name: Some(namespace.name.clone()),
        namespace: Some(namespace.name.clone()),
        uid: Some(namespace.uid.clone()),
        ..ObjectReference::default()
    }
}
