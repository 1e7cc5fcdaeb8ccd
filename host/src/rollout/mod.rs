//! Which policies are serving, and how another takes the place of one.

mod active;
mod budget;
mod file;
mod follower;
mod lane;
mod request;
mod resource;
mod serving;
mod source;
mod trial;

pub use active::{Active, Patience};
pub use budget::{Budgets, Hold, Surveys};
pub use file::FileFollower;
pub use follower::{Follower, Verdict};
pub use request::Request;
pub use resource::ResourceFollower;
pub use serving::Serving;
pub use source::{
    Loaded, Requests, Source, Statuses, configure, earlier_secrets, get_resource, list_resources,
    load, names_of,
};
pub use trial::survey;

use crate::cluster::Caches;
use crate::engine::Member;
use crate::ledger::Ledger;
use crate::listeners::Subscription;
use crate::metrics::Metrics;
use crate::model::{Grants, PolicyName};
use crate::modules::Refusal;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The one writer of the set that is serving.
#[derive(Clone)]
pub struct Rollout {
    pub serving: Arc<Serving>,
    pub grants: Arc<Grants>,
    pub caches: Arc<Caches>,
    pub ledger: Arc<Ledger>,
    pub metrics: Arc<Metrics>,
}

impl Rollout {
    pub fn is_set(&self) -> bool {
        self.serving.latest().engine.is_set
    }

    /// The member of this name, or the only one, if a version of it has loaded.
    pub fn incumbent(&self, name: &str) -> Option<Member> {
        let engine = &self.serving.latest().engine;
        let found = if engine.is_set { engine.member(name) } else { engine.members().first() };
        found.filter(|member| member.can_answer()).cloned()
    }

