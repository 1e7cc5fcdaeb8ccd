//! One request's way into the set: load it, offer it, and try again while that may help.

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
use tokio::time::{sleep, timeout};

/// A resource that never loads must not keep another's deletion waiting for ever.
const WAIT_FOR_NEWCOMERS: Duration = Duration::from_secs(30);

/// What became of one generation.
#[derive(Clone)]
pub struct Verdict {
    pub uid: String,
    pub generation: u64,
    pub refusal: Option<Refusal>,
    /// What is serving, and its module's digest unless it is withdrawn.
    pub serving: Option<(Revision, Option<String>)>,
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub rollout: Rollout,
    pub modules: Arc<Modules>,
    pub verdicts: watch::Sender<BTreeMap<PolicyName, Verdict>>,
}

/// A member as a verdict has it. `origin` is what asked for it, if that is known.
pub(super) fn serving(member: &Member, origin: Option<Revision>) -> (Revision, Option<String>) {
    let (generation, tag) = origin.map_or((0, None), |origin| (origin.generation, origin.tag));
    let (spec, id) = (Spec::clone(&member.spec), Some(member.id.clone()));
    (Revision { generation, spec, tag, id }, member.digest().cloned())
}

impl Attempt {
    /// Offers the request, and again while that may help or when its ConfigMap is edited.
    pub async fn run(self, request: Request) {
        let module = request.spec.as_ref().ok().map(|spec| &spec.module);
        let edits =
            OptionFuture::from(module.map(|module| Edits::of(module, &self.modules.cluster)));
        let (mut edits, mut failures) = (edits.await.flatten(), 0);
        loop {
            let is_final = self.try_once(request.clone()).await;
            let pause = backoff(Duration::from_millis(500), failures, Duration::from_secs(60));
            tokio::select! {
                Some(()) = OptionFuture::from(edits.as_mut().map(Edits::next)) => failures = 0,
                () = sleep(pause), if !is_final => failures += 1,
                else => return,
            }
        }
    }

    /// `newcomers` are the policies that have come and have no verdict yet.
    pub async fn withdraw(self, request: Request, newcomers: Vec<PolicyName>) {
        self.wait_for(&newcomers, request.file.is_some()).await;
        while !self.try_once(request.clone()).await {
            sleep(Duration::from_secs(5)).await;
        }
        // One that is still there leaves when its finalizer has gone.
        if request.is_gone {
            while !self.rollout.has_withdrawn(&request.name) {
                sleep(Duration::from_millis(200)).await;
            }
            self.leave(request.name).await;
        }
    }

    /// A rename is a new policy and a deletion. The new one has to take over first, or everything
    /// would go and come back.
    async fn wait_for(&self, newcomers: &[PolicyName], is_in_files: bool) {
        let is_unloaded = |name: &PolicyName| {
            let set = self.rollout.serving.latest();
            set.engine.member(name).is_some_and(|member| !member.can_answer())
        };
        let mut verdicts = self.verdicts.subscribe();
        let are_loaded = verdicts.wait_for(|_verdicts| !newcomers.iter().any(is_unloaded));
        // A file is one edit, so its deletions wait until the rest of it is good.
        let patience = if is_in_files { Duration::MAX } else { WAIT_FOR_NEWCOMERS };
        drop(timeout(patience, are_loaded).await);
    }

    pub async fn leave(self, name: PolicyName) {
        self.rollout.remove(&name).await;
        self.verdicts.send_modify(|all| drop(all.remove(&name)));
    }

    /// Says whether the verdict is final.
    async fn try_once(&self, mut request: Request) -> bool {
        let (Self { rollout, modules, verdicts }, name) = (self, &request.name.clone());
        let earlier =
            verdicts.borrow().get(name).cloned().filter(|verdict| verdict.uid == request.uid);
        let mut origin = earlier.and_then(|verdict| Some(verdict.serving?.0));
        // A file has no status, and a resource's may lag.
        origin.iter().for_each(|serving| request.keep_to(serving));
        let fallback = match rollout.incumbent(name) {
            Some(_) => None,
            None => request.load_accepted(modules).await,
        };
        let candidate = request.load(modules).await;
        let stand_in = fallback.clone().and_then(Result::ok);
        let is_new =
            |member: &Member| candidate.as_ref().ok() != Some(member) || request.is_ahead();
        let stand_in = stand_in.filter(is_new);
        let refusal = rollout.offer(name, candidate, stand_in, &request.history).await.err();
        let mut is_final = !refusal.as_ref().is_some_and(Refusal::is_transient);

        if refusal.is_none() {
            origin = Some(request.revision());
        } else if let Some(fallback) = fallback {
            origin = request.accepted.clone();
            if let Err(error) =
                async { rollout.activate(fallback?, None, &request.history).await }.await
            {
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
