//! When the statuses are written: at once for a verdict, and otherwise once a second or less often.

use super::leftovers::Unwatched;
use super::{conditions, content, finalizer};
use crate::caches::Caches;
use crate::cluster::{ApiError, Client};
use crate::conflict_backoff::ConflictBackoff;
use crate::keeper::ModuleKeeper;
use crate::metrics::WebhookState;
use crate::policies::{Message, Overview, PolicyHandle, PolicyOverview, Verdict};
use crate::policy_source::PolicyResources;
use crate::resource::{ServiceAccountPolicy, Status};
use kube::api::{Patch, PatchParams};
use sakeeper_engine::model::{Grants, hash};
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

const PERIOD: Duration = Duration::from_secs(1);
/// In a very large cluster the period grows, so that counting takes at most a fiftieth of the time.
const PAUSE_PER_WORK: u32 = 50;
/// A verdict waits up to a period for its sweep to end, and looks this often.
const PERIOD_WHILE_WAITING: Duration = Duration::from_millis(25);

/// It lasts for one leadership.
pub struct StatusWriter<'a> {
    pub client: &'a Client,
    pub resources: &'a PolicyResources,
    pub policies: &'a PolicyHandle,
    pub caches: &'a Caches,
    pub keeper: &'a ModuleKeeper,
    pub webhook: &'a watch::Receiver<WebhookState>,
    pub lease: Option<&'a str>,
    pub backoff: &'a ConflictBackoff,
    /// By the resource's UID. It starts empty.
    pub memories: HashMap<String, Memory>,
}

#[derive(Default)]
pub struct Memory {
    last_write: Option<LastWrite>,
    /// The generation whose verdict is new, and since when.
    judged: Option<(u64, Instant)>,
    /// Its leftovers of kinds that are not watched.
    unwatched: usize,
    /// How long its status last took to work out, which is mostly counting the cached objects.
    took: Duration,
    /// What was last logged of a status that cannot be read.
    problem: Option<String>,
}

/// The two differ under an older CRD, which drops fields.
struct LastWrite {
    sent: Status,
    stored: Status,
}

/// How one pass over all the resources went.
#[derive(Default)]
struct Pass {
    is_any_waiting: bool,
    last_error: Option<String>,
}

