//! Keeps each ServiceAccountPolicy's status current, and answers `sakeeper policy release`.

mod content;
mod finalizer;
mod kstatus;

use super::fights::Fights;
use super::keeper::Keeper;
use crate::cluster::{ApiError, Client, Kind, Part, Watches, Write};
use crate::document::status::{Release, Released, Status};
use crate::kinds::{Managed, RoleBinding};
use crate::model::{PolicyName, Whole, counted, hash};
use crate::pacer::backoff;
use crate::rollout::{ResourceFollower, Rollout};
use k8s_openapi::Resource;
use parking_lot::Mutex;
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

/// Counts are written at most this often. A verdict is written at once.
const PERIOD: Duration = Duration::from_secs(1);
/// A verdict waits a period for its sweep to end, and looks this often.
const GLANCE: Duration = Duration::from_millis(25);
/// How often to see whether unwatched RoleBindings have been deleted by hand.
const RECOUNT_PERIOD: Duration = Duration::from_secs(60);

pub struct StatusWriter {
    pub follower: Arc<ResourceFollower>,
    rollout: Rollout,
    lease: Option<String>,
    keeper: Arc<Keeper>,
    fights: Fights,
    /// By the resource's UID.
    memories: Mutex<HashMap<String, Memory>>,
    /// The RoleBindings of ours at the last look, while they are not watched.
    unwatched: Mutex<Option<usize>>,
}

#[derive(Default)]
struct Memory {
    /// The last status sent, and what the server kept of it: an older CRD drops fields.
    sent: Option<[Status; 2]>,
    last_release: Option<Released>,
    /// The generation whose verdict is new, and since when.
    judged: Option<(u64, Instant)>,
    /// Its leftovers of kinds that are not watched.
    unwatched: usize,
}

impl StatusWriter {
    pub fn new(
        follower: Arc<ResourceFollower>,
        rollout: Rollout,
        lease: Option<String>,
        keeper: Arc<Keeper>,
    ) -> Self {
        Self {
            fights: Fights::new("status", &rollout.metrics),
            follower,
            rollout,
            lease,
            keeper,
            memories: Mutex::default(),
            unwatched: Mutex::default(),
        }
    }

    /// `has_taken_over` is set once the budget has taken up what the status says.
    pub async fn keep_current(&self, client: &Client, has_taken_over: &SetOnce<()>) -> ! {
        let (serving, mut verdicts) = (&self.rollout.serving, self.follower.verdicts.subscribe());
        (*self.memories.lock(), *self.unwatched.lock()) = Default::default();
        serving.saved_revision.send_replace(Some(0));
        let writing = async {
            let (mut failures, mut saved) = (0, 0);
            loop {
                verdicts.mark_unchanged();
                let (revision, is_whole) =
                    (serving.budgets.lock().revision(), has_taken_over.initialized());
                let (is_waiting, error) = self.write_all(client, is_whole, revision == saved).await;
                saved = revision;
                serving.saved_revision.send_replace(error.is_none().then_some(revision));
                let mut pause = if is_waiting { GLANCE } else { PERIOD };
                if let Some(error) = &error {
                    tracing::warn!("{error}");
                    // The other policies' statuses must go on being written.
                    pause = if self.rollout.is_set() {
                        PERIOD * 2
                    } else {
                        backoff(PERIOD, failures, Duration::from_secs(30))
                    };
                }
                failures = if error.is_some() { failures + 1 } else { 0 };
                tokio::select! {
                    _ = verdicts.changed() => {}
                    _ = has_taken_over.wait(), if !is_whole => {}
                    () = serving.save_now.notified(), if error.is_none() => {}
                    () = sleep(pause) => {}
                }
            }
        };
        tokio::select! { never = writing => never, never = self.recount_unwatched(client) => never }
    }

    /// One last write, if it is quick.
    pub async fn finish(&self, client: &Client, has_taken_over: &SetOnce<()>) {
        let _ = timeout(PERIOD, self.write_all(client, has_taken_over.initialized(), false)).await;
    }

    /// Says whether any verdict is waiting for its sweep, and gives the last error.
    async fn write_all(
        &self,
        client: &Client,
        has_taken_over: bool,
        may_wait: bool,
    ) -> (bool, Option<ApiError>) {
        let (resources, mut is_waiting, mut error) = (self.follower.resources(), false, None);
        self.memories.lock().retain(|uid, _| resources.iter().any(|it| it.meta.uid == *uid));
        for resource in &resources {
            // First, so that whoever sees a verdict can count on `onDelete`.
            error = finalizer::add(client, &self.follower, resource).await.err().or(error);
            if may_wait && self.waits_for_sweep(resource) {
                is_waiting = true;
                continue;
            }
            error = self.write(client, resource, has_taken_over).await.err().or(error);
            let done = finalizer::remove(
                client,
                &self.follower,
                resource,
                has_taken_over.then_some(&self.rollout),
            );
            error = done.await.err().or(error);
        }
        (is_waiting, error)
    }

