//! Follows `--policy-name NAME`.

use super::{Refusal, Rollout, load, retry_delay};
use crate::cluster::{ApiError, Kind, Store, Watches};
use crate::document::Spec;
use crate::document::status::{Revision, Status, generation};
use crate::model::Whole;
use crate::modules::Modules;
use std::sync::Arc;
use tokio::sync::watch;

pub struct ResourceFollower {
    pub name: String,
    pub store: Arc<Store<Whole>>,
    pub verdict: watch::Sender<Option<Verdict>>,
}

/// What became of one generation of the resource.
#[derive(Clone)]
pub struct Verdict {
    pub uid: String,
    pub generation: u64,
    pub refusal: Option<Refusal>,
    /// What is serving, and its module's digest.
    pub serving: Option<(Revision, String)>,
}

/// What the resource asks for. Writes of status or metadata leave it the same.
#[derive(PartialEq)]
struct Request {
    uid: String,
    generation: u64,
    spec: Result<Spec, String>,
}

impl ResourceFollower {
    pub async fn start(watches: &Watches, name: &str) -> Result<Arc<Self>, ApiError> {
        let store = watches.start(vec![Kind::POLICY.all().named(name).into()]).await?;
        Ok(Arc::new(Self { name: name.to_owned(), store, verdict: watch::Sender::new(None) }))
    }

    pub async fn follow(self: Arc<Self>, rollout: Rollout, modules: Arc<Modules>) {
        let mut changes = self.store.changes();
        loop {
            let request = self.request();
            // A newer edit drops the attempt in progress, so the last one wins.
            tokio::select! {
                biased;
                _ = changes.wait_for(|()| self.request() != request) => {}
                () = self.attempt(request.as_ref(), &rollout, &modules) => {}
            }
        }
    }

    fn request(&self) -> Option<Request> {
        let resource = self.store.only()?;
        let generation = generation(&resource.json);
        // A tag is resolved once for each generation, and every replica and restart keeps to that.
        let pinned =
            Status::of_resource(&resource.json).accepted.filter(|r| r.generation == generation);
        let spec = Spec::of_resource(&resource.json).map(|spec| match pinned {
            Some(pinned) if spec.module.may_resolve_to(&pinned.spec.module) => {
                Spec { module: pinned.spec.module, ..spec }
            }
            _ => spec,
        });
        Some(Request { uid: resource.meta.uid.clone(), generation, spec })
    }

    /// Offers the request, again while that may help, and then waits to be dropped.
    async fn attempt(&self, request: Option<&Request>, rollout: &Rollout, modules: &Modules) {
        let name = &self.name;
        match request {
            Some(request) => {
                let mut failures = 0;
                while !self.try_once(request, rollout, modules).await {
                    tokio::time::sleep(retry_delay(failures)).await;
                    failures += 1;
                }
            }
            None if rollout.active.get().is_some() => {
                tracing::warn!("ServiceAccountPolicy {name} is gone; its last good policy stays");
            }
            None => tracing::info!("waiting for ServiceAccountPolicy {name} and its CRD to exist"),
        }
        std::future::pending().await
    }

    /// Says whether the verdict is final.
    async fn try_once(&self, request: &Request, rollout: &Rollout, modules: &Modules) -> bool {
        // After a restart, the last accepted spec stands in for the policy that was serving.
        let recorded =
            self.store.only().and_then(|resource| Status::of_resource(&resource.json).accepted);
        let recorded = recorded
            .filter(|r| rollout.active.get().is_none() && r.generation != request.generation);
        let fallback = match &recorded {
            Some(revision) => Some(load(modules, &revision.spec, None).await),
            None => None,
        };
        let candidate = match &request.spec {
            Ok(spec) => load(modules, spec, None).await,
            Err(problem) => Err(Refusal::InvalidSpec(crate::model::text::printable(problem))),
        };
        let refusal = rollout.offer(candidate, fallback.clone().and_then(Result::ok)).await.err();
        let mut is_final = !refusal.as_ref().is_some_and(Refusal::is_transient);

        let earlier = self.verdict.borrow().clone().filter(|verdict| verdict.uid == request.uid);
        let mut generation =
            earlier.and_then(|verdict| Some(verdict.serving?.0.generation)).unwrap_or(0);
        if refusal.is_none() {
            generation = request.generation;
        } else if let Some((revision, fallback)) = recorded.zip(fallback) {
            generation = revision.generation;
            if let Err(error) = async { rollout.activate(fallback?, None).await }.await {
                tracing::warn!("the last accepted policy cannot serve either: {error}");
                is_final &= !error.is_transient();
            }
        }
        let serving = rollout.active.get().map(|active| {
            let policy = &active.engine.policy;
            let spec = Spec::clone(&policy.spec);
            (Revision { generation, spec }, policy.guest.module.digest.clone())
        });
        let (uid, generation) = (request.uid.clone(), request.generation);
        self.verdict.send_replace(Some(Verdict { uid, generation, refusal, serving }));
        is_final
    }
}
