//! One process's connection to [`Objects`]: its writes, and its watches' events.

use crate::caches::{Caches, KindCache, ObjectCaches, Served, Sources, Written};
use crate::cluster::{ApiError, Failure, Store};
use crate::namespaces::Write;
use parking_lot::Mutex;
use sakeeper_engine::kinds::{Object, RoleBinding, SecretCopy, ServiceAccount};
use sakeeper_engine::model::{Namespace, Trimmed};
use sakeeper_engine::objects::{Action, Change, SourceConfigMap};
use sakeeper_engine::testing::{
    ACCOUNT, BINDING, NAMESPACE, OBJECT_KINDS, Objects, SOURCE, body_of, key, wire,
};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

/// What the network and the server do with one write.
pub enum Delivery {
    Delivered,
    Refused(Failure),
    ReplyLost,
}

type Rule = Box<dyn FnMut(&mut Objects, &str, &Change) -> Delivery + Send>;

#[derive(Clone)]
pub struct Server {
    pub objects: Arc<Mutex<Objects>>,
    /// Decides each write's delivery, and may get in ahead of it.
    pub rule: Arc<Mutex<Rule>>,
    /// What was written, in order.
    pub log: Arc<Mutex<Vec<(String, Change)>>>,
    /// How many events of each kind the caches have had.
    delivered: Arc<Mutex<BTreeMap<String, usize>>>,
    pub caches: Arc<Caches>,
    bindings: Arc<Store<RoleBinding>>,
    /// By kind.
    object_stores: Arc<BTreeMap<&'static str, Arc<Store<Object>>>>,
    source: Arc<Store<SourceConfigMap>>,
}

impl Write for Server {
    async fn write(&self, namespace: &str, change: &Change) -> Result<Written, ApiError> {
        let fail = |failure| Err(ApiError::new("write", "it", failure));
        let_others_run().await;
        let delivery = self.rule.lock()(&mut self.objects.lock(), namespace, change);
        if let Delivery::Refused(failure) = delivery {
            return fail(failure);
        }
        let is_needless = self.objects.lock().is_needless(namespace, change);
        let is_written = !is_needless && self.objects.lock().apply(namespace, change);
        if is_written {
            self.log.lock().push((namespace.to_owned(), change.clone()));
        }
        let key = key(change.object.kind, namespace, &change.object.name);
        let reply = self.objects.lock().all.get(&key).cloned();
        let_others_run().await;
        if matches!(delivery, Delivery::ReplyLost) {
            return fail(Failure::Unreadable(String::new()));
        }
        if let Some(write) = &change.body_write
            && let Some(reply) = &reply
            && (is_written || is_needless)
        {
            let served = self.caches.objects.of_kind(&change.object).unwrap();
            served.watched_kind.stored_forms.add(write.body.digest(), body_of(reply).digest());
        }
        match change.object.kind {
            ACCOUNT => file(&self.caches.accounts, namespace, change, reply),
            BINDING => file(&self.bindings, namespace, change, reply),
            kind => file(&self.object_stores[kind], namespace, change, reply),
        }
        Ok(if is_written { Written::Yes } else { Written::Outdated })
    }
}

/// tokio's own would wait for its scheduler, which a run stepped by hand never enters.
pub async fn let_others_run() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

fn file<T: Trimmed>(store: &Store<T>, namespace: &str, change: &Change, reply: Option<Value>) {
    match (reply, &change.action) {
        (Some(reply), _) => store.learn(wire::<T>(&reply)),
        (None, Action::Update(meta, _) | Action::Delete(meta)) => store.forget(namespace, meta),
        (None, Action::Create(_)) => {}
    }
}

impl Server {
    /// Lists the objects into new caches.
    pub fn connect(objects: &Arc<Mutex<Objects>>) -> Self {
        let bindings = Store::listed();
        let mut object_stores = BTreeMap::new();
        let mut served = Vec::new();
        for kind in &OBJECT_KINDS {
            let store = Served::new_store(kind);
            store.set_listed();
            object_stores.insert(kind.name, store.clone());
            served.push(Served::of(kind, store));
        }
        let mut caches = Caches::new(
            Store::listed(),
            Store::listed(),
            Some(bindings.clone()),
            KindCache::new(SecretCopy::KIND),
            ObjectCaches::of(served),
        );
        let source = Store::listed();
        caches.config_map_sources = Sources::of(SOURCE, source.clone());
        let server = Self {
            objects: objects.clone(),
            rule: Arc::new(Mutex::new(Box::new(|_, _, _| Delivery::Delivered))),
            log: Arc::default(),
            delivered: Arc::default(),
            caches: Arc::new(caches),
            bindings,
            object_stores: Arc::new(object_stores),
            source,
        };
        let objects = objects.lock();
        let mut all = Vec::from_iter(&objects.all);
        all.sort_by_key(|(_, object)| {
            object["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok()
        });
        for ((kind, _, _), object) in all {
            server.file_event(kind, object, false);
        }
        let counts = objects.events.iter().map(|(kind, events)| (kind.to_string(), events.len()));
        *server.delivered.lock() = counts.collect();
        server
    }

    /// The kinds that have events which the caches have not had.
    pub fn kinds_behind(&self) -> Vec<&'static str> {
        let delivered = self.delivered.lock();
        let mut kinds = Vec::new();
        for (kind, events) in &self.objects.lock().events {
            if delivered.get(*kind).copied().unwrap_or_default() < events.len() {
                kinds.push(*kind);
            }
        }
        kinds
    }

    /// Delivers the oldest event of one kind, if there is one.
    pub fn deliver(&self, kind: &str) -> bool {
        let mut delivered = self.delivered.lock();
        let next = delivered.entry(kind.to_owned()).or_default();
        let event = self.objects.lock().events.get(kind).and_then(|all| all.get(*next).cloned());
        let Some((object, is_deleted)) = event else { return false };
        *next += 1;
        self.file_event(kind, &object, is_deleted);
        true
    }

    fn file_event(&self, kind: &str, object: &Value, deleted: bool) {
        match kind {
            NAMESPACE => self.caches.namespaces.apply(None, wire::<Namespace>(object), deleted),
            ACCOUNT => self.caches.accounts.apply(None, wire::<ServiceAccount>(object), deleted),
            BINDING => self.bindings.apply(None, wire::<RoleBinding>(object), deleted),
            _ if object["metadata"]["namespace"] == "infra" => {
                self.source.apply(None, wire::<SourceConfigMap>(object), deleted)
            }
            _ => self.object_stores[kind].apply(None, wire::<Object>(object), deleted),
        }
    }
}
