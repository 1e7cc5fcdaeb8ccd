//! Follows one resource as its CustomResourceDefinition is installed, changed and removed.

use super::Served;
use crate::caches::kind_cache::{Cache, Scope};
use crate::cluster::{Listeners, OnNamespace, Store, Subscription, Unserved, Watches, discover};
use parking_lot::Mutex;
use sakeeper_engine::kinds::object::REPLACEABLE;
use sakeeper_engine::model::{Grants, Namespace, ResourceName};
use sakeeper_engine::objects::Kind;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

/// The server is asked only while the resource is unavailable, or its watch is down.
const POLL: Duration = Duration::from_secs(2);

/// All that it takes to start watching a resource, also long after the controller has started.
pub(super) struct WatchInputs {
    pub watches: Watches,
    pub grants: Grants,
    pub namespaces: Arc<Store<Namespace>>,
    pub listeners: Arc<Listeners<OnNamespace>>,
}

pub(super) struct ResourceCache {
    pub resource: ResourceName,
    scopes: Vec<Scope>,
    /// `None` for a cache that is filled by hand.
    inputs: Option<Arc<WatchInputs>>,
    state: Mutex<Result<Running, Unserved>>,
}

struct Running {
    served: Arc<Served>,
    /// They end when this is dropped.
    watches: Option<Watches>,
    _subscription: Subscription,
}

impl ResourceCache {
    pub async fn start(
        resource: ResourceName,
        scopes: Vec<Scope>,
        inputs: Arc<WatchInputs>,
    ) -> Arc<Self> {
        let state = match find_kind(&resource, &inputs).await {
            Ok(kind) => Running::start(kind, &scopes, &inputs).await,
            Err(error) => Err(error),
        };
        if let Err(why) = &state {
            tracing::warn!("{why}");
        }
        Arc::new(Self { resource, scopes, inputs: Some(inputs), state: Mutex::new(state) })
    }

    pub fn fixed(served: Served, listeners: &Arc<Listeners<OnNamespace>>) -> Arc<Self> {
        let resource = served.kind.resource();
        let state = Mutex::new(Ok(Running::new(served, None, listeners)));
        Arc::new(Self { resource, scopes: Vec::new(), inputs: None, state })
    }

    pub fn served(&self) -> Result<Arc<Served>, Unserved> {
        self.state.lock().as_ref().map(|running| running.served.clone()).map_err(Unserved::clone)
    }

    pub async fn follow(self: Arc<Self>) {
        let Some(inputs) = &self.inputs else { return };
        loop {
            tokio::time::sleep(POLL).await;
            let is_healthy = self.state.lock().as_ref().is_ok_and(Running::is_healthy);
            if !is_healthy && self.refresh(inputs).await {
                for namespace in inputs.namespaces.buckets() {
                    notify(&inputs.listeners, &namespace);
                }
            }
        }
    }

    /// Says whether it has become available, another kind, or unavailable for a new reason.
    async fn refresh(&self, inputs: &WatchInputs) -> bool {
        let before = self.served();
        let state = match (find_kind(&self.resource, inputs).await, &before) {
            // A watch that is down for any other reason comes back by itself.
            (Ok(kind), Ok(served)) if kind == served.kind => return false,
            (Err(Unserved::Api(_)), Ok(_)) => return false,
            (Ok(kind), _) => Running::start(kind, &self.scopes, inputs).await,
            (Err(error), _) => Err(error),
        };
        match (&state, &before) {
            (Ok(_), _) => tracing::info!("watching {}", self.resource),
            (Err(why), Err(earlier)) if why.to_string() == earlier.to_string() => {}
            (Err(why), _) => tracing::warn!("{why}"),
        }
        let has_changed = match (&state, &before) {
            (Err(why), Err(earlier)) => discriminant(why) != discriminant(earlier),
            _ => true,
        };
        *self.state.lock() = state;
        has_changed
    }
}

async fn find_kind(
    resource: &ResourceName,
    inputs: &WatchInputs,
) -> Result<&'static Kind, Unserved> {
    match REPLACEABLE.iter().find(|kind| kind.resource() == *resource) {
        Some(kind) => Ok(kind),
        None => discover(inputs.watches.client(), resource).await,
    }
}

impl Running {
    async fn start(
        kind: &'static Kind,
        scopes: &[Scope],
        inputs: &WatchInputs,
    ) -> Result<Self, Unserved> {
        let WatchInputs { watches, grants, namespaces, listeners } = inputs;
        let watches = watches.separate();
        let served = Served::watch(kind, scopes, &watches, grants, namespaces).await?;
        Ok(Self::new(served, Some(watches), listeners))
    }

    fn new(
        served: Served,
        watches: Option<Watches>,
        listeners: &Arc<Listeners<OnNamespace>>,
    ) -> Self {
        let listeners = listeners.clone();
        let subscription =
            served.cache.subscribe(Arc::new(move |namespace| notify(&listeners, namespace)));
        Self { served: Arc::new(served), watches, _subscription: subscription }
    }

    fn is_healthy(&self) -> bool {
        self.watches.as_ref().is_none_or(|watches| watches.stale().is_empty())
    }
}

fn notify(listeners: &Listeners<OnNamespace>, namespace: &str) {
    for listener in listeners.all() {
        listener(namespace);
    }
}