    /// Most sweeps are short, and then one write can say both that it is accepted and that it is done.
    fn waits_for_sweep(&self, resource: &Whole) -> bool {
        let name = resource.meta.name.as_str();
        let Some(verdict) = self.follower.verdicts.borrow().get(name).cloned() else {
            return false;
        };
        let mut memories = self.memories.lock();
        let judged = &mut memories.entry(resource.meta.uid.clone()).or_default().judged;
        judged.take_if(|(generation, _)| *generation != verdict.generation);
        let (_, since) = judged.get_or_insert((verdict.generation, Instant::now()));
        verdict.refusal.is_none()
            && since.elapsed() < PERIOD
            && kstatus::unswept(name, &self.rollout) != Some(0)
    }

    async fn write(
        &self,
        client: &Client,
        resource: &Whole,
        has_taken_over: bool,
    ) -> Result<(), ApiError> {
        let (name, uid) = (PolicyName::from(resource.meta.name.as_str()), &resource.meta.uid);
        let Some(verdict) = self.follower.verdicts.borrow().get(&name).cloned() else {
            return Ok(());
        };
        // A policy is not announced before it is known what it holds.
        if verdict.uid != *uid || (verdict.serving.is_some() && !has_taken_over) {
            return Ok(());
        }
        let stored = Status::of_resource(&resource.json);
        let sent = self.memories.lock().get(uid).and_then(|it| it.sent.clone());
        let current = sent.filter(|[_, kept]| *kept == stored).map_or(stored, |[sent, _]| sent);
        let mut status = current.clone();
        if has_taken_over {
            status.last_release = self.answer(resource, &current);
            let unwatched =
                content::removals(&mut status, &name, &self.rollout, *self.unwatched.lock());
            let mut memories = self.memories.lock();
            memories.entry(uid.clone()).or_default().unwatched = unwatched;
            self.rollout
                .ledger
                .set_unwatched(memories.values().map(|it| it.unwatched).max().unwrap_or(0));
        }
        kstatus::judge(&mut status, &verdict, kstatus::unswept(&name, &self.rollout));
        status.followed = match &self.follower.names[..] {
            [] => vec!["*".to_owned()],
            [_] => Vec::new(),
            names => names.to_vec(),
        };
        status.lease.clone_from(&self.lease);
        content::finish(&mut status, verdict, &self.rollout, resource);
        // A count that release 1 did not keep is no reason for a write by itself.
        if (Status { bindings: current.bindings.and(status.bindings), ..status.clone() }) == current
        {
            return Ok(());
        }
        // So that whoever sees a module accepted can count on a restart.
        if status.active_digest != current.active_digest || status.accepted != current.accepted {
            self.keeper.keep(client, &self.rollout.serving, &self.follower.statuses()).await;
        }
        let target = Kind::POLICY.all().named(&name).status();
        let conditions = Vec::from_iter(status.conditions.iter().map(|it| (&it.type_, &it.status)));
        let intent = hash((json!(Status { conditions: Vec::new(), ..status.clone() }), conditions));
        if self.fights.pause_and_warn(&target.to_string(), intent).is_some() {
            return Ok(());
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let written = client.write::<serde_json::Value>(&target, Write::JsonPatch(&patch)).await;
        let Some(written) = ApiError::unless_gone(written)? else { return Ok(()) };
        self.fights.wrote(target.to_string(), intent);
        let (kept, mut memories) = (Status::of_resource(&written), self.memories.lock());
        let memory = memories.entry(uid.clone()).or_default();
        if kept.removals != status.removals
            && memory.sent.as_ref().is_none_or(|[sent, kept]| sent.removals == kept.removals)
        {
            tracing::warn!(
                "the CRD is too old to keep what was removed and held across a restart; run \
                 `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`"
            );
        }
        memory.sent = Some([status, kept]);
        serde_json::from_value(written)
            .into_iter()
            .for_each(|wire| self.follower.store.learn(wire));
        Ok(())
    }

    /// Carries out the resource's request for a release, unless that has been done.
    fn answer(&self, resource: &Whole, status: &Status) -> Option<Released> {
        let mut memories = self.memories.lock();
        let memory = memories.entry(resource.meta.uid.clone()).or_default();
        let last = memory.last_release.clone().or(status.last_release.clone());
        let is_new =
            |release: &Release| last.as_ref().is_none_or(|it| it.request != release.request);
        let Some(release) = Release::of_resource(&resource.json).filter(is_new) else {
            return last;
        };
        let objects = self.rollout.serving.release(&resource.meta.name.as_str().into(), &release);
        tracing::info!("released the removals from {} on request", counted(objects, "object"));
        Some(memory.last_release.insert(Released { request: release.request, objects }).clone())
    }

    /// Without the right to list them, the status goes on saying what it last knew.
    async fn recount_unwatched(&self, client: &Client) -> ! {
        type Api = <RoleBinding as Managed>::Api;
        let Rollout { caches, grants, .. } = &self.rollout;
        let mut may_remain = caches.of_kind(Api::KIND).is_none()
            && self.follower.statuses().values().any(content::may_have_bindings);
        while may_remain {
            let parts = Part::covering(Kind::of::<Api>(), grants, &caches.namespaces);
            if let Ok(store) = Watches::new(client.clone(), None).start(parts).await {
                let count = store.count(RoleBinding::is_marked);
                (*self.unwatched.lock(), may_remain) = (Some(count), count > 0);
            }
            sleep(RECOUNT_PERIOD).await;
        }
        std::future::pending().await
    }
}
