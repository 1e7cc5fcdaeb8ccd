//! Keeps each ServiceAccountPolicy's status current.

mod content;
mod finalizer;
mod kstatus;

use super::fights::Fights;
use super::keeper::Keeper;
use crate::cluster::{ApiError, Client, Kind, Write};
use crate::document::status::Status;
use crate::model::{PolicyName, Whole, hash};
use crate::rollout::{ResourceFollower, Rollout};
use parking_lot::Mutex;
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

/// Counts are written at most this often. A verdict is written at once.
const PERIOD: Duration = Duration::from_secs(1);
/// A verdict waits a period for its sweep to end, and looks this often.
const GLANCE: Duration = Duration::from_millis(25);

pub struct StatusWriter {
    pub follower: Arc<ResourceFollower>,
    rollout: Rollout,
    lease: Option<String>,
    keeper: Arc<Keeper>,
    fights: Fights,
    /// By the resource's UID.
    memories: Mutex<HashMap<String, Memory>>,
}

#[derive(Default)]
struct Memory {
    /// The last status sent, and what the server kept of it: an older CRD drops fields.
    sent: Option<[Status; 2]>,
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
        }
    }

    /// `has_taken_over` is set once it is known what is held.
    pub async fn keep_current(&self, client: &Client, has_taken_over: &SetOnce<()>) -> ! {
        let mut verdicts = self.follower.verdicts.subscribe();
        self.memories.lock().clear();
        let mut complaint = None;
        loop {
            verdicts.mark_unchanged();
            let is_whole = has_taken_over.initialized();
            let (is_waiting, error) = self.write_all(client, is_whole, true).await;
            let error = error.map(|error| error.to_string());
            if error != complaint
                && let Some(error) = &error
            {
                tracing::warn!("{error}");
            }
            complaint = error;
            // The other policies' statuses must go on being written, so the pause does not grow.
            let pause = match complaint {
                Some(_) => PERIOD * 2,
                None if is_waiting => GLANCE,
                None => PERIOD,
            };
            tokio::select! {
                _ = verdicts.changed() => {}
                _ = has_taken_over.wait(), if !is_whole => {}
                () = sleep(pause) => {}
            }
        }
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
            && self.rollout.unswept(&name.into()) != Some(0)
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
            let unwatched = content::counts(&mut status, &name, &self.rollout);
            let mut memories = self.memories.lock();
            memories.entry(uid.clone()).or_default().unwatched = unwatched;
            self.rollout
                .ledger
                .set_unwatched(memories.values().map(|it| it.unwatched).max().unwrap_or(0));
        }
        let hold = self.rollout.serving.holds.lock().of(&name).hold();
        let unswept = self.rollout.unswept(&name);
        if verdict.serving.is_some() {
            content::hold(&mut status, &name, hold.as_ref(), unswept);
        }
        kstatus::judge(&mut status, &name, &verdict, hold.as_ref(), unswept);
        status.followed = self.followed();
        status.lease.clone_from(&self.lease);
        content::finish(&mut status, &name, verdict, &self.rollout, resource);
        if status == current {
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
        if kept.accepted != status.accepted
            && memory.sent.as_ref().is_none_or(|[sent, kept]| sent.accepted == kept.accepted)
        {
            tracing::warn!(
                "the CRD is too old to keep which version was let in across a restart; run \
                 `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`"
            );
        }
        memory.sent = Some([status, kept]);
        serde_json::from_value(written)
            .into_iter()
            .for_each(|wire| self.follower.store.learn(wire));
        Ok(())
    }

    /// Nothing if it is only one policy, which is the usual case.
    fn followed(&self) -> Vec<String> {
        if self.follower.source.all {
            return vec!["*".to_owned()];
        }
        let mut names = BTreeSet::from_iter(self.follower.source.names.iter().cloned());
        names.extend(self.follower.resources().iter().map(|resource| resource.meta.name.clone()));
        if names.len() > 1 { names.into_iter().collect() } else { Vec::new() }
    }
}
