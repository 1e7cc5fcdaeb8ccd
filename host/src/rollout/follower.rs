//! Keeps the set in step with what the files or the resources ask for, each policy by itself.

use super::{Rollout, load};
use crate::document::status::{Revision, Status, generation};
use crate::document::{OnDelete, Spec};
use crate::engine::Member;
use crate::model::{PolicyName, printable};
use crate::modules::{Modules, Refusal};
use crate::pacer::backoff;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// How long a start waits for all the policies, so that accounts get them in one write.
const START: Duration = Duration::from_secs(5);

/// What a document or a resource asks for.
#[derive(Clone)]
pub struct Request {
    pub name: PolicyName,
    /// Empty for a file.
    pub uid: String,
    pub generation: u64,
    pub spec: Result<Spec, String>,
    pub file: Option<PathBuf>,
    pub is_withdrawn: bool,
    /// The spec that was last accepted, which stands in after a restart.
    pub accepted: Option<Revision>,
}

/// What became of one generation.
#[derive(Clone)]
pub struct Verdict {
    pub uid: String,
    pub generation: u64,
    pub refusal: Option<Refusal>,
    /// What is serving, and its module's digest unless it is withdrawn.
    pub serving: Option<(Revision, Option<String>)>,
}

impl Request {
    /// From a file, or else from flags.
    pub fn of_spec(name: &str, spec: Result<Spec, String>, file: Option<&Path>) -> Self {
        let (name, uid, file) = (name.into(), String::new(), file.map(Path::to_owned));
        Self { name, uid, generation: 0, spec, file, is_withdrawn: false, accepted: None }
    }

    pub fn of_resource(resource: &Value) -> Self {
        let (metadata, generation) = (&resource["metadata"], generation(resource));
        let accepted = Status::of_resource(resource).accepted;
        // A tag is resolved once for each generation, and every replica and restart keeps to that.
        let pinned =
            accepted.as_ref().filter(|it| it.generation == generation).map(|it| &it.spec.module);
        let spec = Spec::of_resource(resource).map(|spec| match pinned {
            Some(pinned) if spec.module.may_resolve_to(pinned) => {
                Spec { module: pinned.clone(), ..spec }
            }
            _ => spec,
        });
        let [name, uid] = ["name", "uid"].map(|key| metadata[key].as_str().unwrap_or_default());
        let (name, uid) = (name.into(), uid.into());
        let mut request =
            Self { name, uid, generation, spec, file: None, is_withdrawn: false, accepted };
        request.is_withdrawn = metadata["deletionTimestamp"].is_string() && request.withdraws();
        request
    }

    /// The spec, or if that is invalid the last one that was not.
    pub fn best_spec(&self) -> Spec {
        self.spec
            .as_ref()
            .ok()
            .or(self.accepted.as_ref().map(|it| &it.spec))
            .cloned()
            .unwrap_or_default()
    }

    pub fn withdraws(&self) -> bool {
        self.best_spec().on_delete == OnDelete::Withdraw
    }

    /// Writes of status or metadata leave it the same.
    fn is_same(&self, other: &Self) -> bool {
        (&self.uid, self.generation, &self.spec, self.is_withdrawn)
            == (&other.uid, other.generation, &other.spec, other.is_withdrawn)
    }

    pub async fn load(&self, modules: &Modules) -> Result<Member, Refusal> {
        match &self.spec {
            _ if self.is_withdrawn => Ok(Member::withdrawn(&self.name, self.best_spec())),
            Ok(spec) => {
                Ok(Member::serving(&self.name, load(modules, spec, self.file.as_deref()).await?))
            }
            Err(problem) => Err(Refusal::InvalidSpec(printable(problem))),
        }
    }

    /// The last accepted spec, if that is an earlier one.
    pub async fn load_accepted(&self, modules: &Modules) -> Option<Result<Member, Refusal>> {
        let accepted = self
            .accepted
            .as_ref()
            .filter(|it| it.generation != self.generation && !self.is_withdrawn)?;
        Some(
            load(modules, &accepted.spec, None)
                .await
                .map(|policy| Member::serving(&self.name, policy)),
        )
    }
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

fn leave(rollout: &Rollout, name: &PolicyName) -> AbortOnDropHandle<()> {
    let (rollout, name) = (rollout.clone(), name.clone());
    AbortOnDropHandle::new(tokio::spawn(async move { rollout.remove(&name).await }))
}

impl Attempt {
    /// Offers the request, and again while that may help.
    async fn run(self, request: Request) {
        let mut failures = 0;
        while !self.try_once(&request).await {
            tokio::time::sleep(backoff(
                Duration::from_millis(500),
                failures,
                Duration::from_secs(60),
            ))
            .await;
            failures += 1;
        }
    }

    /// Says whether the verdict is final.
    async fn try_once(&self, request: &Request) -> bool {
        let (Self { rollout, modules, verdicts }, name) = (self, &request.name);
        let fallback = if rollout.incumbent(name).is_none() {
            request.load_accepted(modules).await
        } else {
            None
        };
        let candidate = request.load(modules).await;
        let refusal =
            rollout.offer(name, candidate, fallback.clone().and_then(Result::ok)).await.err();
        let mut is_final = !refusal.as_ref().is_some_and(Refusal::is_transient);

        let earlier = verdicts.borrow().get(name).cloned().filter(|it| it.uid == request.uid);
        let mut generation = earlier.and_then(|it| Some(it.serving?.0.generation)).unwrap_or(0);
        if refusal.is_none() {
            generation = request.generation;
        } else if let Some((revision, fallback)) = request.accepted.as_ref().zip(fallback) {
            generation = revision.generation;
            if let Err(error) = async { rollout.activate(fallback?, None).await }.await {
                tracing::warn!("the last accepted policy cannot serve either: {error}");
                is_final &= !error.is_transient();
            }
        }
        let serving = rollout.incumbent(name).map(|member| {
            (Revision { generation, spec: Spec::clone(&member.spec) }, member.digest().cloned())
        });
        let verdict =
            Verdict { uid: request.uid.clone(), generation: request.generation, refusal, serving };
        verdicts.send_modify(|all| drop(all.insert(name.clone(), verdict)));
        is_final
    }
}