    /// Swaps to a candidate if it loaded and passes its trial, and reports either way. Where no
    /// version of it is serving yet, the trial compares it with `stand_in`.
    pub async fn offer(
        &self,
        name: &PolicyName,
        candidate: Result<Member, Refusal>,
        stand_in: Option<Member>,
    ) -> Result<(), Refusal> {
        let (incumbent, policy) = (self.incumbent(name), self.shown(name));
        let result = match candidate {
            Ok(candidate) if incumbent.as_ref() == Some(&candidate) => {
                tracing::info!(policy, "the policy is unchanged");
                self.set_refused(name, false);
                return Ok(());
            }
            Ok(candidate) => self.activate(candidate, incumbent.or(stand_in)).await,
            Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = &result {
            let retry = if refusal.is_transient() { "; retrying" } else { "" };
            tracing::warn!(
                policy,
                reason = refusal.reason(),
                "refused the new policy: {refusal}{retry}"
            );
        }
        let outcome = if result.is_ok() { "accepted" } else { "refused" };
        self.metrics.swaps.get_or_create(&[("result", outcome)]).inc();
        self.set_refused(name, result.is_err());
        result
    }

    fn shown<'a>(&self, name: &'a str) -> Option<&'a str> {
        self.is_set().then_some(name)
    }

    pub fn set_refused(&self, name: &PolicyName, is_refused: bool) {
        let (is_set, mut refused) = (self.is_set(), self.serving.refused.lock());
        refused.retain(|other| is_set && other != name);
        refused.extend(is_refused.then(|| name.clone()));
        self.metrics.policy_refused.set((!refused.is_empty()).into());
    }

    /// Tries the candidate and, unless it fails where `incumbent` does not, puts it in the set.
    /// Nothing has changed if the future is dropped.
    pub async fn activate(
        &self,
        candidate: Member,
        incumbent: Option<Member>,
    ) -> Result<(), Refusal> {
        // The others go on working, so what the trial saw of a namespace may not last.
        let (turns, _subscription) = self.note_turns();
        let (name, lane, serving) = (&candidate.name, Arc::default(), &self.serving);
        let next = || serving.latest().with(candidate.clone(), Arc::clone(&lane));
        let mut changed = None;
        if self.is_set() && (serving.get().is_some() || incumbent.is_some()) {
            let (differing, is_slow) =
                trial::among_others(&next(), &candidate, incumbent.as_ref(), &self.caches).await?;
            // Its answers are then remembered, so the other policies' swaps do not wait for them.
            if is_slow {
                survey(&next(), Some(&differing), Some(name), &self.caches).await;
            }
            // A stand-in has not served, so the set changes everywhere.
            changed = Some(differing).filter(|_| self.incumbent(name).is_some());
        }
        let _changing = serving.changing.lock().await;
        let next = next();
        match incumbent {
            _ if next.engine.is_set && serving.get().is_some() => {
                let surveys = survey(&next, changed.as_ref(), Some(name), &self.caches).await;
                let affected =
                    changed.map_or_else(|| self.caches.namespaces.buckets(), Vec::from_iter);
                self.commit(next, name, surveys, affected, &turns);
            }
            Some(incumbent) if !next.engine.is_set => {
                let (surveys, affected) =
                    trial::alone(&next, &incumbent, &self.caches, &self.ledger).await?;
                self.commit(next, name, surveys, affected, &turns);
            }
            // The leader surveys the first set as it starts.
            _ => serving.publish(next),
        }
        match &candidate.guest {
            Some(guest) => {
                let (policy, digest, about) =
                    (self.shown(name), &guest.module.digest, &guest.description);
                tracing::info!(policy, %digest, "policy {} {} is active", about.name, about.version);
            }
            None => tracing::info!("policy {name} is deleted, and what it made is being withdrawn"),
        }
        Ok(())
    }

    /// Serves policies that were loaded at the start.
    pub async fn start_with(&self, Loaded { engine, failures, .. }: Loaded) -> anyhow::Result<()> {
        for (request, error) in failures {
            tracing::warn!("{error:#}; it keeps what it had");
            self.set_refused(&request.name, true);
        }
        anyhow::ensure!(
            engine.members().iter().any(Member::can_answer),
            "there is no policy that can serve"
        );
        for member in engine.members().iter().cloned() {
            match member.can_answer() {
                true => self.activate(member, None).await?,
                false => self.enrol(member).await,
            }
        }
        if engine.is_set {
            self.serving.open();
        }
        Ok(())
    }

    /// Adds a policy that has not loaded yet, so that what it made before stays as it is.
    pub async fn enrol(&self, member: Member) {
        let _changing = self.serving.changing.lock().await;
        let latest = self.serving.latest();
        if latest.engine.member(&member.name).is_none() {
            self.serving.publish(latest.with(member, Arc::default()));
        }
    }

    /// From now on there may be several policies.
    pub async fn allow_several(&self) {
        let _changing = self.serving.changing.lock().await;
        let mut next = Active::clone(&self.serving.latest());
        next.engine.is_set = true;
        self.serving.publish(next);
    }

    /// Takes a policy out of the set. What its records call its own stays.
    pub async fn remove(&self, name: &PolicyName) {
        let _changing = self.serving.changing.lock().await;
        let ((turns, _subscription), next) =
            (self.note_turns(), self.serving.latest().without(name));
        let surveys = survey(&next, None, None, &self.caches).await;
        self.commit(next, name, surveys, self.caches.namespaces.buckets(), &turns);
        self.set_refused(name, false);
        tracing::info!("policy {name} has left the set");
    }

    /// Each namespace that has a turn from now on, and whether any of them tried to write.
    fn note_turns(&self) -> (Arc<Turns>, Subscription) {
        let turns: Arc<Turns> = Arc::default();
        let noted = turns.clone();
        let note = move |name: &str, wrote| *noted.lock().entry(name.into()).or_default() |= wrote;
        (turns, self.serving.on_turn.add(Arc::new(note)))
    }

    /// Starts the budgets anew, and makes it the set.
    fn commit(
        &self,
        next: Active,
        name: &PolicyName,
        mut surveys: Surveys,
        mut affected: Vec<String>,
        turns: &Turns,
    ) {
        for (namespace, wrote) in std::mem::take(&mut *turns.lock()) {
            affected.push(namespace.clone());
            surveys.unseen.extend(wrote.then(|| namespace.clone()));
            surveys.revisited.insert(namespace);
        }
        let serving = &self.serving;
        surveys.unseen.extend(serving.writing.lock().iter().cloned());
        affected.extend(serving.budgets.lock().begin(&next.engine, name, surveys));
        serving.unswept.lock().entry(name.clone()).or_default().extend(affected.iter().cloned());
        serving.publish(next);
        serving.revisit(affected);
    }

    /// Waits for a set, and counts what it would remove, as a replica does before it writes.
    pub async fn take_over(&self, statuses: &Statuses) {
        drop(self.serving.changes.subscribe().wait_for(Option::is_some).await);
        let _changing = self.serving.changing.lock().await;
        let set = self.serving.latest();
        let surveys = survey(&set, None, None, &self.caches).await;
        self.serving.budgets.lock().resume(&set.engine, statuses, surveys);
    }
}

type Turns = Mutex<BTreeMap<String, bool>>;
