//! The two controllers of one process, stepped by hand.

use super::policies::policy;
use super::server::{Server, let_others_run};
use crate::leadership::Leadership;
use crate::loader::Refusal;
use crate::metrics::Metrics;
use crate::namespaces::NamespaceController;
use crate::policies::{
    Candidate, Message, Overview, PolicyController, PolicyHandle, RolloutResult, Swapper,
};
use crate::policy_set::{Policy, PolicySet};
use crate::policy_source::history_of;
use crate::queue::{Concurrency, Next, Queues};
use crate::resource::{Removals, Revision, Status};
use crate::workers::{Reconcile, ReconcileResult};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use sakeeper_engine::document::Spec;
use sakeeper_engine::holds::Hold;
use sakeeper_engine::model::{Grants, Note, PolicyName, ResourceGrant};
use sakeeper_engine::planning::{Follows, Peers};
use sakeeper_engine::testing::{ACCOUNT, BINDING, NAMESPACE, OBJECT_KINDS, Objects, SOURCE};
use std::cell::RefCell;
use std::sync::Arc;

pub struct Process {
    /// The one policy that it follows.
    name: PolicyName,
    pub policies: PolicyHandle,
    swapper: Swapper,
    pub server: Server,
    pub namespaces: Arc<NamespaceController<Server>>,
    tasks: Tasks,
}

/// What a real process would spawn. None of them ends.
#[derive(Default)]
struct Tasks(RefCell<Vec<LocalBoxFuture<'static, ()>>>);

impl Tasks {
    fn add(&self, task: impl Future<Output = ()> + 'static) {
        self.0.borrow_mut().push(tokio::task::unconstrained(task).boxed_local());
    }

    fn poll(&self) {
        for task in self.0.borrow_mut().iter_mut() {
            assert!(task.now_or_never().is_none());
        }
    }

    /// Each poll of this is one poll of the work, and one of the tasks.
    async fn beside<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(tokio::task::unconstrained(work));
        loop {
            if let Some(result) = (&mut work).now_or_never() {
                return result;
            }
            self.poll();
            let_others_run().await;
        }
    }
}

fn candidate(policy: Policy, status: &Status) -> Candidate {
    Candidate {
        policy,
        requested_as: Default::default(),
        stand_in: None,
        history: history_of(status),
    }
}

fn grants() -> Grants {
    let whole = OBJECT_KINDS.map(|kind| ResourceGrant { resource: kind.resource(), name: None });
    Grants {
        roles: vec!["ClusterRole/edit".parse().unwrap()],
        config_maps: vec![SOURCE.parse().unwrap()],
        resources: whole.into(),
        ..Grants::default()
    }
}

impl Process {
    /// Lists the objects and takes the policy, as a start does.
    pub async fn start(
        objects: &Arc<Mutex<Objects>>,
        policy: Policy,
        status: Option<&Status>,
    ) -> Self {
        let name = policy.name.clone();
        let server = Server::connect(objects);
        let caches = server.caches.clone();
        let metrics = Metrics::new();
        let peers = Peers { follows: Follows::Names(vec![name.to_string()]), others: None };
        let empty = PolicySet::empty(peers, Arc::new(grants()), metrics.clone());
        let controller = PolicyController::new(empty, caches.clone(), metrics.clone());
        let policies = controller.handle();
        let tasks = Tasks::default();
        tasks.add(controller.run());

        let status = status.cloned().unwrap_or_default();
        let swapper = Swapper {
            policies: policies.clone(),
            caches: caches.clone(),
            metrics: metrics.clone(),
        };
        policies.send(Message::Enrol(Policy::unloaded(&name, Spec::default())));
        tasks.beside(swapper.activate(candidate(policy, &status))).await.unwrap();
        policies.send(Message::Open);
        tasks.beside(policies.take_over([(name.clone(), status)].into())).await;

        let leadership = Leadership {
            stop: Default::default(),
            fence: None,
            queues: Queues::new(metrics),
            concurrency: Concurrency { workers: 16, is_rate_limited: true },
            once: false,
            dry_run: false,
        };
        let namespaces = NamespaceController::start(
            server.clone(),
            policies.clone(),
            caches,
            Arc::default(),
            &leadership,
        );
        let following = namespaces.clone();
        tasks.add(async move { following.follow_sets().await });
        Self { name, policies, swapper, server, namespaces, tasks }
    }