impl StatusWriter<'_> {
    pub async fn keep_current(&mut self) -> ! {
        let mut verdicts = self.policies.subscribe_to_verdicts();
        let mut logged_error = None;
        loop {
            verdicts.mark_unchanged();
            let Pass { is_any_waiting, last_error } = self.write_all(true).await;
            if let Some(error) = &last_error
                && last_error != logged_error
            {
                tracing::warn!("{error}");
            }
            // The other policies' statuses must go on being written, so the pause does not grow.
            let pause = match last_error {
                Some(_) => PERIOD * 2,
                None if is_any_waiting => PERIOD_WHILE_WAITING,
                None => PERIOD.max(self.work_of_a_pass() * PAUSE_PER_WORK),
            };
            logged_error = last_error;
            tokio::select! {
                Ok(()) = verdicts.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    fn work_of_a_pass(&self) -> Duration {
        self.memories.values().map(|memory| memory.took).sum()
    }

    /// One last write, if it is quick.
    pub async fn finish(&mut self) {
        let _ = timeout(PERIOD, self.write_all(false)).await;
    }

    async fn write_all(&mut self, may_wait: bool) -> Pass {
        let overview = self.policies.overview().await;
        let followed = self.resources.followed();
        self.memories.retain(|uid, _| followed.iter().any(|cached| cached.meta.uid == *uid));
        let mut pass = Pass::default();
        for resource in followed.iter().map(|cached| &cached.object) {
            if self.resources.store.is_unreadable(resource.name(), resource.name()) {
                continue;
            }
            // First, so that whoever sees a verdict can count on `onDelete`.
            pass.note(finalizer::add(self.client, self.resources, resource).await);
            let Some(policy) = overview.policies.get(resource.name()) else { continue };
            // Writes are conditional, and the finalizer's has changed the resourceVersion.
            let Some(cached) = self.resources.get(resource.name()) else { continue };
            let resource = &cached.object;
            if may_wait && self.waits_for_sweep(resource, policy) {
                pass.is_any_waiting = true;
                continue;
            }
            pass.note(self.update(resource, &overview, policy).await);
            let is_done = policy.may_be_finalized;
            pass.note(finalizer::remove(self.client, self.resources, resource, is_done).await);
        }
        pass
    }

    /// Most sweeps are short, and then one write can say both that it is accepted and that it is done.
    fn waits_for_sweep(
        &mut self,
        resource: &ServiceAccountPolicy,
        policy: &PolicyOverview,
    ) -> bool {
        let Some(verdict) = &policy.verdict else { return false };
        let judged = &mut self.memory(resource).judged;
        judged.take_if(|(generation, _)| *generation != verdict.generation);
        let (_, since) = judged.get_or_insert((verdict.generation, Instant::now()));
        verdict.refusal.is_none() && since.elapsed() < PERIOD && policy.unswept != Some(0)
    }

    async fn update(
        &mut self,
        resource: &ServiceAccountPolicy,
        overview: &Overview,
        policy: &PolicyOverview,
    ) -> Result<(), ApiError> {
        let stored = resource.status();
        if let Some(problem) = stored.problem() {
            self.log_once(resource, problem);
            return Ok(());
        }
        self.memory(resource).problem = None;
        let Some(verdict) = &policy.verdict else { return Ok(()) };
        // A policy is not announced before it is known what it holds.
        if verdict.uid != resource.uid() || (verdict.serving.is_some() && overview.sweep.is_none())
        {
            return Ok(());
        }
        let current = match &self.memory(resource).last_write {
            Some(last) if last.stored == stored => last.sent.clone(),
            _ => stored,
        };
        let mut status = current.clone();
        let started = Instant::now();
        self.fill_in(&mut status, resource, overview, policy, verdict);
        self.memory(resource).took = started.elapsed();
        if status == current {
            return Ok(());
        }
        // So that whoever sees a module accepted can count on a restart.
        if status.active_digest != current.active_digest || status.accepted != current.accepted {
            self.keeper.keep(self.client, &self.resources.statuses()).await;
        }
        self.write(resource, status).await
    }

    fn fill_in(
        &mut self,
        status: &mut Status,
        resource: &ServiceAccountPolicy,
        overview: &Overview,
        policy: &PolicyOverview,
        verdict: &Verdict,
    ) {
        let name = resource.name();
        let mut grants = Grants::clone(&self.policies.current().grants);
        status.followed = self.followed_names();
        let mut count_only_for = None;
        // A team reads this status, so it has nothing of other teams'.
        if let Some(boundary) = &policy.boundary {
            let namespace = |name: &str| self.caches.live_namespace(name);
            grants.narrow_to(boundary, namespace);
            status.followed.retain(|followed| followed == "*");
            count_only_for = Some(name);
        }
        if overview.sweep.is_some() {
            let unwatched = Unwatched::find(status, self.caches, &grants, count_only_for);
            content::set_counts(status, overview, policy, unwatched.count());
            unwatched.set_condition(status, name, &grants);
            self.report_unwatched(resource, unwatched.count());
        }
        if verdict.serving.is_some() {
            content::set_hold(status, name, policy);
        }
        let before = status.clone();
        content::set_grants(status, &grants, verdict.serving.is_some());
        let has_new_grants = *status != before;
        conditions::set_readiness(status, name, verdict, policy, has_new_grants);
        content::set_webhook(status, &self.webhook.borrow());
        conditions::finish(status);
        status.lease = self.lease.map(str::to_owned);
        status.active_digest = verdict.serving.as_ref().and_then(|serving| serving.digest.clone());
        if let Some(serving) = &verdict.serving {
            content::set_versions(status, serving, policy.is_admitted, resource.spec.size());
        }
    }

    async fn write(
        &mut self,
        resource: &ServiceAccountPolicy,
        status: Status,
    ) -> Result<(), ApiError> {
        let name = resource.name();
        let shown = format!("serviceaccountpolicies/status {name:?}");
        let intent = intent_of(&status);
        if self.backoff.pause_and_warn(&shown, intent).is_some() {
            return Ok(());
        }
        // It fails if the resource has changed, because its status may then have more to keep.
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": resource.uid()},
            {"op": "add", "path": "/metadata/resourceVersion", "value": resource.metadata.resource_version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).unwrap_or_default());
        let api = self.client.api::<ServiceAccountPolicy>();
        let written = api.patch_status(name, &PatchParams::default(), &patch).await;
        let written = match ApiError::unless_gone(written) {
            Ok(Some(written)) => written,
            Ok(None) => return Ok(()),
            // The next pass starts from what is there now.
            Err(error) if error.is_lost_race() => {
                if let Some(live) = ApiError::unless_gone(api.get(name).await)? {
                    self.resources.store.learn_object(live);
                }
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        self.backoff.wrote(&shown, intent);

        let write = LastWrite { sent: status, stored: written.status() };
        let memory = self.memory(resource);
        let was_dropped_before =
            memory.last_write.as_ref().is_some_and(LastWrite::lost_the_version);
        if write.lost_the_version() && !was_dropped_before {
            tracing::warn!(
                "the CRD is too old to keep which version was let in across a restart; run \
                 `sakeeper crd | kubectl apply --server-side --force-conflicts -f -`"
            );
        }
        memory.last_write = Some(write);
        self.resources.store.learn_object(written);
        Ok(())
    }

    fn log_once(&mut self, resource: &ServiceAccountPolicy, problem: String) {
        let logged = &mut self.memory(resource).problem;
        if logged.as_ref() != Some(&problem) {
            tracing::warn!("ServiceAccountPolicy {}: {problem}", resource.name());
        }
        *logged = Some(problem);
    }

    /// Every status counts the same objects, so the metric takes the largest count and not the sum.
    fn report_unwatched(&mut self, resource: &ServiceAccountPolicy, count: usize) {
        self.memory(resource).unwatched = count;
        let largest = self.memories.values().map(|memory| memory.unwatched).max();
        self.policies.send(Message::UnwatchedLeftovers(largest.unwrap_or(0)));
    }

    /// Nothing if it is only one policy, which is the usual case.
    fn followed_names(&self) -> Vec<String> {
        let source = &self.resources.source;
        if source.all {
            return vec!["*".to_owned()];
        }
        let mut names: BTreeSet<String> = source.names.iter().cloned().collect();
        names.extend(self.resources.followed().iter().map(|cached| cached.meta.name.clone()));
        if names.len() > 1 { names.into_iter().collect() } else { Vec::new() }
    }

    fn memory(&mut self, resource: &ServiceAccountPolicy) -> &mut Memory {
        self.memories.entry(resource.uid().to_owned()).or_default()
    }
}

impl LastWrite {
    fn lost_the_version(&self) -> bool {
        self.sent.accepted != self.stored.accepted
    }
}

impl Pass {
    fn note(&mut self, result: Result<(), ApiError>) {
        if let Err(error) = result {
            self.last_error = Some(error.to_string());
        }
    }
}

/// Without the conditions' times, which differ each time that someone undoes the write.
fn intent_of(status: &Status) -> u64 {
    let conditions: Vec<(&String, &String)> =
        status.conditions.iter().map(|condition| (&condition.type_, &condition.status)).collect();
    hash((json!(Status { conditions: Vec::new(), ..status.clone() }), conditions))
}
