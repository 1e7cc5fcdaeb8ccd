//! The parts of a running controller, wired to [`Objects`] and stepped by hand.

use super::objects::{ACCOUNT, BINDING, NAMESPACE, Objects, key, wire};
use crate::cluster::{ApiError, Caches, Failure, Store};
use crate::controller::Leadership;
use crate::controller::accounts::apply::{Applied, Apply};
use crate::controller::accounts::reconcile::Reconciler;
use crate::controller::queue::{Concurrency, Next, Queues};
use crate::controller::workers::{Reconcile, TurnEnd};
use crate::document::Spec;
use crate::document::status::{Removals, Revision, Status};
use crate::engine::{Engine, Member};
use crate::kinds::{Action, Change, Follows, Peers, RoleBinding, ServiceAccount, Snapshot};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::model::{Grants, Hold, Namespace, PolicyName, Trimmed};
use crate::modules::Refusal;
use crate::rollout::{Active, History, Rollout, Serving};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

pub enum Fate {
    Delivered,
    Refused(Failure),
    ReplyLost,
}

type Rule = Box<dyn FnMut(&mut Objects, &str, &Change) -> Fate + Send>;

#[derive(Clone)]
pub struct Writer {
    pub objects: Arc<Mutex<Objects>>,
    /// Decides each write's fate, and may get in ahead of it.
    pub rule: Arc<Mutex<Rule>>,
    /// What was written, in order.
    pub log: Arc<Mutex<Vec<(String, Change)>>>,
    /// How many events of each kind the caches have had.
    delivered: Arc<Mutex<BTreeMap<String, usize>>>,
    caches: Arc<Caches>,
    bindings: Arc<Store<RoleBinding>>,
}

impl Apply for Writer {
    async fn apply(&self, to: &Snapshot, change: &Change) -> Result<Applied, ApiError> {
        let (namespace, fail) = (to.name(), |failure| ApiError::new("write", "it", failure));
        in_transit().await;
        let fate = self.rule.lock()(&mut self.objects.lock(), namespace, change);
        if let Fate::Refused(failure) = fate {
            return Err(fail(failure));
        }
        let written = self.objects.lock().apply(namespace, change);
        self.log.lock().extend(written.then(|| (namespace.to_owned(), change.clone())));
        let key = key(change.object.kind, namespace, &change.object.name);
        let reply = self.objects.lock().all.get(&key).cloned();
        in_transit().await;
        match change.object.kind {
            _ if matches!(fate, Fate::ReplyLost) => {
                return Err(fail(Failure::Unreadable(String::new())));
            }
            ACCOUNT => file(&self.caches.accounts, namespace, change, reply),
            _ => file(&self.bindings, namespace, change, reply),
        }
        Ok(if written { Applied::Written } else { Applied::Outdated })
    }
}

/// Lets others run. tokio's own would wait for its scheduler, which a run stepped by hand never enters.
async fn in_transit() {
    let mut has_arrived = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_arrived, true) { Poll::Ready(()) } else { Poll::Pending }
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

pub struct Process {
    /// The one policy that it follows.
    name: PolicyName,
    pub rollout: Rollout,
    pub writer: Writer,
    pub reconciler: Arc<Reconciler<Writer>>,
}

impl Process {
    /// Lists the objects and takes the policy, as a start does. It may bind `edit`.
    pub async fn start(
        objects: &Arc<Mutex<Objects>>,
        policy: Member,
        status: Option<&Status>,
    ) -> Self {
        let (accounts, bindings) =
            (Store::<ServiceAccount>::listed(), Store::<RoleBinding>::listed());
        let managed = vec![accounts.clone() as _, bindings.clone() as _];
        let caches = Arc::new(Caches {
            namespaces: Store::listed(),
            accounts,
            secrets: Arc::default(),
            managed,
        });
        let rule: Rule = Box::new(|_, _, _| Fate::Delivered);
        let (objects, rule) = (objects.clone(), Arc::new(Mutex::new(rule)));
        let (log, delivered) = Default::default();
        let writer = Writer { objects, rule, log, delivered, caches: caches.clone(), bindings };
        writer.list();

        let roles = vec!["ClusterRole/edit".parse().unwrap()];
        let (grants, metrics) = (Arc::new(Grants { roles, ..Grants::default() }), Metrics::new());
        let name = policy.name.clone();
        let peers = Peers { follows: Follows::Names(vec![name.to_string()]), others: None };
        let empty = Active::new(Engine::new(Vec::new(), peers, grants.clone()), metrics.clone());
        let (serving, ledger) = (Serving::new(empty), Ledger::new(metrics.clone()));
        let leadership = Leadership {
            stop: Default::default(),
            fence: None,
            queues: Queues::new(metrics.clone()),
            concurrency: Concurrency { workers: 16, is_rate_limited: true },
            once: false,
            dry_run: false,
        };
        let rollout = Rollout { serving, grants, caches, ledger, metrics };
        let history = status.map(History::of).unwrap_or_default();
        rollout.activate(policy, None, &history).await.unwrap();
        rollout.serving.open();
        let statuses = status.map(|status| (name.clone(), status.clone())).into_iter().collect();
        rollout.take_over(&statuses).await.join_all().await;
        let Rollout { serving, caches, ledger, .. } = &rollout;
        let reconciler = Reconciler::start(writer.clone(), caches, ledger, serving, &leadership);
        Self { name, rollout, writer, reconciler }
    }

