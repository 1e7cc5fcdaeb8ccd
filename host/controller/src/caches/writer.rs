//! Sends one change of any kind, and files the reply so that the next plan sees it.
//!
//! Every write is conditional on the object being as it was read. If someone else got there first,
//! their version is filed instead, and the reconcile plans again.

use crate::cluster::{ApiError, Client, Failure, Store, TrimmedApi};
use kube::core::{ApiResource, GroupVersionKind};
use sakeeper_engine::objects::{Action, Change, Kind, Managed};
use serde_json::Value;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// More large writes at once would only queue in the server, ahead of new namespaces.
const KIB_IN_FLIGHT: u32 = 1024;
/// A write that takes longer stops counting, so that a namespace which hangs delays no other.
const COUNTED_FOR: Duration = Duration::from_secs(1);
/// No object has it, so an apply with it creates one or fails, and never takes one over.
const IMPOSSIBLE_VERSION: u64 = 1;

pub enum Written {
    Yes,
    /// The cache was behind and has been refreshed; plan again.
    Outdated,
    /// Someone else did it, or the namespace is going away.
    Needless,
}

pub fn api_resource(kind: &Kind) -> ApiResource {
    let with_version = GroupVersionKind::gvk(kind.group, kind.version, kind.name);
    ApiResource::from_gvk_with_plural(&with_version, kind.plural)
}

pub(super) struct Writer {
    is_confidential: bool,
    resource: ApiResource,
    /// Creates have a limit of their own, so that no new namespace waits for a rotation.
    creates_in_flight: Semaphore,
    updates_in_flight: Semaphore,
}

impl Writer {
    pub fn new(kind: Kind) -> Self {
        Self {
            is_confidential: kind.is_confidential,
            resource: api_resource(&kind),
            creates_in_flight: Semaphore::new(KIB_IN_FLIGHT as usize),
            updates_in_flight: Semaphore::new(KIB_IN_FLIGHT as usize),
        }
    }

    pub async fn write<K: Managed>(
        &self,
        client: &Client,
        store: &Store<K>,
        is_confined_by_name: bool,
        namespace: &str,
        change: &Change,
    ) -> Result<Written, ApiError> {
        let api = client.trimmed::<K>(&self.resource, Some(namespace));
        let write = write_and_file(&api, store, is_confined_by_name, namespace, change);
        self.guard(store, namespace, change, write).await
    }

    /// What goes around every write, however it is sent.
    pub async fn guard<K: Managed>(
        &self,
        store: &Store<K>,
        namespace: &str,
        change: &Change,
        write: impl Future<Output = Result<Written, ApiError>>,
    ) -> Result<Written, ApiError> {
        if store.is_unreadable(namespace, &change.object.name) {
            return Err(ApiError::new("write", &change.object, Failure::UnreadableObject));
        }
        match self.within_size_limit(change, write).await {
            Err(error) if error.is_lost_race() || error.is_namespace_gone() => {
                Ok(Written::Needless)
            }
            Err(error) if self.is_confidential => Err(error.without_quotes()),
            other => other,
        }
    }

    async fn within_size_limit<T>(&self, change: &Change, write: impl Future<Output = T>) -> T {
        let kib = (change.data_size() >> 10).min(KIB_IN_FLIGHT as usize) as u32;
        if kib == 0 {
            return write.await;
        }
        let in_flight =
            if change.is_create() { &self.creates_in_flight } else { &self.updates_in_flight };
        let permit = in_flight.acquire_many(kib).await;
        let mut write = std::pin::pin!(write);
        if let Ok(result) = timeout(COUNTED_FOR, &mut write).await {
            return result;
        }
        drop(permit);
        write.await
    }
}

async fn write_and_file<K: Managed>(
    api: &TrimmedApi<K>,
    store: &Store<K>,
    is_confined_by_name: bool,
    namespace: &str,
    change: &Change,
) -> Result<Written, ApiError> {
    let (written, now) = match send(api, is_confined_by_name, change).await {
        Ok(reply) => (Written::Yes, reply),
        // Whoever created it has done all that we wanted, so it is not worth a read.
        Err(error) if error.is_lost_race() && change.creates_bare_object() => return Err(error),
        Err(error) if error.is_lost_race() || (error.is_not_found() && !change.is_create()) => {
            (Written::Outdated, api.get(&change.object.name).await?)
        }
        Err(error) => return Err(error),
    };
    match (now, &change.action) {
        (Some(object), _) => store.learn(object),
        (None, Action::Update(meta, _) | Action::Delete(meta)) => store.forget(namespace, meta),
        (None, Action::Create(_)) => {}
    }
    Ok(written)
}

/// Returns the object as it is afterwards, unless it is gone.
async fn send<K: Managed>(
    api: &TrimmedApi<K>,
    is_confined_by_name: bool,
    change: &Change,
) -> Result<Option<K::Wire>, ApiError> {
    let name = &change.object.name;
    let reply = match &change.action {
        Action::Create(body) => {
            create(api, name, body, is_confined_by_name, |body| as_text(change, body)).await?
        }
        Action::Update(meta, body) => {
            api.merge_patch(name, as_text(change, &at_version(body, meta.version))).await?
        }
        Action::Delete(meta) => {
            let reply = api.delete(meta).await?;
            // A deleted object is still there only if a finalizer holds it.
            return Ok(Some(reply).filter(|reply| K::metadata(reply).is_terminating()));
        }
    };
    let Some(hand_back) = &change.hand_back else { return Ok(Some(reply)) };
    let patch = at_version(hand_back, K::metadata(&reply).resource_version);
    // If this fails, the next plan finds the fields still ours and lets go of them.
    Ok(Some(api.merge_patch(name, patch.to_string()).await.unwrap_or(reply)))
}

pub(super) async fn create<K: Managed>(
    api: &TrimmedApi<K>,
    name: &str,
    body: &Value,
    is_confined_by_name: bool,
    as_text: impl Fn(&Value) -> String,
) -> Result<K::Wire, ApiError> {
    // RBAC can confine a create to a name only if it is an apply.
    if is_confined_by_name {
        api.apply(name, as_text(&at_version(body, IMPOSSIBLE_VERSION))).await
    } else {
        api.create(name, as_text(body)).await
    }
}

pub(super) fn at_version(body: &Value, version: u64) -> Value {
    let mut body = body.clone();
    body["metadata"]["resourceVersion"] = version.to_string().into();
    body
}

fn as_text(change: &Change, body: &Value) -> String {
    match &change.source {
        Some(source) => source.fill_in(body),
        None => body.to_string(),
    }
}
