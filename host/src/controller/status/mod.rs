//! Keeps the ServiceAccountPolicy's status current, and answers `sakeeper policy release`.

mod content;

use super::fights::Fights;
use crate::cluster::{ApiError, Client, Kind, Part, Watches, Write};
use crate::document::status::{Release, Released, Status};
use crate::kinds::{Managed, RoleBinding};
use crate::model::{Whole, counted, hash};
use crate::pacer::backoff;
use crate::rollout::{ResourceFollower, Rollout};
use k8s_openapi::Resource;
use parking_lot::Mutex;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

/// Counts are written at most this often. A verdict is written at once.
const PERIOD: Duration = Duration::from_secs(1);
/// How often to see whether unwatched RoleBindings have been deleted by hand.
const RECOUNT_PERIOD: Duration = Duration::from_secs(60);

pub struct StatusWriter {
    pub follower: Arc<ResourceFollower>,
    rollout: Rollout,
    fights: Fights,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The last status sent, and what the server kept of it: an older CRD drops fields.
    sent: Option<[Status; 2]>,
    last_release: Option<Released>,
    /// The RoleBindings of ours at the last look, while they are not watched.
    unwatched: Option<usize>,
}

impl StatusWriter {
    pub fn new(follower: Arc<ResourceFollower>, rollout: Rollout) -> Self {
        Self {
            fights: Fights::new("status", &rollout.metrics),
            follower,
            rollout,
            memory: Mutex::default(),
        }
    }

    /// `has_taken_over` is set once the budget has taken up what the status says.
    pub async fn keep_current(&self, client: &Client, has_taken_over: &SetOnce<()>) -> ! {
        let (active, mut verdicts) = (&self.rollout.active, self.follower.verdict.subscribe());
        *self.memory.lock() = Memory::default();
        active.saved_revision.send_replace(Some(0));
        let writing = async {
            let mut failures = 0;
            loop {
                verdicts.mark_unchanged();
                let (revision, is_whole) =
                    (active.budget.lock().revision(), has_taken_over.initialized());
                if let Err(error) = self.write(client, is_whole).await {
                    tracing::warn!("{error}");
                    active.saved_revision.send_replace(None);
                    sleep(backoff(PERIOD, failures, Duration::from_secs(30))).await;
                    failures += 1;
                    continue;
                }
                failures = 0;
                active.saved_revision.send_replace(Some(revision));
                tokio::select! {
                    _ = verdicts.changed() => {}
                    _ = has_taken_over.wait(), if !is_whole => {}
                    () = active.save_now.notified() => {}
                    () = sleep(PERIOD) => {}
                }
            }
        };
        tokio::select! { never = writing => never, never = self.recount_unwatched(client) => never }
    }

    /// One last write, if it is quick.
    pub async fn finish(&self, client: &Client, has_taken_over: &SetOnce<()>) {
        let _ = timeout(PERIOD, self.write(client, has_taken_over.initialized())).await;
    }

    async fn write(&self, client: &Client, has_taken_over: bool) -> Result<(), ApiError> {
        let verdict = self.follower.verdict.borrow().clone();
        let Some((verdict, resource)) = verdict.zip(self.follower.store.only()) else {
            return Ok(());
        };
        // A policy is not announced before it is known what it holds.
        if verdict.uid != resource.meta.uid || (verdict.serving.is_some() && !has_taken_over) {
            return Ok(());
        }
        let stored = Status::of_resource(&resource.json);
        let sent = self.memory.lock().sent.clone().filter(|[_, kept]| *kept == stored);
        let current = sent.map_or(stored, |[sent, _]| sent);
        let mut status = current.clone();
        if has_taken_over {
            status.last_release = self.answer(&resource, &current);
            content::removals(
                &mut status,
                &resource.meta.name,
                &self.rollout,
                self.memory.lock().unwatched,
            );
        }
        content::finish(&mut status, verdict, &self.rollout, &resource);
        // A count that release 1 did not keep is no reason for a write by itself.
        if (Status { bindings: current.bindings.and(status.bindings), ..status.clone() }) == current
        {
            return Ok(());
        }
        let target = Kind::POLICY.all().named(&self.follower.name).status();
        let intent = hash(json!(Status { conditions: Vec::new(), ..status.clone() }));
        if self.fights.pause_and_warn(&target.to_string(), intent).is_some() {
            return Ok(());
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": resource.meta.uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let written: serde_json::Value = client.write(&target, Write::JsonPatch(&patch)).await?;
        self.fights.wrote(target.to_string(), intent);
        let kept = Status::of_resource(&written);
        let mut memory = self.memory.lock();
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
        let mut memory = self.memory.lock();
        let last = memory.last_release.clone().or(status.last_release.clone());
        let is_new =
            |release: &Release| last.as_ref().is_none_or(|it| it.request != release.request);
        let Some(release) = Release::of_resource(&resource.json).filter(is_new) else {
            return last;
        };
        let objects = self.rollout.active.release(&release);
        tracing::info!("released the removals from {} on request", counted(objects, "object"));
        Some(memory.last_release.insert(Released { request: release.request, objects }).clone())
    }

    /// Without the right to list them, the status goes on saying what it last knew.
    async fn recount_unwatched(&self, client: &Client) -> ! {
        type Api = <RoleBinding as Managed>::Api;
        let Rollout { caches, grants, .. } = &self.rollout;
        let mut may_remain = self.follower.store.only().is_some_and(|resource| {
            caches.of_kind(Api::KIND).is_none()
                && content::may_have_bindings(&Status::of_resource(&resource.json))
        });
        while may_remain {
            let parts = Part::covering(Kind::of::<Api>(), grants, &caches.namespaces);
            if let Ok(store) = Watches::new(client.clone(), None).start(parts).await {
                let count = store.count(RoleBinding::is_marked);
                (self.memory.lock().unwatched, may_remain) = (Some(count), count > 0);
            }
            sleep(RECOUNT_PERIOD).await;
        }
        std::future::pending().await
    }
}