    /// Lets the policy controller handle what it has been sent. Says whether it published a set.
    pub fn step_policies(&self) -> bool {
        let before = self.policies.current();
        self.tasks.poll();
        !Arc::ptr_eq(&before, &self.policies.current())
    }

    /// One reconcile of the next namespace, if one is waiting.
    pub async fn reconcile_next(&self) -> Option<ReconcileResult> {
        self.step_policies();
        let (namespace, _) = self.namespaces.queue.take().now_or_never()?;
        Some(self.reconcile(namespace).await)
    }

    /// For a namespace that was taken from the queue.
    pub async fn reconcile(&self, namespace: Arc<str>) -> ReconcileResult {
        let result = self.namespaces.reconcile(&namespace).await;
        let next = match result {
            ReconcileResult::Done | ReconcileResult::Rest(_) => Next::Done,
            ReconcileResult::Revisit(delay) => Next::After(delay),
            ReconcileResult::Failed | ReconcileResult::FailedForNow => Next::Retry,
        };
        self.namespaces.queue.finish(namespace, next);
        result
    }

    pub async fn offer(&self, policy: Policy) -> Result<(), Refusal> {
        let candidate = candidate(policy, &self.status());
        let result = self.tasks.beside(self.swapper.offer(&self.name, Ok(candidate))).await;
        self.policies.send(Message::RolloutEnded(RolloutResult {
            name: self.name.clone(),
            uid: String::new(),
            requested_as: Default::default(),
            refusal: result.clone().err(),
        }));
        result
    }

    fn overview(&self) -> Overview {
        let mut overview = std::pin::pin!(self.tasks.beside(self.policies.overview()));
        std::iter::repeat_with(|| (&mut overview).now_or_never()).flatten().next().unwrap()
    }

    pub fn serving(&self) -> Policy {
        self.policies.current().incumbent(&self.name).unwrap().clone()
    }

    pub fn notes(&self, namespace: &str) -> Vec<Note> {
        self.overview().summaries.remove(namespace).unwrap_or_default().notes.to_vec()
    }

    pub fn hold(&self) -> Option<Hold> {
        self.overview().policies[&self.name].hold.clone()
    }

    pub fn held_objects(&self) -> usize {
        self.overview().held_objects()
    }

    /// As `policy release` does for a first version or for deletions.
    pub fn release(&self, id: &str) {
        self.policies.send(Message::Release(self.name.clone(), id.to_owned()));
        self.step_policies();
    }

    /// As much of the status as a restart reads.
    pub fn status(&self) -> Status {
        let overview = self.overview();
        let standing = &overview.policies[&self.name];
        let serving = self.serving();
        let id = if standing.is_admitted { Some(serving.id) } else { None };
        let accepted = Revision::new(1, Spec::clone(&serving.spec), None, id);
        let (hold_id, max_removals) =
            standing.hold.clone().map(|hold| (hold.id, hold.max_removals)).unzip();
        Status {
            removals: Removals { hold_id, max_removals, ..Removals::default() },
            held_removals: overview.held_objects(),
            accepted: Some(accepted),
            ..Status::default()
        }
    }

    /// Delivers every event and runs every reconcile that is due, and returns what that wrote.
    pub async fn settle(&self) -> Vec<String> {
        let deliver = || [NAMESPACE, ACCOUNT, BINDING].iter().any(|kind| self.server.deliver(kind));
        while deliver() || self.reconcile_next().await.is_some() {}
        let log = std::mem::take(&mut *self.server.log.lock());
        log.iter().map(|(namespace, change)| format!("{namespace}: {change}")).collect()
    }
}

/// Namespaces `n0` and so on with these labels, and a process that has converged on them.
pub async fn converged(namespaces: usize, labels: &str, spec: &str) -> Process {
    let objects: Arc<Mutex<Objects>> = Arc::default();
    for number in 0..namespaces {
        objects.lock().label(&format!("n{number}"), labels);
    }
    let process = Process::start(&objects, policy(spec), None).await;
    process.settle().await;
    process
}
