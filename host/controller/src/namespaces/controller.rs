//! What puts a namespace in the queue.

use super::drift::Drift;
use super::expiries::Expiries;
use crate::caches::Caches;
use crate::cluster::Subscription;
use crate::conflict_backoff::ConflictBackoff;
use crate::events::NamespaceEvents;
use crate::leadership::Leadership;
use crate::policies::PolicyHandle;
use crate::queue::{Priority, Queue};
use crate::rate_limit::jittered;
use parking_lot::Mutex;
use sakeeper_engine::holds::SpeedLimits;
use std::sync::Arc;
use std::time::Duration;

/// It lasts for one leadership.
pub struct NamespaceController<W> {
    pub queue: Arc<Queue>,
    /// `None` where nothing is written, or only once.
    pub events: Option<NamespaceEvents>,
    pub(super) policies: PolicyHandle,
    pub(super) caches: Arc<Caches>,
    pub(super) writer: W,
    /// They outlast a leadership, so that losing the Lease frees no deletions.
    pub(super) speed_limits: Arc<Mutex<SpeedLimits>>,
    pub(super) drift: Drift,
    pub(super) expiries: Expiries,
    pub(super) backoff: ConflictBackoff,
    pub(super) leadership: Leadership,
    _subscriptions: [Subscription; 2],
}

impl<W> NamespaceController<W> {
    /// Queues every namespace, and from now on each that a watch event concerns.
    pub fn start(
        writer: W,
        policies: PolicyHandle,
        caches: Arc<Caches>,
        speed_limits: Arc<Mutex<SpeedLimits>>,
        leadership: &Leadership,
    ) -> Arc<Self> {
        let queue = leadership.queues.create("serviceaccount", leadership.concurrency);
        let is_quiet = leadership.once || leadership.dry_run;
        let controller = Self {
            _subscriptions: [on_object_change(&caches, &queue), on_source_change(&caches, &queue)],
            queue,
            events: if is_quiet { None } else { Some(NamespaceEvents::new(&leadership.queues)) },
            expiries: Expiries::recorded_in(&caches),
            policies,
            caches,
            writer,
            speed_limits,
            drift: Drift::default(),
            backoff: ConflictBackoff::new("accounts", &leadership.queues.metrics),
            leadership: leadership.clone(),
        };
        controller.resync();
        Arc::new(controller)
    }

    /// Queues the namespaces that each new set concerns.
    pub async fn follow_sets(&self) -> ! {
        let mut sets = self.policies.subscribe();
        loop {
            let set = sets.borrow_and_update().clone();
            for namespace in set.pending.iter() {
                self.queue.add(namespace, Priority::Background);
            }
            self.speed_limits.lock().retain(|policy, _| set.get(policy).is_some());
            drop(set);
            if sets.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Queues each namespace when one of its bindings expires.
    pub async fn follow_the_clock(&self) -> ! {
        self.expiries.queue_when_due(&self.queue).await
    }

    /// Looks at every namespace again now and then, in case anything was missed.
    pub async fn resync_every(&self, period: Duration) -> ! {
        loop {
            tokio::time::sleep(jittered(period)).await;
            self.resync();
        }
    }

    pub fn resync(&self) {
        for namespace in self.caches.namespaces.buckets() {
            self.queue.add(&namespace, Priority::Background);
        }
    }
}

fn on_object_change(caches: &Caches, queue: &Arc<Queue>) -> Subscription {
    let accounts = caches.accounts.clone();
    let queue = queue.clone();
    caches.subscribe(Arc::new(move |namespace| {
        let priority = if accounts.has_any(namespace) { Priority::Live } else { Priority::New };
        queue.add(namespace, priority);
    }))
}

fn on_source_change(caches: &Caches, queue: &Arc<Queue>) -> Subscription {
    let namespaces = caches.namespaces.clone();
    let queue = queue.clone();
    let sweep = move || {
        for namespace in namespaces.buckets() {
            queue.add(&namespace, Priority::Background);
        }
    };
    Box::new([caches.sources.subscribe(sweep.clone()), caches.config_map_sources.subscribe(sweep)])
}
