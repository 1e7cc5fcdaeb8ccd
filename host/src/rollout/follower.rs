//! Keeps the set in step with what the files or the resources ask for, each policy by itself.

use super::{Request, Rollout};
use crate::document::Spec;
use crate::document::status::Revision;
use crate::engine::Member;
use crate::model::PolicyName;
use crate::modules::{Edits, Modules, Refusal};
use crate::pacer::backoff;
use futures::future::OptionFuture;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long a start waits for all the policies, so that accounts get them in one write.
const START: Duration = Duration::from_secs(5);

/// What became of one generation.
#[derive(Clone)]
pub struct Verdict {
    pub uid: String,
    pub generation: u64,
    pub refusal: Option<Refusal>,
    /// What is serving, and its module's digest unless it is withdrawn.
    pub serving: Option<(Revision, Option<String>)>,
}

pub struct Follower {
    attempt: Attempt,
    /// A newer edit drops the attempt in progress, so the last one wins.
    running: BTreeMap<PolicyName, (Option<Request>, AbortOnDropHandle<()>)>,
    opening: Option<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Attempt {
    rollout: Rollout,
    modules: Arc<Modules>,
    verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
}

impl Follower {
    pub fn new(
        rollout: Rollout,
        modules: Arc<Modules>,
        verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
    ) -> Self {
        Self {
            attempt: Attempt { rollout, modules, verdicts },
            running: BTreeMap::new(),
            opening: None,
        }
    }

    pub fn rollout(&self) -> &Rollout {
        &self.attempt.rollout
    }

    /// For a policy that was loaded before this began to follow it.
    pub fn note_serving(&self, request: &Request) {
        let serving = self
            .rollout()
            .incumbent(&request.name)
            .map(|it| serving(&it, Some(request.revision())));
        let verdict = Verdict { uid: String::new(), generation: 0, refusal: None, serving };
        self.attempt.verdicts.send_modify(|all| drop(all.insert(request.name.clone(), verdict)));
    }

    /// Lets each tag be resolved again.
    pub fn forget_tags(&self) {
        self.attempt.verdicts.send_modify(|all| {
            all.values_mut()
                .flat_map(|it| &mut it.serving)
                .for_each(|(revision, _)| revision.tag = None);
        });
    }

    /// `requests` are all that there are now. A policy that is alone stays when its request goes.
    pub async fn follow(&mut self, requests: Vec<Request>) {
        let (rollout, is_set) = (&self.attempt.rollout, self.attempt.rollout.is_set());
        let names = Vec::from_iter(requests.iter().map(|request| request.name.clone()));
        self.running.retain(|name, (request, task)| {
            names.contains(name) || (is_set && (request.is_some() || !task.is_finished()))
        });
        // All are enrolled before any serves or leaves, so that none is taken for gone.
        for request in requests
            .iter()
            .filter(|it| is_set && self.running.get(&it.name).is_none_or(|it| it.0.is_none()))
        {
            if rollout.serving.latest().engine.member(&request.name).is_none() {
                rollout.enrol(Member::unloaded(&request.name, request.best_spec())).await;
            }
        }
        // A document that was alone, and had no request running, leaves as any other does.
        for member in
            rollout.serving.latest().engine.members().iter().filter(|it| is_set && it.can_answer())
        {
            if !names.contains(&member.name) && !self.running.contains_key(&member.name) {
                self.running.insert(member.name.clone(), (None, leave(rollout, &member.name)));
            }
        }
        for (name, (request, task)) in
            self.running.iter_mut().filter(|(name, _)| !names.contains(name))
        {
            if request.take().is_some() {
                *task = leave(rollout, name);
            }
        }
        for request in requests {
            if !self
                .running
                .get(&request.name)
                .and_then(|it| it.0.as_ref())
                .is_some_and(|it| it.is_same(&request))
            {
                let task =
                    AbortOnDropHandle::new(tokio::spawn(self.attempt.clone().run(request.clone())));
                self.running.insert(request.name.clone(), (Some(request), task));
            }
        }
        if self.opening.is_none() && is_set && rollout.serving.get().is_none() && !names.is_empty()
        {
            let (serving, mut verdicts) =
                (rollout.serving.clone(), self.attempt.verdicts.subscribe());
            self.opening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let are_in =
                    verdicts.wait_for(|all| names.iter().all(|name| all.contains_key(name)));
                drop(tokio::time::timeout(START, are_in).await);
                serving.open();
            })));
        }
    }
}

/// A member as a verdict has it. `origin` is what asked for it, if that is known.
fn serving(member: &Member, origin: Option<Revision>) -> (Revision, Option<String>) {
    let (generation, tag) = origin.map_or((0, None), |it| (it.generation, it.tag));
    (Revision { generation, spec: Spec::clone(&member.spec), tag }, member.digest().cloned())
}

fn leave(rollout: &Rollout, name: &PolicyName) -> AbortOnDropHandle<()> {
    let (rollout, name) = (rollout.clone(), name.clone());
    AbortOnDropHandle::new(tokio::spawn(async move { rollout.remove(&name).await }))
}

impl Attempt {
    /// Offers the request, and again while that may help or when its ConfigMap is edited.
    async fn run(self, request: Request) {
        let module =
            request.spec.as_ref().ok().filter(|_| !request.is_withdrawn).map(|it| &it.module);
        let edits =
            OptionFuture::from(module.map(|module| Edits::of(module, &self.modules.cluster)));
        let (mut edits, mut failures) = (edits.await.flatten(), 0);
        loop {
            let is_final = self.try_once(request.clone()).await;
            let pause = backoff(Duration::from_millis(500), failures, Duration::from_secs(60));
            tokio::select! {
                Some(()) = OptionFuture::from(edits.as_mut().map(Edits::next)) => failures = 0,
                () = tokio::time::sleep(pause), if !is_final => failures += 1,
                else => return,
            }
        }
    }

    /// Says whether the verdict is final.
    async fn try_once(&self, mut request: Request) -> bool {
        let (Self { rollout, modules, verdicts }, name) = (self, &request.name.clone());
        let earlier = verdicts.borrow().get(name).cloned().filter(|it| it.uid == request.uid);
        let mut origin = earlier.and_then(|it| Some(it.serving?.0));
        // A file has no status, and a resource's may lag.
        origin.iter().for_each(|serving| request.keep_to(serving));
        let fallback = if rollout.incumbent(name).is_none() {
            request.load_accepted(modules).await
        } else {
            None
        };
        let candidate = request.load(modules).await;
        let stand_in = fallback.clone().and_then(Result::ok);
        let is_new = |it: &Member| candidate.as_ref().ok() != Some(it) || request.is_ahead();
        let stand_in = stand_in.filter(is_new);
        let refusal = rollout.offer(name, candidate, stand_in).await.err();
        let mut is_final = !refusal.as_ref().is_some_and(Refusal::is_transient);

        if refusal.is_none() {
            origin = Some(request.revision());
        } else if let Some(fallback) = fallback {
            origin = request.accepted.clone();
            if let Err(error) = async { rollout.activate(fallback?, None).await }.await {
                tracing::warn!("the last accepted policy cannot serve either: {error}");
                is_final &= !error.is_transient();
            }
        }
        let serving = rollout.incumbent(name).map(|member| serving(&member, origin));
        let verdict =
            Verdict { uid: request.uid.clone(), generation: request.generation, refusal, serving };
        verdicts.send_modify(|all| drop(all.insert(name.clone(), verdict)));
        is_final
    }
}