    /// One turn at the next namespace, if one is waiting.
    pub async fn turn(&self) -> Option<TurnEnd> {
        let (namespace, _) = self.reconciler.queue.take().now_or_never()?;
        Some(self.turn_at(namespace).await)
    }

    /// For a namespace that was taken from the queue.
    pub async fn turn_at(&self, namespace: Arc<str>) -> TurnEnd {
        let end = self.reconciler.reconcile(&namespace).await;
        let next = match end {
            TurnEnd::Done | TurnEnd::Rest(_) => Next::Done,
            TurnEnd::Revisit(delay) => Next::After(delay),
            TurnEnd::Failed | TurnEnd::FailedForNow => Next::Retry,
        };
        self.reconciler.queue.finish(namespace, next);
        end
    }

    pub async fn offer(&self, policy: Member) -> Result<(), Refusal> {
        self.rollout.offer(&self.name, Ok(policy), None, &History::of(&self.status())).await
    }

    pub fn hold(&self) -> Option<Hold> {
        self.rollout.serving.holds.lock().of(&self.name).hold()
    }

    pub fn held_objects(&self) -> usize {
        self.hold().map_or(0, |hold| hold.objects)
    }

    /// As `policy release` does for a first version or for deletions.
    pub fn release(&self, id: &str) {
        self.rollout.serving.release(&self.name, id);
    }

    /// As much of the status as a restart reads.
    pub fn status(&self) -> Status {
        let (serving, hold) = (self.rollout.incumbent(&self.name).unwrap(), self.hold());
        let id = self.rollout.is_admitted(&self.name).then_some(serving.id);
        let accepted = Revision { tag: None, generation: 1, spec: Spec::clone(&serving.spec), id };
        let (hold_id, max_removals) = hold.map(|hold| (hold.id, hold.max_removals)).unzip();
        Status {
            removals: Removals { hold_id, max_removals },
            held_removals: self.held_objects(),
            accepted: Some(accepted),
            ..Status::default()
        }
    }

    /// Delivers every event and takes every turn that is due, and returns what that wrote.
    pub async fn settle(&self) -> Vec<String> {
        let deliver = || [NAMESPACE, ACCOUNT, BINDING].iter().any(|kind| self.writer.deliver(kind));
        while deliver() || self.turn().await.is_some() {}
        let log = std::mem::take(&mut *self.writer.log.lock());
        log.iter().map(|(namespace, change)| format!("{namespace}: {change}")).collect()
    }
}

impl Writer {
    fn list(&self) {
        let objects = self.objects.lock();
        let mut all: Vec<_> = objects.all.iter().map(|(key, it)| (key.0, it.clone())).collect();
        let version = |it: &Value| it["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
        all.sort_by_key(|(_, object)| version(object));
        all.iter().for_each(|(kind, object)| self.file_event(kind, object, false));
        let counts = objects.events.iter().map(|(kind, events)| (kind.to_string(), events.len()));
        *self.delivered.lock() = counts.collect();
    }

    /// Delivers the oldest event of one kind, if there is one.
    pub fn deliver(&self, kind: &str) -> bool {
        let mut delivered = self.delivered.lock();
        let next = delivered.entry(kind.to_owned()).or_default();
        let event = self.objects.lock().events.get(kind).and_then(|all| all.get(*next).cloned());
        *next += usize::from(event.is_some());
        event.map(|(object, deleted)| self.file_event(kind, &object, deleted)).is_some()
    }

    fn file_event(&self, kind: &str, object: &Value, deleted: bool) {
        match kind {
            NAMESPACE => self.caches.namespaces.apply(None, wire::<Namespace>(object), deleted),
            ACCOUNT => self.caches.accounts.apply(None, wire::<ServiceAccount>(object), deleted),
            _ => self.bindings.apply(None, wire::<RoleBinding>(object), deleted),
        }
    }
}

/// Namespaces `n0` and so on with these labels, and a process that has converged on them.
pub async fn converged(namespaces: usize, labels: &str, spec: &str) -> Process {
    let objects: Arc<Mutex<Objects>> = Arc::default();
    (0..namespaces).for_each(|n| objects.lock().label(&format!("n{n}"), labels));
    let process = Process::start(&objects, super::policy(spec), None).await;
    process.settle().await;
    process
}
